//! Files that are open in an editor that serves `dsh/buffer/*`.

use super::*;

#[tokio::test]
async fn an_edit_lands_beside_unsaved_typing_as_one_undo_step() -> Result<()> {
    let (scene, editor) = editing("n=1\n", Kind::Ours).await?;
    editor.insert("a.txt", 0, "mine\n").await?;

    let steps = [read("a.txt"), grep("mine"), edit("a.txt", "n=1", "n=2")];
    let [text, found, _] = act(&scene, &editor, steps).await?;

    assert_has(text, "1\tmine\n2\tn=1");
    assert_eq!(found, "a.txt\n1:mine");
    assert_eq!(editor.buffer("a.txt").await, "mine\nn=2\n");
    assert_eq!(scene.disk("a.txt")?, "n=1\n");
    editor.undo("a.txt").await?;
    assert_eq!(editor.buffer("a.txt").await, "mine\nn=1\n");
    editor.shutdown().await
}

#[tokio::test]
async fn a_clean_buffer_gets_minimal_ranges_and_is_saved() -> Result<()> {
    let (scene, editor) = editing("\u{feff}🙂猫=1\r\nz\r\n", Kind::Ours).await?;

    act(&scene, &editor, [read("a.txt"), edit("a.txt", "🙂猫=1\nz", "🙂猫=2\nz")]).await?;

    let range = json!({"start": {"line": 0, "character": 4}, "end": {"line": 0, "character": 5}});
    let edits = json!([{"range": range, "oldText": "1", "newText": "2"}]);
    assert_eq!(editor.requests("dsh/buffer/edit").await[0]["edits"], edits);
    assert_eq!(scene.disk("a.txt")?, "\u{feff}🙂猫=2\r\nz\r\n");
    editor.shutdown().await
}

#[tokio::test]
async fn a_document_is_known_by_its_canonical_path() -> Result<()> {
    let scene = Scene::new([]).await?.file("real/c:a b.txt", "n=1\n");
    std::os::unix::fs::symlink("real", scene.path("link"))?;
    let editor = TestEditor::start(&scene, Kind::Ours).await?;
    editor.open_as("real/c:a b.txt", &format!("{}/c%3Aa%20%62.txt", scene.uri("link"))).await?;
    editor.insert("real/c:a b.txt", 0, "mine\n").await?;

    act(&scene, &editor, [read("real/../real/c:a b.txt"), edit("link/c:a b.txt", "1", "2")])
        .await?;

    assert_eq!(editor.buffer("real/c:a b.txt").await, "mine\nn=2\n");
    editor.shutdown().await
}

