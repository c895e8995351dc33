//! `/rewind` and `/redo`, over the file tools' changes.

use super::*;

async fn two_turns() -> Result<(Scene, Client)> {
    let scene = Scene::new([]).await?.file("a.txt", "one\n-\ntwo\n");
    let client = scene.start().await?;
    turn(&scene, &client, "First", [read("a.txt"), edit("a.txt", "one", "ONE")]).await?;
    turn(&scene, &client, "Second", [edit("a.txt", "two", "TWO"), write("b.txt", "b\n")]).await?;
    Ok((scene, client))
}

#[tokio::test]
async fn rewind_goes_back_turn_by_turn_and_redo_returns() -> Result<()> {
    let (scene, client) = two_turns().await?;
    let (before, history) = (ids(&client).await?, scene.model.last_request());

    let rewound = client.command("/rewind").await?;
    assert_eq!(rewound["actions"], json!([{"type": "set-prompt", "text": "Second"}]));
    assert_eq!(scene.disk("a.txt")?, "ONE\n-\ntwo\n");
    assert!(!scene.path("b.txt").exists());
    assert_eq!(client.node_texts("user"), ["First"]);
    client.command("/rewind").await?;
    assert_eq!(scene.disk("a.txt")?, "one\n-\ntwo\n");
    assert_has(client.try_command("/rewind").await?["text"].to_string(), "nothing to rewind");

    client.command("/redo").await?;
    client.command("/redo").await?;
    assert_eq!([scene.disk("a.txt")?, scene.disk("b.txt")?], ["ONE\n-\nTWO\n", "b\n"]);
    assert_eq!(ids(&client).await?, before);
    assert_eq!(client.node_texts("user"), ["First", "Second"]);
    assert!(
        client.nodes().iter().all(|node| node["kind"] != "command" || node["data"]["ok"] == true)
    );
    assert_lacks(told_next(&scene, &client).await?, "rewound");
    assert!(scene.model.last_request().messages().starts_with(history.messages()));
    client.shutdown().await
}

#[tokio::test]
async fn a_new_turn_builds_on_the_rewind_and_ends_redo() -> Result<()> {
    let (scene, client) = two_turns().await?;
    client.command("/review keep").await?;
    client.command("/rewind 2").await?;

    let told = told_next(&scene, &client).await?;

    assert_has(&told, "First");
    assert_lacks(&told, "Second");
    assert_lacks(&told, "rewound");
    assert_eq!(scene.disk("a.txt")?, "ONE\n-\ntwo\n");
    assert_has(client.try_command("/redo").await?["text"].to_string(), "nothing to redo");
    assert_has(client.try_command("/rewind 2").await?["text"].to_string(), "no turn 2");
    assert_has(client.try_command("/rewind all").await?["text"].to_string(), "does not fit");
    client.shutdown().await
}

#[tokio::test]
async fn after_rewinding_only_the_code_the_model_is_told() -> Result<()> {
    let (scene, client) = two_turns().await?;
    client.command("/rewind code").await?;
    assert_eq!(scene.disk("a.txt")?, "ONE\n-\ntwo\n");
    client.command("/rewind code").await?;
    assert_eq!(scene.disk("a.txt")?, "one\n-\ntwo\n");

    let undid = "undid some or all of your changes above to `a.txt`, `b.txt`";
    assert_has(told_next(&scene, &client).await?, undid);
    // That message leaves the history with its turn, so it is sent again.
    client.command("/rewind").await?;
    assert_has(told_next(&scene, &client).await?, undid);
    client.shutdown().await
}

#[tokio::test]
async fn after_rewinding_only_the_chat_the_model_is_told() -> Result<()> {
    let (scene, client) = two_turns().await?;
    client.command("/rewind 2 chat").await?;

    assert_eq!(scene.disk("a.txt")?, "ONE\n-\nTWO\n");
    let told = told_next(&scene, &client).await?;
    assert_has(&told, "changes that you cannot see above: `a.txt`, `b.txt`");
    assert_lacks(&told, "Second");
    client.command("/rewind 2 code").await?;
    assert_eq!(scene.disk("a.txt")?, "ONE\n-\ntwo\n");
    client.shutdown().await
}

