use super::*;

#[tokio::test]
async fn searches_skip_what_is_ignored_unless_it_is_named() -> Result<()> {
    let scene = Scene::new([]).await?.file(".gitignore", "built/\n").file("built/a.rs", "needle\n");
    let scene = scene
        .file(".git/x.rs", "needle\n")
        .file(".hidden.rs", "needle\r\n")
        .file("a.bin", "\0needle\n");
    let scene = scene.file("src/b.rs", "x\rneedle\r").file("src/deep/c.txt", "needle\n");
    let client = scene.start().await?;

    let steps = [
        grep("needle$"),
        calls("grep", json!({"pattern": "needle", "include": "src/*.rs"})),
        calls("grep", json!({"pattern": "needle", "path": "built"})),
        glob("*.txt"),
        glob(&format!("{}/*.{{rs,txt}}", scene.path("src").display())),
        grep("needle("),
        calls("glob", json!({"pattern": "*", "path": "nowhere"})),
    ];
    let [all, included, named, by_name, absolute, invalid, missing] =
        act(&scene, &client, steps).await?;

    assert_eq!(all, ".hidden.rs\n1:needle\nsrc/b.rs\n2:needle\nsrc/deep/c.txt\n1:needle");
    assert_eq!(included, "src/b.rs\n2:needle");
    assert_eq!(named, "built/a.rs\n1:needle");
    assert_eq!(by_name, "src/deep/c.txt");
    assert_eq!(absolute, "src/b.rs");
    assert_has(invalid, "not a valid regular expression");
    assert_has(missing, "there is no file or folder nowhere");
    client.shutdown().await
}

#[tokio::test]
async fn long_results_say_where_to_narrow() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.txt", "hit\n".repeat(260)).file("b.txt", "hit\n");
    let scene = scene.file("wide.js", format!("{0}rare{0}", "é".repeat(5000)));
    (0..101).for_each(|number| scene.write(format!("many/{number}.md"), ""));
    std::fs::File::open(scene.path("many/50.md"))?.set_modified(std::time::UNIX_EPOCH)?;
    let client = scene.start().await?;

    let [matches, wide, files] =
        act(&scene, &client, [grep("hit"), grep("rare"), glob("*.md")]).await?;

    assert_has(
        matches,
        "250:hit\n(Narrow the search. More matches are in: a.txt (10), b.txt (1).)",
    );
    assert!(wide.len() < 600 && wide.contains("érareé"), "{wide}");
    assert_has(&files, "The newest 100 of 101 files");
    assert_lacks(&files, "many/50.md");
    client.shutdown().await
}

#[tokio::test]
async fn every_workspace_root_is_searched_and_edited() -> Result<()> {
    let scene = Scene::new([]).await?.file("x.txt", "api\n").file("../web/x.txt", "web\n");
    let client = scene.start().await?;
    let added = json!([{"uri": scene.uri(scene.root.join("web")), "name": "web"}]);
    let event = json!({"event": {"added": added, "removed": []}});
    client.notify("workspace/didChangeWorkspaceFolders", event).await?;

    let other = scene.root.join("web/x.txt").display().to_string();
    let steps = [grep("api|web"), read(&other), edit(&other, "web", "WEB")];
    let [found, ..] = act(&scene, &client, steps).await?;

    assert_eq!(found, format!("{other}\n1:web\nx.txt\n1:api"));
    assert_eq!(scene.disk(&other)?, "WEB\n");
    client.shutdown().await
}

#[tokio::test]
async fn grep_leaves_out_secrets_on_disk_and_in_buffers() -> Result<()> {
    let scene = Scene::new([]).await?.file(".env", "KEY=one\n").file(".env.example", "KEY=\n");
    std::os::unix::fs::symlink(".env", scene.path("innocent.txt"))?;
    let editor = TestEditor::start(&scene, Kind::Ours).await?;
    editor.open(".env.local").await?;
    editor.insert(".env.local", 0, "KEY=two\n").await?;

    let [found] = act(&scene, &editor, [grep("KEY")]).await?;

    assert_eq!(found, ".env.example\n1:KEY=");
    editor.shutdown().await
}

#[tokio::test]
async fn ignore_files_count_from_the_repository_or_the_workspace_down() -> Result<()> {
    for repository in [".git/HEAD", "../.git/HEAD", "../nowhere"] {
        let scene = Scene::new([]).await?.file("../.gitignore", "*\n").file(repository, "");
        let scene = scene.file(".gitignore", "*.log\n").file("src/a.txt", "needle\n");
        let scene = scene.file("src/b.log", "needle\n").file("other.md", "needle\n");
        let client = scene.start().await?;

        let inside = calls("grep", json!({"pattern": "needle", "path": "src"}));
        let steps = [glob("*.{txt,log}"), inside, bash("rm src/a.txt")];
        let [all, inside, _] = act(&scene, &client, steps).await?;
        client.command("/rewind").await?;

        assert_eq!([all, inside], ["src/a.txt", "src/a.txt\n1:needle"], "{repository}");
        assert_eq!(scene.disk("src/a.txt")?, "needle\n");
        client.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_ignored_folder_that_is_named_is_searched_whole() -> Result<()> {
    let scene = Scene::new([]).await?.file(".gitignore", "node_modules\ndist\n");
    let scene = scene.file(".venv/.gitignore", "*\n").file(".venv/lib/a.py", "needle\n");
    let scene = scene.file("node_modules/p/dist/a.js", "needle\n");
    let client = scene.start().await?;

    let steps = [".", ".venv", ".venv/lib", "node_modules/p"]
        .map(|path| calls("grep", json!({"pattern": "needle", "path": path})));
    let [all, venv, below, package] = act(&scene, &client, steps).await?;

    assert_has(all, "No matches");
    assert_eq!([venv, below], [".venv/lib/a.py\n1:needle"; 2]);
    assert_eq!(package, "node_modules/p/dist/a.js\n1:needle");
    client.shutdown().await
}

#[tokio::test]
async fn grep_numbers_lines_as_read_does_and_takes_lists_of_globs() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.rs", "a\rb\nneedle\r\nc\r\r\nd\rneedle\n");
    let scene = scene.file("b.tsx", "needle\n").file("docs/c.md", "needle\n");
    let client = scene.start().await?;

    let steps = ["*.rs,*.{ts,tsx}", "!*.rs", "!*.rs, !docs/"]
        .map(|include| calls("grep", json!({"pattern": "needle", "include": include})));
    let [both, others, one] = act(&scene, &client, steps).await?;

    assert_eq!(both, "a.rs\n3:needle\n7:needle\nb.tsx\n1:needle");
    assert_eq!(others, "b.tsx\n1:needle\ndocs/c.md\n1:needle");
    assert_eq!(one, "b.tsx\n1:needle");
    client.shutdown().await
}

#[tokio::test]
async fn a_workspace_folder_that_the_outer_one_ignores_is_searched_by_its_own_rules() -> Result<()>
{
    let scene = Scene::new([]).await?.file(".gitignore", "inner\n").file("inner/a", "found\n");
    let scene = scene.file("inner/.ignore", "b\n").file("inner/b", "found\n");
    let client = scene.start().await?;
    let event = json!({"added": [{"uri": scene.uri("inner"), "name": "inner"}], "removed": []});
    client.notify("workspace/didChangeWorkspaceFolders", json!({"event": event})).await?;

    assert_eq!(act(&scene, &client, [grep("found")]).await?, ["inner/a\n1:found"]);
    client.shutdown().await
}