#[tokio::test]
async fn typing_that_crosses_an_edit_moves_it() -> Result<()> {
    for (kind, content) in [(Kind::Ours, "n=1\n"), (Kind::Ours, "n=1"), (Kind::Stock, "n=1\n")] {
        let (scene, editor) = editing(content, kind).await?;
        editor.race_next_request("mine\n").await;

        let [_, result] =
            act(&scene, &editor, [read("a.txt"), edit("a.txt", "n=1", "n=2")]).await?;

        assert_has(result, "at line 2");
        assert_eq!(editor.buffer("a.txt").await, format!("mine\n{}", content.replace('1', "2")));
        assert_eq!(scene.disk("a.txt")?, content);
        assert_lacks(editor.node_texts("notice").concat(), "changed on disk");
        editor.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_edit_that_awaits_approval_follows_the_typing() -> Result<()> {
    let name = ".vscode/tasks.json";
    let lines: String = (1..=9).map(|number| format!("line {number}\n")).collect();
    let scene = Scene::new([read(name), edit(name, "line 9", "nine"), says("Done.")])
        .await?
        .file(name, &lines);
    let editor = TestEditor::start(&scene, Kind::Ours).await?;
    editor.open(name).await?;

    editor.send("Go on").await?;
    let asked = editor.event("approval/asked", 0).await?;
    editor.insert(name, 0, "one\ntwo\n").await?;
    editor.race_next_request("more ").await;
    let answer = json!({"approvalId": asked["approvalId"], "outcome": "allowed-once"});
    editor.call("dsh/approval/answer", answer).await?;
    editor.event("turn/end", 0).await?;

    assert_has(scene.model.last_request().last_tool_result(), "at line 11");
    assert_eq!(
        editor.buffer(name).await,
        format!("more one\ntwo\n{}", lines.replace("line 9", "nine"))
    );
    editor.shutdown().await
}

#[tokio::test]
async fn text_that_the_user_changed_is_not_written_over() -> Result<()> {
    let (scene, editor) = editing("m=1\nn=1\nz=1\n", Kind::Ours).await?;
    act(&scene, &editor, [read("a.txt")]).await?;
    editor.replace("a.txt", "m=1\nn=1", "m = 7\nn=12").await?;

    let steps = [
        edit("a.txt", "z=1", "z=2"),
        edit("a.txt", "n=1", "n=2"),
        edit("a.txt", "m=1", "m=2"),
        write("a.txt", "x\n"),
    ];
    let [_, extended, replaced, overwrite] = act(&scene, &editor, steps).await?;

    assert_has(extended, "2\tn=12");
    assert_has(replaced, "1\tm = 7");
    assert_has(overwrite, "you have not seen");
    assert_eq!(editor.buffer("a.txt").await, "m = 7\nn=12\nz=2\n");
    editor.shutdown().await
}

#[tokio::test]
async fn a_slow_formatter_is_reported_and_never_undone() -> Result<()> {
    let (scene, editor) = editing("a=1\nb=1\n", Kind::Ours).await?;
    editor.format_on_save(|text| text.replace(" = ", "=").replace('=', " = ")).await;

    act(&scene, &editor, [read("a.txt"), edit("a.txt", "c=1", "c=2")]).await?;
    assert_eq!(scene.disk("a.txt")?, "a=1\nb=1\n");
    let [first, _] =
        act(&scene, &editor, [edit("a.txt", "a=1", "a=2"), edit("a.txt", "b ", "c ")]).await?;

    assert_has(first, "+a = 2\n+b = 1");
    assert_eq!(editor.buffer("a.txt").await, "a = 2\nc = 1\n");
    assert_eq!(scene.disk("a.txt")?, "a = 2\nc = 1\n");
    editor.shutdown().await
}

#[tokio::test]
async fn a_file_that_the_editor_would_alter_is_spliced_on_disk() -> Result<()> {
    for content in [&b"n=1\r\nq\nr\r\n"[..], b"n=1\nq", b"n=1\ncaf\xE9\n"] {
        let (scene, editor) = editing(content, Kind::Ours).await?;
        let edited = [b"n=2", &content[3..]].concat();

        act(&scene, &editor, [read("a.txt"), edit("a.txt", "n=1", "n=2")]).await?;
        assert_eq!(std::fs::read(scene.path("a.txt"))?, edited);
        assert_has(editor.buffer("a.txt").await, "n=2");

        editor.insert("a.txt", 0, "mine ").await?;
        let [result, output] =
            act(&scene, &editor, [edit("a.txt", "=2", "=3"), bash("true")]).await?;
        assert_has(result, "until the user saves");
        assert_has(output, "Unsaved in the user's editor");
        assert_has(editor.buffer("a.txt").await, "mine n=3");
        assert_eq!(std::fs::read(scene.path("a.txt"))?, edited);
        editor.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn only_buffers_that_the_agent_edited_are_saved_for_a_command() -> Result<()> {
    let (scene, editor) = editing("n=1\n", Kind::Ours).await?;
    scene.write("b.txt", "b\n");
    editor.open("b.txt").await?;
    editor.insert("a.txt", 0, "mine\n").await?;
    editor.insert("b.txt", 0, "draft\n").await?;

    let steps = [read("a.txt"), edit("a.txt", "1", "2"), bash("cat a.txt b.txt")];
    let [.., output] = act(&scene, &editor, steps).await?;
    assert_has(&output, "mine\nn=2\nb");
    assert_has(&output, "or no file: b.txt");
    assert_has(editor.node_texts("notice").concat(), "Saved `a.txt`");

    editor.insert("a.txt", 0, "later\n").await?;
    let [output] = act(&scene, &editor, [bash("true")]).await?;
    assert_has(output, "or no file: a.txt, b.txt");
    assert_eq!((scene.disk("a.txt")?, scene.disk("b.txt")?), ("mine\nn=2\n".into(), "b\n".into()));
    editor.shutdown().await
}

#[tokio::test]
async fn a_clean_buffer_follows_the_disk() -> Result<()> {
    for kind in [Kind::Ours, Kind::Stock] {
        let (scene, editor) = editing("a\n", kind).await?;

        act(&scene, &editor, [bash("echo z >> a.txt")]).await?;
        editor.insert("a.txt", 0, "mine\n").await?;
        editor.save("a.txt").await?;
        assert_eq!(scene.disk("a.txt")?, "mine\na\nz\n");

        act(&scene, &editor, [read("a.txt")]).await?;
        scene.write("a.txt", "checked out\n");
        let [text] = act(&scene, &editor, [read("a.txt")]).await?;
        assert_eq!(text, "1\tchecked out");
        assert_eq!(editor.buffer("a.txt").await, "checked out\n");

        std::fs::remove_file(scene.path("a.txt"))?;
        let [gone, _] = act(&scene, &editor, [read("a.txt"), write("a.txt", "again\n")]).await?;
        assert_has(gone, "there is no file");
        assert_eq!(editor.buffer("a.txt").await, "again\n");
        editor.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_disk_change_under_unsaved_typing_is_a_conflict_that_loses_neither() -> Result<()> {
    let (scene, editor) = editing("n=1\n", Kind::Ours).await?;
    editor.insert("a.txt", 0, "mine\n").await?;
    act(&scene, &editor, [read("a.txt"), edit("a.txt", "1", "2")]).await?;
    scene.write("a.txt", "theirs\n");

    let results =
        act(&scene, &editor, [bash("true"), read("a.txt"), edit("a.txt", "2", "3")]).await?;

    results.iter().for_each(|result| assert_has(result, "Conflict"));
    assert_eq!(editor.node_texts("notice").concat().matches("changed on disk").count(), 1);
    assert_eq!(editor.buffer("a.txt").await, "mine\nn=3\n");
    assert_eq!(scene.disk("a.txt")?, "theirs\n");
    editor.shutdown().await
}

#[tokio::test]
async fn a_file_that_was_never_saved_is_found_read_and_edited() -> Result<()> {
    let scene = Scene::new([]).await?;
    let editor = TestEditor::start(&scene, Kind::Ours).await?;
    editor.open("new.txt").await?;
    editor.insert("new.txt", 0, "n=1\n").await?;
    editor.open("blank.txt").await?;

    let steps = [
        glob("*.txt"),
        grep("n="),
        read("new.txt"),
        edit("new.txt", "1", "2"),
        write("blank.txt", "x\n"),
    ];
    let [files, found, ..] = act(&scene, &editor, steps).await?;

    assert_eq!((&*files, &*found), ("new.txt", "new.txt\n1:n=1"));
    assert_eq!(editor.buffer("new.txt").await, "n=2\n");
    assert!(!scene.path("new.txt").exists());
    assert_eq!(
        (editor.buffer("blank.txt").await, scene.disk("blank.txt")?),
        ("x\n".into(), "x\n".into())
    );
    editor.shutdown().await
}

#[tokio::test]
async fn an_edit_reports_only_the_errors_that_it_introduced() -> Result<()> {
    let (scene, editor) = editing("n=1\n", Kind::WithLanguages).await?;
    let uri = scene.uri("a.txt");
    editor.serve("dsh/editor/diagnostics", move |params| {
        let at = json!({"line": 0, "character": 0});
        let error = |message| json!({"uri": uri, "range": {"start": at, "end": at}, "severity": 1, "message": message});
        let (old, broken) = (error("old trouble"), error("unclosed bracket"));
        // The server is late for version 3, so the errors of version 2 are still on show.
        let (fresh, errors) = match params["version"].as_i64() {
            Some(2) => (true, json!([old, broken])),
            Some(3) => (false, json!([old, broken])),
            _ => (true, json!([old])),
        };
        async move { Ok(json!({"fresh": fresh, "diagnostics": errors})) }
    });

    let steps = [
        read("a.txt"),
        edit("a.txt", "1", "(1"),
        edit("a.txt", "(1", "2"),
        edit("a.txt", "2", "3"),
    ];
    let [_, broke, fixed, later] = act(&scene, &editor, steps).await?;

    assert_has(&broke, "1 new in this file:\nline 1: unclosed bracket");
    assert_lacks(&broke, "old trouble");
    assert_has(&fixed, "Diagnostics: unknown");
    assert_lacks(&fixed, "unclosed");
    assert_has(later, "no new errors; 1 from before");
    editor.shutdown().await
}
