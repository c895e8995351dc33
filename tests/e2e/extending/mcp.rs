use tokio::io::{AsyncBufReadExt, BufReader};

use super::{ended, first_success, peer, result_of};
use crate::support::*;

const PATIENT: &str = "- {id: mcp, config: {startWaitMs: 60000}}";

fn list_server(scene: &Scene, file: impl AsRef<std::path::Path>, server: Value) {
    scene.write(file, json!({"mcpServers": {"test": server}}).to_string());
}

async fn stdio_scene() -> Result<Scene> {
    let scene = Scene::new([]).await?.patch(PATIENT).env("LENT", "to the server");
    let server = json!({"type": "stdio", "command": "node", "args": [peer(&scene, "mcp-server.mjs").await?], "env": {"GIVEN": "${LENT}"}});
    list_server(&scene, scene.home.join("mcp.json"), server);
    Ok(scene)
}

async fn uses_all_that_is_offered(scene: &Scene) -> Result<Client> {
    let client = scene.start().await?;
    assert_eq!(result_of(scene, &client, "mcp__test__add", json!({"a": 2, "b": 3})).await?, "5");
    assert_has(result_of(scene, &client, "mcp__test__add", json!({"a": "x"})).await?, "nvalid");

    scene.model.script([says("Hi."), says("Milk.")]);
    assert_has(
        client.try_command("/mcp__test__greet").await?["text"].as_str().unwrap(),
        "needs `who`",
    );
    client.command("/mcp__test__greet the world").await?;
    client.event("turn/end", 2).await?;
    assert_eq!(scene.model.last_request().texts("user").pop().unwrap(), "Greet the world");

    let completed =
        client.call("dsh/complete", json!({"text": "See @test:no", "cursor": 12})).await?;
    assert_eq!(completed["items"][0]["insertText"], "@test:memo://notes");
    client.run("See @test:memo://notes.").await?;
    assert!(scene.model.last_request().contains("Buy milk"));

    result_of(scene, &client, "mcp__test__grow", json!({})).await?;
    assert_eq!(first_success(scene, &client, "mcp__test__grown", json!({})).await?, "new");
    Ok(client)
}

#[tokio::test]
async fn the_official_server_works_on_stdio() -> Result<()> {
    let scene = stdio_scene().await?;
    let client = uses_all_that_is_offered(&scene).await?;

    let request = scene.model.last_request();
    let renamed = request
        .tool_names()
        .into_iter()
        .find(|name| name.starts_with("mcp__test__env_get_"))
        .context("no env.get")?;
    assert_eq!(
        result_of(&scene, &client, renamed, json!({"name": "GIVEN"})).await?,
        "to the server"
    );
    assert_eq!(
        result_of(&scene, &client, renamed, json!({"name": "DEEPSEEK_API_KEY"})).await?,
        "undefined"
    );
    assert_has(
        client.command("/mcp").await?["text"].as_str().unwrap(),
        "6 tools, 1 prompts and 1 resources",
    );
    client.shutdown().await
}

#[tokio::test]
async fn the_official_server_works_over_http() -> Result<()> {
    let scene = Scene::new([]).await?.patch(PATIENT);
    let mut server =
        scene.program("node").args([&peer(&scene, "mcp-server.mjs").await?, "http"]).spawn()?;
    let port = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .next_line()
        .await?
        .context("no port")?;
    let headers = json!({"Authorization": "Bearer ${NOT_SET:-open-sesame}"});
    list_server(
        &scene,
        scene.home.join("mcp.json"),
        json!({"url": format!("http://127.0.0.1:{port}/mcp"), "headers": headers}),
    );

    uses_all_that_is_offered(&scene).await?.shutdown().await
}

#[tokio::test]
async fn a_server_that_dies_fails_one_call_and_comes_back() -> Result<()> {
    let scene = stdio_scene().await?;
    let client = scene.start().await?;

    assert_has(
        result_of(&scene, &client, "mcp__test__die", json!({})).await?,
        "the MCP server `test` failed",
    );

    assert_eq!(
        first_success(&scene, &client, "mcp__test__add", json!({"a": 1, "b": 1})).await?,
        "2"
    );
    assert_eq!(client.events("request/header").len(), 1, "the tools changed meanwhile");
    client.shutdown().await
}

#[tokio::test]
async fn no_process_of_a_server_outlives_dsh() -> Result<()> {
    let scene = stdio_scene().await?;
    for kill in [false, true] {
        let client = scene.start().await?;
        let family = result_of(&scene, &client, "mcp__test__breed", json!({})).await?;
        if kill {
            client.kill().await?
        } else {
            client.peer.close()
        }
        for pid in family.split(' ') {
            ended(pid).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_slow_or_broken_server_is_named_and_holds_nothing_up() -> Result<()> {
    let scene = Scene::new([says("Hi."), says("Hi.")])
        .await?
        .patch("- {id: mcp, config: {startWaitMs: 1}}");
    let servers = json!({"slow": {"command": "sleep", "args": ["600"]}, "vague": {}, "unset": {"url": "${NOT_SET}"}});
    scene.write(scene.home.join("mcp.json"), format!("\u{feff}{}", json!({"mcpServers": servers})));
    let client = scene.start().await?;

    client.run("Hello").await?;
    scene.write(scene.home.join("mcp.json"), "{\n  \"mcpServers\": {,}\n}");
    client.run("Hello").await?;

    let notices = client.node_texts("notice").join("\n");
    for expected in [
        "`slow` is still starting",
        "either `command` or `url`",
        "$NOT_SET is not set",
        "mcp.json is not valid",
        "line 2",
    ] {
        assert_has(&notices, expected);
    }
    client.shutdown().await
}

#[tokio::test]
async fn a_workspaces_server_runs_only_while_it_is_trusted() -> Result<()> {
    let scene = Scene::new([]).await?.patch(PATIENT);
    let script = format!("echo $$ > started; exec node {}", peer(&scene, "mcp-server.mjs").await?);
    list_server(&scene, ".mcp.json", json!({"command": "sh", "args": ["-c", script]}));
    let client = scene.start().await?;
    let sum = json!({"a": 2, "b": 2});

    assert_has(
        result_of(&scene, &client, "mcp__test__add", sum.clone()).await?,
        "there is no tool",
    );
    assert_has(&client.node_texts("notice")[0], "/trust");
    assert!(!scene.path("started").exists());

    client.command("/trust").await?;
    assert_eq!(result_of(&scene, &client, "mcp__test__add", sum).await?, "4");
    client.command("/trust off").await?;
    ended(&scene.disk("started")?).await?;
    client.shutdown().await
}
