use super::*;

fn writing(path: &str) -> Value {
    json!({"file_path": path, "content": "new line\n"})
}

#[tokio::test]
async fn writes_outside_the_workspace_or_to_what_runs_code_ask_with_the_diff() -> Result<()> {
    let scene = Scene::new([]).await?.file("../outside/kept", "").file("tools/hooks/kept", "");
    make_repository(&scene).await?;
    by_hand(&scene, "ln -s ../outside link; git config core.hooksPath tools/hooks").await?;
    let rig = Rig::start(scene).await?;

    for path in [
        "../outside/a",
        "link/a",
        ".git/hooks/pre-commit",
        "tools/hooks/pre-commit",
        "web/.vscode/tasks.json",
        ".nvim.lua",
    ] {
        let (request, _) = rig.ask("write", writing(path), "rejected").await?;
        assert_has(request["diff"].to_string(), "+new line");
        assert!(!rig.scene.path(path).exists(), "{path}");
    }
    rig.ask("write", writing("~/dsh/cordis.patch.yml"), "rejected").await?;
    assert_has(rig.bash("touch tools/hooks/pre-commit").await?, "Read-only");

    rig.call("write", writing("src/a.txt")).await?;
    rig.ask("write", writing("link/a"), "allowed-always").await?;
    rig.call("edit", json!({"file_path": "link/a", "old_string": "new", "new_string": "old"}))
        .await?;
    assert_eq!(rig.scene.disk("../outside/a")?, "old line\n");

    rig.client.command("/permission read-only").await?;
    rig.ask("write", writing("src/b.txt"), "allowed-once").await?;
    assert_eq!(rig.scene.disk("src/b.txt")?, "new line\n");
    rig.finish().await
}

#[tokio::test]
async fn a_secret_is_known_through_a_link_either_way() -> Result<()> {
    let scene = Scene::new([]).await?.file("../home/.aws/config", "cloud-value");
    let scene =
        scene.file("settings.conf", "dotenv-value").file("../home/other/.env", "other-value");
    by_hand(&scene, "ln -s ~/.aws/config notes.txt; ln -s settings.conf .env").await?;
    let rig = Rig::start(scene).await?;

    for path in ["notes.txt", ".env", "~/other/.env"] {
        rig.ask("read", json!({"file_path": path}), "rejected").await?;
        assert_lacks(rig.bash(&format!("cat {path}")).await?, "-value");
    }
    rig.finish().await
}