#[tokio::test]
async fn on_overlap_the_users_text_stays_and_is_named() -> Result<()> {
    let (scene, client) = two_turns().await?;
    scene.write("a.txt", "top\nONE\n-\nTWO, mine\n");

    let text = said(&client, "/rewind 1").await?;

    assert_has(text, "Kept your text where it overlaps the agent's changes: `a.txt`");
    assert_eq!(scene.disk("a.txt")?, "top\none\n-\nTWO, mine\n");
    client.command("/redo").await?;
    assert_eq!(scene.disk("a.txt")?, "top\nONE\n-\nTWO, mine\n");
    client.shutdown().await
}

#[tokio::test]
async fn a_new_file_that_is_open_goes_and_comes_back() -> Result<()> {
    let scene = Scene::new([]).await?;
    let editor = TestEditor::start(&scene, Kind::Ours).await?;
    turn(&scene, &editor, "Create", [write("a.txt", "a\n"), write("b.txt", "b\n")]).await?;
    editor.open("a.txt").await?;
    editor.open("b.txt").await?;
    editor.insert("b.txt", 0, "x").await?;
    editor.replace("b.txt", "x", "").await?;

    assert_has(said(&editor, "/rewind").await?, "Removed 2 files");
    assert!(!scene.path("a.txt").exists() && !scene.path("b.txt").exists());
    editor.command("/redo").await?;

    assert_eq!([editor.buffer("a.txt").await, editor.buffer("b.txt").await], ["a\n", "b\n"]);
    assert_eq!(scene.disk("a.txt")?, "a\n");
    editor.shutdown().await
}

#[tokio::test]
async fn turns_and_parts_are_completed() -> Result<()> {
    let (_scene, client) = two_turns().await?;
    for (text, first) in [("/rewind ", "2"), ("/rewind 1 ch", "1 chat"), ("/rewind co", "code")] {
        let found =
            client.call("dsh/complete", json!({"text": text, "cursor": text.len()})).await?;
        assert_eq!(found["items"][0]["insertText"], first);
    }
    client.shutdown().await
}

#[tokio::test]
async fn folders_and_read_only_files_come_back_as_they_were() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let scene = Scene::new([]).await?.file("private/a", "a\n").file("b", "b\n");
    let mode = |name| Ok::<_, anyhow::Error>(scene.path(name).metadata()?.permissions().mode());
    std::fs::set_permissions(scene.path("private"), PermissionsExt::from_mode(0o700))?;
    let (client, modes) = (scene.start().await?, (mode("private")?, mode("b")?));
    std::fs::create_dir(scene.path("mine"))?;
    // File times lag, so a folder that is made just as a turn starts counts as the agent's.
    tokio::time::sleep(std::time::Duration::from_millis(30)).await;
    let command = bash("rm -r private; echo more >> b; chmod 444 b");
    turn(&scene, &client, "Go", [command, write("mine/new/c", "c")]).await?;

    said(&client, "/rewind").await?;

    assert_eq!((scene.disk("private/a")?, scene.disk("b")?), ("a\n".into(), "b\n".into()));
    assert_eq!((mode("private")?, mode("b")?), modes);
    assert_eq!(scene.path("mine").read_dir()?.count(), 0);
    client.shutdown().await
}

#[tokio::test]
async fn a_misspelt_selector_resolves_nothing() -> Result<()> {
    let scene = Scene::new([]).await?;
    let client = scene.start().await?;
    turn(&scene, &client, "Go", [write("a", "a\n")]).await?;

    let refused = resolve(&client, json!({"action": "reject", "uris": [scene.uri("b")]})).await;

    assert_has(refused.unwrap_err().to_string(), "unknown field `uris`");
    assert_eq!(scene.disk("a")?, "a\n");
    client.shutdown().await
}
