//! Editors that speak only plain LSP.

use super::*;

/// The commands offered on a line.
async fn actions(
    scene: &Scene,
    editor: &TestEditor,
    line: u32,
    diagnostics: Value,
) -> Result<Vec<Value>> {
    let at = json!({"line": line, "character": 0});
    let params = json!({
        "textDocument": {"uri": scene.uri("a.txt")},
        "range": {"start": at, "end": at},
        "context": {"diagnostics": diagnostics},
    });
    Ok(serde_json::from_value(editor.request("textDocument/codeAction", params).await?)?)
}

async fn choose(editor: &TestEditor, actions: &[Value], title: &str) -> Result<Value> {
    let found = actions.iter().find(|action| action["title"] == title);
    let action = found.with_context(|| format!("{title} is not among {}", json!(actions)))?;
    editor.request("workspace/executeCommand", action.clone()).await
}

async fn message(editor: &TestEditor, index: usize) -> Result<Value> {
    let found = || editor.notifications("window/showMessage").into_iter().nth(index);
    Ok(editor.until("a message", found).await?["message"].take())
}

#[tokio::test]
async fn a_comment_is_acted_on_with_progress_and_left_unsaved() -> Result<()> {
    let (scene, editor) = editing("n=1\n", Kind::Stock).await?;
    editor.insert("a.txt", 0, "# double it\n").await?;
    scene.model.script([read("a.txt"), edit("a.txt", "n=1", "n=2"), says("Doubled.")]);

    assert_eq!(actions(&scene, &editor, 1, json!([])).await?.len(), 1);
    choose(&editor, &actions(&scene, &editor, 0, json!([])).await?, "dsh: Act on this comment")
        .await?;

    assert_eq!(message(&editor, 0).await?, "dsh: Doubled.");
    assert!(scene.model.request(0).contains("1\t# double it"));
    assert_has(scene.model.last_request().last_tool_result(), "is unsaved");
    assert_eq!(editor.buffer("a.txt").await, "# double it\nn=2\n");
    assert_eq!(scene.disk("a.txt")?, "n=1\n");
    let progress: Vec<_> = editor
        .notifications("$/progress")
        .into_iter()
        .map(|mut each| each["value"].take())
        .collect();
    assert_eq!(progress[0]["kind"], "begin");
    assert!(
        progress.ends_with(&[
            json!({"kind": "report", "message": "edit a.txt"}),
            json!({"kind": "end"})
        ])
    );
    editor.shutdown().await
}

#[tokio::test]
async fn a_diagnostic_is_fixed_and_each_change_kept_or_rejected() -> Result<()> {
    let (scene, editor) = editing("a=\n1\n2\n3\nb=\n", Kind::Stock).await?;
    scene.model.script([edit("a.txt", "a=", "a=1"), edit("a.txt", "b=", "b=2"), says("Fixed.")]);
    let at = json!({"line": 0, "character": 2});
    let diagnostics = json!([{"range": {"start": at, "end": at}, "message": "no value"}]);

    choose(&editor, &actions(&scene, &editor, 0, diagnostics).await?, "dsh: Fix \"no value\"")
        .await?;
    message(&editor, 0).await?;
    assert!(scene.model.request(0).contains("no value"));
    choose(&editor, &actions(&scene, &editor, 4, json!([])).await?, "dsh: Reject this change")
        .await?;
    choose(&editor, &actions(&scene, &editor, 0, json!([])).await?, "dsh: Keep this change")
        .await?;

    assert_eq!(editor.buffer("a.txt").await, "a=1\n1\n2\n3\nb=\n");
    assert_lacks(json!(actions(&scene, &editor, 0, json!([])).await?).to_string(), "Keep");
    editor.shutdown().await
}

#[tokio::test]
async fn an_explanation_opens_as_a_page_that_goes_with_the_server() -> Result<()> {
    let (scene, editor) = editing("n=1\n", Kind::Stock).await?;
    scene.model.script([says("It sets `n`.")]);
    let (shown, mut pages) = tokio::sync::mpsc::unbounded_channel();
    editor.serve("window/showDocument", move |params| {
        std::future::ready(
            shown.send(params).map(|()| json!({"success": true})).map_err(Into::into),
        )
    });

    choose(&editor, &actions(&scene, &editor, 0, json!([])).await?, "dsh: Explain this").await?;

    let page = eventually("a page", || pages.try_recv().ok()).await?;
    let path = page["uri"].as_str().and_then(dsh_core::files::path_of_uri).context("no file")?;
    assert_eq!(scene.disk(&path)?, "It sets `n`.\n");
    editor.shutdown().await?;
    assert!(!path.exists());
    Ok(())
}

#[tokio::test]
async fn a_prompt_can_be_stopped_and_mistakes_are_shown() -> Result<()> {
    let (scene, editor) = editing("n=1\n", Kind::Stock).await?;
    scene.model.script([says("Slowly").held("never")]);
    let command = |name: &str, arguments| json!({"command": name, "arguments": arguments});

    editor
        .request("workspace/executeCommand", command("dsh.prompt", json!(["take", "time"])))
        .await?;
    scene.model.received(1).await;
    choose(&editor, &actions(&scene, &editor, 0, json!([])).await?, "dsh: Stop").await?;
    assert_eq!(message(&editor, 0).await?, "dsh: Stopped.");
    assert!(scene.model.request(0).contains("take time"));

    editor.refusal("workspace/executeCommand", command("dsh.prompt", json!(["/nonsense"]))).await?;
    assert_has(message(&editor, 1).await?.to_string(), "no command /nonsense");
    editor.shutdown().await
}

#[tokio::test]
async fn an_edit_that_the_editor_only_claims_is_not_believed() -> Result<()> {
    let (scene, editor) = editing("n=1\n", Kind::Stock).await?;
    let (peer, uri) = (editor.peer.clone(), scene.uri("a.txt"));
    editor.serve("workspace/applyEdit", move |_| {
        let typed = json!({"textDocument": {"uri": uri, "version": 2}, "contentChanges": [{"text": "mine\nn=1\n"}]});
        let peer = peer.clone();
        async move { Ok(peer.notify("textDocument/didChange", &typed).await.map(|()| json!({"applied": true}))?) }
    });

    let [_, result] = act(&scene, &editor, [read("a.txt"), edit("a.txt", "n=1", "n=2")]).await?;

    assert_has(result, "does not show it");
    editor.shutdown().await
}
