use std::sync::Arc;

use dsh_core::agent::Agents;
use dsh_core::launch::{Flags, Home};
use dsh_core::safety::{Limit, Mode, Safety};
use dsh_core::session::plugin_message;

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
        ".mcp.json",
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

    rig.scene.write("../outside/keyed", "key = sk-scripted-0123456789\nlevel = 1\n");
    rig.call("read", json!({"file_path": "link/keyed"})).await?;
    let edit = json!({"file_path": "link/keyed", "old_string": "level", "new_string": "depth"});
    let diff = rig.ask("edit", edit, "rejected").await?.0["diff"].to_string();
    assert!(diff.contains("key = ") && !diff.contains("sk-scripted"), "{diff}");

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

#[tokio::test]
async fn the_file_behind_a_secret_link_and_an_npm_login_are_secret() -> Result<()> {
    let scene = Scene::new([]).await?.file("cfg/dev", "dev-value").file("cfg/web", "web-value");
    let scene = scene.file(".npmrc", "//registry.example/:_authToken=npm-value\n");
    let scene = scene.file("apps/web/.npmrc", "//registry.example/:_authToken=${NPM_TOKEN}\n");
    by_hand(&scene, "ln -s cfg/dev .env; ln -s ../../cfg/web apps/web/.env").await?;
    let rig = Rig::start(scene).await?;

    assert_has(rig.call("grep", json!({"pattern": "-value"})).await?, "No matches");
    rig.ask("grep", json!({"pattern": ".", "path": ".env"}), "rejected").await?;
    for path in ["cfg/dev", "cfg/web", ".npmrc"] {
        rig.ask("read", json!({"file_path": path}), "rejected").await?;
    }
    let shown = rig.bash("cat .npmrc apps/web/.npmrc").await?;
    assert!(shown.contains("NPM_TOKEN") && !shown.contains("-value"), "{shown}");
    rig.scene.write("apps/web/.npmrc", "//registry.example/:_authToken=later-value\n");
    assert_lacks(rig.bash("cat apps/web/.npmrc").await?, "-value");
    rig.finish().await
}

#[tokio::test]
async fn a_plugin_can_narrow_an_agent_and_nothing_widens_it() -> Result<()> {
    let attempt = || [calls("write", writing("a.txt")), says("Done.")];
    let scene = Scene::new(attempt()).await?;
    let route = format!("baseUrl: '{}', model: m", scene.model.url);
    let scene = scene.patch(&format!("- {{id: deepseek, config: {{{route}}}}}"));
    let home = Home { config: scene.home.clone(), data: scene.home.clone() };
    let flags = Flags { permission: Some("danger-full-access".into()), ..Flags::default() };
    let setup = dsh::Setup {
        home,
        profile: "editor".into(),
        patches: Vec::new(),
        flags,
        starts_programs: true,
    };
    let app = setup.boot(dsh::catalog()).await?;
    let agent = app.ctx.require::<Agents>()?.create(&scene.workspace).await?;
    let run = || agent.followup(plugin_message("test", "Go")).outcome();
    let (safety, planning) = (app.ctx.require::<dyn Safety>()?, app.ctx.child("planning")?);
    let limit = Limit { mode: Mode::ReadOnly, refusal: Some("Plan first.".into()) };
    safety.narrow(&planning, "limit", Arc::new(move |_| Some(limit.clone())))?;
    safety.narrow(&agent.ctx, "limit", Arc::new(|_| None))?;

    run().await;
    assert_has(scene.model.last_request().last_tool_result(), "Plan first.");
    assert!(!scene.path("a.txt").exists());

    planning.dispose().await;
    scene.model.script(attempt());
    run().await;
    assert_eq!(scene.disk("a.txt")?, "new line\n");
    app.stop().await;
    Ok(())
}

#[tokio::test]
async fn completing_a_mention_leaves_no_folder_for_an_empty_session() -> Result<()> {
    let Rig { scene, client } = Rig::start(Scene::new([]).await?.file("a.txt", "")).await?;
    let folder = scene.home.join("sessions").join(&client.session);

    let completed = client.call("dsh/complete", json!({"text": "@a", "cursor": 2})).await?;

    assert_has(completed.to_string(), "a.txt");
    client.shutdown().await?;
    assert!(!folder.exists());
    Ok(())
}
