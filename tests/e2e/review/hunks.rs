//! Listing, keeping and rejecting.

use super::*;

const TEXT: &str = "one\ntwo\nthree\nfour\n";

async fn two_hunks() -> Result<(Scene, TestEditor)> {
    let scene = Scene::new([]).await?.file("a.txt", TEXT);
    let editor = TestEditor::start(&scene, Kind::Ours).await?;
    editor.open("a.txt").await?;
    let calls = [read("a.txt"), edit("a.txt", "one", "ONE"), edit("a.txt", "three", "THREE")];
    turn(&scene, &editor, "Shout", calls).await?;
    Ok((scene, editor))
}

#[tokio::test]
async fn hunks_follow_typing_and_never_hold_it() -> Result<()> {
    let (scene, editor) = two_hunks().await?;
    let (before, told) = (ids(&editor).await?, editor.notifications("dsh/review/changed").len());

    editor.replace("a.txt", "two\n", "two\nmine\n").await?;

    let moved = || editor.notifications("dsh/review/changed").into_iter().nth(told);
    assert_eq!(editor.until("hunks to move", moved).await?["uris"], json!([scene.uri("a.txt")]));
    assert_eq!(hunks(&editor).await?, ["a.txt:0 one\n>ONE\n", "a.txt:3 three\n>THREE\n"]);
    assert_eq!(ids(&editor).await?, before);
    let original = editor.call("dsh/review/original", json!({"uri": scene.uri("a.txt")})).await?;
    assert_eq!(original["text"], "one\ntwo\nmine\nthree\nfour\n");

    editor.replace("a.txt", "ONE", "ONE!").await?;
    assert_eq!(hunks(&editor).await?, ["a.txt:3 three\n>THREE\n"]);
    editor.undo("a.txt").await?;
    assert_eq!(ids(&editor).await?, before);
    editor.shutdown().await
}

#[tokio::test]
async fn a_rejection_lands_beside_racing_keys_and_reaches_the_model() -> Result<()> {
    let (scene, editor) = two_hunks().await?;
    let ids = ids(&editor).await?;
    editor.race_next_request("mine\n").await;

    let reject = json!({"action": "reject", "hunkIds": [ids[1]], "comment": "Too loud"});
    assert_eq!(resolve(&editor, reject).await?, json!({"resolved": 1, "problems": []}));

    assert_eq!(editor.buffer("a.txt").await, "mine\nONE\ntwo\nthree\nfour\n");
    assert_eq!(hunks(&editor).await?, ["a.txt:1 one\n>ONE\n"]);
    let again = resolve(&editor, json!({"action": "reject", "hunkIds": [ids[1]]})).await?;
    assert_eq!(again["resolved"], 0);
    assert_has(again["problems"].to_string(), "look again");
    let told = told_next(&scene, &editor).await?;
    assert_has(&told, "rejected 1 change of yours in `a.txt`");
    assert_has(&told, "-three\n+THREE");
    assert_has(&told, "Too loud");
    editor.shutdown().await
}

#[tokio::test]
async fn keeping_changes_no_file_and_says_nothing() -> Result<()> {
    let (scene, editor) = two_hunks().await?;
    assert_eq!(editor.command("/review").await?["actions"], json!([{"type": "show-review"}]));

    resolve(&editor, json!({"action": "keep", "hunkIds": [ids(&editor).await?[0]]})).await?;
    assert_eq!(said(&editor, "/review keep").await?, "Kept 1 hunk.");

    assert_eq!(said(&editor, "/review reject").await?, "Rejected 0 hunks.");
    assert_eq!(scene.disk("a.txt")?, "ONE\ntwo\nTHREE\nfour\n");
    assert_lacks(told_next(&scene, &editor).await?, "a.txt");
    editor.shutdown().await
}

#[tokio::test]
async fn a_hunk_can_be_rejected_while_the_agent_works() -> Result<()> {
    let script = [
        read("a.txt"),
        edit("a.txt", "one", "ONE"),
        edit("a.txt", "four", "FOUR").held("next"),
        says("Done."),
    ];
    let scene = Scene::new(script).await?.file("a.txt", TEXT);
    let client = scene.start().await?;
    client.send("Shout").await?;
    scene.model.received(3).await;

    assert_has(client.try_command("/rewind").await?["text"].to_string(), "the agent is working");
    resolve(&client, json!({"action": "reject", "uri": scene.uri("a.txt")})).await?;
    scene.model.release("next");

    client.event("turn/end", 0).await?;
    assert!(scene.model.last_request().contains("The user rejected"));
    assert_eq!(hunks(&client).await?, ["a.txt:3 four\n>FOUR\n"]);
    client.shutdown().await
}

#[tokio::test]
async fn rejecting_a_new_file_removes_it_unless_the_user_wrote_in_it() -> Result<()> {
    let scene = Scene::new([]).await?;
    let client = scene.start().await?;
    let calls = [write("new/deep/a.txt", "a\n"), write("b.txt", "b\n"), write("empty", "")];
    turn(&scene, &client, "Create", calls).await?;
    scene.write("b.txt", "b\nmine\n");
    assert_eq!(hunks(&client).await?, ["b.txt:0 >b\n", "empty:0 >Empty file", "a.txt:0 >a\n"]);
    assert_eq!(pending(&client).await?[2]["status"], "created");

    let resolved = resolve(&client, json!({"action": "reject"})).await?;

    assert_has(resolved["problems"].to_string(), "b.txt keeps the text");
    assert_eq!(scene.disk("b.txt")?, "mine\n");
    assert!(!scene.path("new").exists() && !scene.path("empty").exists());
    assert!(pending(&client).await?.is_empty());
    client.shutdown().await
}

#[tokio::test]
async fn rejecting_gives_back_the_very_bytes() -> Result<()> {
    let files: [(&str, &[u8]); 3] = [
        ("mixed", b"p\r\nn=1\nr\rs"),
        ("bom", b"\xEF\xBB\xBFn=1\r\n"),
        ("latin", b"caf\xE9 n=1\n"),
    ];
    let scene = Scene::new([]).await?;
    files.iter().for_each(|(name, bytes)| scene.write(name, bytes));
    let client = scene.start().await?;
    let calls = files.iter().flat_map(|(name, _)| [read(name), edit(name, "n=1", "n=2\nm=3")]);
    turn(&scene, &client, "Change", calls).await?;

    assert_eq!(resolve(&client, json!({"action": "reject"})).await?["problems"], json!([]));

    for (name, bytes) in files {
        assert_eq!(std::fs::read(scene.path(name))?, bytes, "{name}");
    }
    client.shutdown().await
}

#[tokio::test]
async fn thousands_of_hunks_stay_apart_after_typing_at_both_ends() -> Result<()> {
    let text: String = (0..5000).map(|number| format!("old {number}\n-\n")).collect();
    let scene = Scene::new([]).await?.file("a.txt", &text);
    let client = scene.start().await?;
    turn(&scene, &client, "Rename", [bash("sed -i s/old/new/ a.txt")]).await?;
    scene.write("a.txt", format!("top\n{}end\n", scene.disk("a.txt")?));

    assert_eq!(said(&client, "/review reject").await?, "Rejected 5000 hunks.");
    assert_eq!(scene.disk("a.txt")?, format!("top\n{text}end\n"));
    client.shutdown().await
}
