//! The active file, attachments and mentions.

use super::*;

/// Sends a prompt, and returns what else entered the conversation with it.
async fn context_of(scene: &Scene, client: &Client, content: impl Into<Value>) -> Result<String> {
    let earlier = client.events("user/message").len();
    scene.model.script([says("Seen.")]);
    client.call("dsh/agent/run", json!({"content": content.into()})).await?;
    let entered = client.events("user/message").split_off(earlier);
    assert_eq!(entered.last().context("nothing entered")?["source"]["kind"], "user");
    let ours = entered.iter().filter(|message| {
        matches!(message["source"]["plugin"].as_str(), Some("mentions" | "editor-context"))
    });
    let texts: Vec<_> = ours.filter_map(|message| message["content"][0]["text"].as_str()).collect();
    assert!(texts.iter().all(|text| scene.model.last_request().contains(text)));
    Ok(texts.join("\n"))
}

#[tokio::test]
async fn the_selection_is_sent_only_when_it_has_changed() -> Result<()> {
    let (scene, editor) = editing("one\ntwo words\nthree\n", Kind::Ours).await?;

    editor.select("a.txt", 4..20).await?;
    let selected = "The user is in a.txt, and has selected lines 2-3:\n2\ttwo words\n3\tthree";
    assert_eq!(context_of(&scene, &editor, "Why?").await?, selected);
    assert_eq!(context_of(&scene, &editor, "And?").await?, "");
    editor.select("a.txt", 8..13).await?;
    assert_has(context_of(&scene, &editor, "This?").await?, "`words` in line 2");
    editor.select("a.txt", 0..0).await?;
    assert_eq!(context_of(&scene, &editor, "Here?").await?, "The user is in a.txt, at line 1.");

    assert!(scene.model.request(3).messages().starts_with(scene.model.request(0).messages()));
    editor.shutdown().await
}

#[tokio::test]
async fn secrets_and_outside_files_are_never_sent_unasked() -> Result<()> {
    let scene =
        Scene::new([]).await?.file(".env", "KEY=hunter2\n").file("../diary.txt", "hunter2\n");
    std::os::unix::fs::symlink(".env", scene.path("innocent.txt"))?;
    let editor = TestEditor::start(&scene, Kind::Ours).await?;

    for name in [".env", "../diary.txt"] {
        editor.open(name).await?;
        editor.select(name, 0..7).await?;
        assert_eq!(context_of(&scene, &editor, "Hello").await?, "");
    }
    let context = context_of(&scene, &editor, "See @.env and @innocent.txt").await?;

    assert_eq!(context.matches("may hold secrets").count(), 2);
    assert!(!scene.model.last_request().contains("hunter2"));
    editor.shutdown().await
}

#[tokio::test]
async fn mentions_attach_files_ranges_and_folders_once() -> Result<()> {
    let (scene, editor) = editing("n=1\n", Kind::Ours).await?;
    scene.write("src/b c.txt", "one\ntwo\nthree\n");
    editor.insert("a.txt", 0, "mine\n").await?;
    let prompt = r#"Is @a.txt, or @"src/b c.txt":2-3, in @src? Ask @nobody or me@a.txt"#;

    let context = context_of(&scene, &editor, prompt).await?;
    assert_eq!(context.matches("The user attached").count(), 3);
    assert_has(&context, "a.txt:\n1\tmine\n2\tn=1");
    assert_has(&context, "lines 2-3 of src/b c.txt:\n2\ttwo\n3\tthree");
    assert_has(&context, "the folder src:\nsrc/b c.txt");
    assert_eq!(context_of(&scene, &editor, prompt).await?, "");

    let [result] = act(&scene, &editor, [edit("a.txt", "n=1", "n=2")]).await?;
    assert_has(result, "Edited");
    editor.undo("a.txt").await?;
    assert_has(context_of(&scene, &editor, prompt).await?, "2\tn=1");
    editor.shutdown().await
}

#[tokio::test]
async fn an_attachment_arrives_or_says_why_not() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.txt", "one\ntwo\nthree\n").file("b.bin", "\0");
    let client = scene.start().await?;
    let range = json!({"start": {"line": 1, "character": 0}, "end": {"line": 2, "character": 0}});
    let file = |name| json!({"type": "file", "uri": scene.uri(name)});

    let content = json!([{"type": "file", "uri": scene.uri("a.txt"), "range": range}, file("b.bin"), file("gone")]);
    let context = context_of(&scene, &client, content).await?;

    assert_has(&context, "line 2 of a.txt:\n2\ttwo\nThe user");
    assert_has(&context, "binary");
    assert_has(&context, "there is no such file");
    client.shutdown().await
}

#[tokio::test]
async fn diagnostics_are_attached_or_called_unknown() -> Result<()> {
    let (scene, editor) = editing("n=\n", Kind::WithLanguages).await?;
    let at = json!({"line": 0, "character": 2});
    let error = |name| json!({"uri": scene.uri(name), "range": {"start": at, "end": at}, "severity": 1, "message": "no value"});
    let answer = json!({"fresh": true, "diagnostics": [error("a.txt"), error(".env")]});
    editor.serve("dsh/editor/diagnostics", move |_| std::future::ready(Ok(answer.clone())));
    let context = context_of(&scene, &editor, "Fix @diagnostics.").await?;
    assert_has(context, ":\na.txt:1: error: no value\n(1 errors");
    editor.shutdown().await?;

    let client = scene.start().await?;
    assert_has(context_of(&scene, &client, "Fix @diagnostics").await?, "does not share");
    client.shutdown().await
}

async fn completions(client: &Client, text: &str) -> Result<Vec<Value>> {
    let params = json!({"text": text, "cursor": text.encode_utf16().count()});
    Ok(serde_json::from_value(client.call("dsh/complete", params).await?["items"].take())?)
}

#[tokio::test]
async fn mentions_complete_fuzzily() -> Result<()> {
    let scene = Scene::new([]).await?.file("src/parser/main.rs", "").file("docs/my notes.md", "");
    let scene = scene
        .file("main/other.rs", "")
        .file(".env", "")
        .file(".gitignore", "out\n")
        .file("out/main.rs", "");
    let client = scene.start().await?;

    let items = completions(&client, "🙂 @main.r").await?;
    let best = json!({"label": "src/parser/main.rs", "kind": "file", "insertText": "@src/parser/main.rs", "start": 3});
    assert_eq!(items[0], best);
    assert_lacks(json!(items).to_string(), "out/");
    assert_eq!(completions(&client, "@mynot").await?[0]["insertText"], "@\"docs/my notes.md\"");
    assert_eq!(completions(&client, "@parser").await?[0]["label"], "src/parser/");
    assert_eq!(completions(&client, "@diag").await?[0]["kind"], "mention");
    for text in ["@.env", "me@main", "@main done"] {
        assert_eq!(json!(completions(&client, text).await?), json!([]), "{text}");
    }

    (0..2100).for_each(|number| scene.write(format!("many/file{number}.txt"), ""));
    assert!(completions(&client, "@").await?.len() > 40);
    assert_eq!(completions(&client, "@f2099").await?[0]["label"], "many/file2099.txt");
    client.shutdown().await
}
