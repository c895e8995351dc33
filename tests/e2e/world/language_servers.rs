use super::*;

in_both_worlds!(pyright_answers_and_follows_the_disk);

const LIBRARY: &str = "class Shape:\n    def area(self) -> int:\n        \"\"\"How much it covers.\"\"\"\n        return 1\n";
const MAIN: &str = "from library import Shape\n\nsize: int = len('🙂') + Shape().area()\n";

async fn python_scene() -> Result<Scene> {
    let pyright = provide(&["npm", "pyright", "pyright@1.1.407"]).await?;
    let command = json!([pyright.join("node_modules/.bin/pyright-langserver"), "--stdio"]);
    let scene = Scene::new([]).await?.file("library.py", LIBRARY).file("main.py", MAIN);
    Ok(with_settings(
        scene,
        json!({"lsp": {"servers": {"pyright": {"command": command}}}}).to_string(),
    ))
}

/// At `area` in `main.py`.
async fn lsp(rig: &Rig, operation: &str, file: &str) -> Result<String> {
    rig.call("lsp", json!({"operation": operation, "file_path": file, "line": 3, "character": 33}))
        .await
}

async fn pyright_answers_and_follows_the_disk(place: Place) -> Result<()> {
    let world = World::start(place, python_scene().await?).await?;
    let definition = "library.py:2:9: def area(self) -> int:";

    assert_eq!(lsp(&world, "diagnostics", "main.py").await?, "No problems.");
    assert_eq!(lsp(&world, "goToDefinition", "main.py").await?, definition);
    assert_has(
        lsp(&world, "findReferences", "main.py").await?,
        &format!("{definition}\nmain.py:3:33: size"),
    );
    assert_has(lsp(&world, "hover", "main.py").await?, "How much it covers.");
    assert_has(lsp(&world, "goToImplementation", "main.py").await?, "does not offer");

    world.bash("sed -i s/area/volume/ library.py").await?;
    assert_has(
        lsp(&world, "diagnostics", "main.py").await?,
        "3:33 error: Cannot access attribute \"area\"",
    );
    assert_eq!(lsp(&world, "symbols", "library.py").await?, "class Shape 1:7\n  method volume 2:9");
    world.scene.write("library.py", LIBRARY);
    assert_eq!(lsp(&world, "diagnostics", "main.py").await?, "No problems.");
    world.finish().await
}

#[tokio::test]
async fn pyright_sees_the_unsaved_text_of_other_files() -> Result<()> {
    let rig = Rig::start(python_scene().await?).await?;
    let (uri, text) = (rig.scene.uri("library.py"), format!("# mine\n{LIBRARY}"));
    let document = json!({"uri": uri, "languageId": "python", "version": 1, "text": text});
    rig.client.notify("textDocument/didOpen", json!({"textDocument": document})).await?;

    assert_has(lsp(&rig, "goToDefinition", "main.py").await?, "library.py:3:9: def area");

    rig.client.notify("textDocument/didClose", json!({"textDocument": {"uri": uri}})).await?;
    assert_has(lsp(&rig, "goToDefinition", "main.py").await?, "library.py:2:9: def area");
    rig.finish().await
}

#[tokio::test]
async fn the_editors_servers_come_first_and_secret_lines_stay_hidden() -> Result<()> {
    let scene = Scene::new([]).await?.file("main.py", MAIN).file(".env", "KEY=hunter2\n");
    let client = scene.start_with(json!({"version": 1, "languages": true})).await?;
    let start = json!({"line": 0, "character": 0});
    let location = json!({"uri": scene.uri(".env"), "range": {"start": start, "end": start}});
    client.serve("dsh/editor/lsp", move |params| {
        let is_at_area = params["position"] == json!({"line": 2, "character": 32});
        std::future::ready(Ok(json!({"handled": true, "result": is_at_area.then_some(&location)})))
    });
    client.serve("dsh/editor/diagnostics", |_| async {
        Ok(json!({"fresh": false, "diagnostics": []}))
    });
    let rig = Rig { scene, client };

    assert_eq!(lsp(&rig, "goToDefinition", "main.py").await?.trim_end(), ".env:1:1:");
    assert_has(lsp(&rig, "diagnostics", "main.py").await?, "Unknown");
    rig.finish().await
}

#[tokio::test]
async fn a_workspaces_server_waits_for_trust_and_its_crash_is_explained() -> Result<()> {
    let scene = Scene::new([]).await?.file(".dsh/lsp.yaml", include_str!("fixtures/lsp-v1.yaml"));
    let rig = Rig::start(scene.file("a.own", "")).await?;

    assert_has(lsp(&rig, "symbols", "a.own").await?, "/trust");
    assert!(!rig.scene.path("started").exists());

    rig.client.command("/trust").await?;
    assert_has(lsp(&rig, "symbols", "a.own").await?, "exit code 3; it said:\nno such luck");
    assert!(rig.scene.path("started").exists());
    rig.finish().await
}

#[tokio::test]
async fn a_query_that_cannot_be_answered_says_why() -> Result<()> {
    let scene =
        Scene::new([]).await?.file("main.py", MAIN).file("short.py", "\n\nx\n").file("a.txt", "");
    let rig =
        Rig::start(with_settings(scene, "lsp: {servers: {pyright: {command: [absent]}}}")).await?;

    let result = lsp(&rig, "hover", "main.py").await?;
    assert_has(&result, "no language server runs for main.py");
    assert_has(&result, "absent");
    assert_has(lsp(&rig, "symbols", "a.txt").await?, "no language server runs for a.txt");
    assert_has(lsp(&rig, "hover", "short.py").await?, "line 3 ends before character 33");
    assert_has(lsp(&rig, "hover", "a.txt").await?, "only 0 lines");
    assert_has(lsp(&rig, "hover", "none.py").await?, "there is no file");
    rig.finish().await
}
