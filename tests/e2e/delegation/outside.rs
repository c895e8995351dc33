//! Turns that another product takes over ACP.

use super::*;

const IS_OFFLINE: &str = "DSH_TEST_IS_OFFLINE";

fn delegate(prompt: &str) -> Reply {
    calls("delegate", json!({"agent": "other", "description": "Hand over", "prompt": prompt}))
}

fn with_product(scene: Scene, product: Value) -> Scene {
    with_settings(scene, json!({"subagent-acp": {"agents": {"other": product}}}))
}

/// Runs the test of this name again, in a network that has only loopback.
async fn again_offline(test: &str, opencode: &str) -> Result<()> {
    let mut command = tokio::process::Command::new("bwrap");
    command.args(["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]);
    command.arg(std::env::current_exe()?).args(["--exact", test]).env(IS_OFFLINE, opencode);
    let output = command.output().await?;
    assert_has(String::from_utf8(output.stdout)? + str::from_utf8(&output.stderr)?, "ok. 1 passed");
    Ok(())
}

#[tokio::test]
async fn opencode_takes_a_turn_in_the_sandbox_and_its_edit_is_reviewed() -> Result<()> {
    let Ok(opencode) = std::env::var(IS_OFFLINE) else {
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let package = format!("opencode-linux-{arch}");
        provide(&["system", "bwrap:bubblewrap"]).await?;
        let pinned = format!("{package}@1.19.5");
        let folder = provide(&["npm", "opencode", "--ignore-scripts", &pinned]).await?;
        let test = std::thread::current().name().context("the test has no name")?.to_owned();
        return again_offline(
            &test,
            &format!("{}/node_modules/{package}/bin/opencode", folder.display()),
        )
        .await;
    };
    let scene = Scene::new([]).await?;
    let (state, outside) = (scene.root.join("opencode"), scene.root.join("outside.txt"));
    std::fs::create_dir(&state)?;
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": scene.model.url, "apiKey": "scripted"},
        "models": {"m": {"limit": {"context": 200_000, "output": 8000}}},
    });
    let config = json!({
        "model": "scripted/m", "provider": {"scripted": provider}, "enabled_providers": ["scripted"],
        "share": "disabled", "permission": {"edit": "ask"},
    });
    let mut env = json!({"HOME": state, "OPENCODE_CONFIG_CONTENT": config.to_string(), "npm_config_offline": "true"});
    for switch in [
        "DISABLE_AUTOUPDATE",
        "DISABLE_DEFAULT_PLUGINS",
        "DISABLE_LSP_DOWNLOAD",
        "DISABLE_MODELS_FETCH",
        "PURE",
    ] {
        env[format!("OPENCODE_{switch}")] = "1".into();
    }
    let scene =
        with_product(scene, json!({"command": [opencode, "acp"], "env": env, "writable": [state]}));
    scene.model.script([
        delegate("Write a greeting"),
        calls("write", json!({"filePath": scene.path("hello.txt"), "content": "hello\n"})),
        bash(&format!("echo x > {}", outside.display())),
        says("I wrote hello.txt."),
        says("Done."),
    ]);
    let client = scene.start().await?;

    client.send("Ask the other one").await?;
    let asked = client.event("approval/asked", 0).await?;
    let answer = json!({"approvalId": asked["approvalId"], "outcome": "allowed-once"});
    client.call("dsh/approval/answer", answer).await?;
    client.event("turn/end", 0).await?;

    assert_has(asked.to_string(), "with the network");
    assert_eq!(scene.model.last_request().last_tool_result(), "I wrote hello.txt.");
    let theirs = scene.model.request(1);
    assert!(theirs.contains("Write a greeting") && theirs.contains("opencode"));
    assert_eq!((scene.disk("hello.txt")?, outside.exists()), ("hello\n".into(), false));
    assert_eq!(
        client.node_texts("subagent"),
        ["**Subagent (other)** “Hand over” finished. It made 2 tool calls."]
    );
    assert_has(client.call("dsh/review/list", json!({})).await?.to_string(), "hello.txt");
    client.command("/rewind").await?;
    assert!(!scene.path("hello.txt").exists());
    client.shutdown().await
}

#[tokio::test]
async fn the_tool_needs_a_product_and_both_tools_are_small() -> Result<()> {
    let scene = Scene::new([]).await?;
    let client = scene.start().await?;
    assert_has(turn(&scene, &client, [delegate("Hi")]).await?, "there is no tool `delegate`");
    client.stop().await?;
    let scene = with_product(scene, json!({"command": ["true"]}));
    let mut client = scene.start().await?;
    client.enter("dsh/session/new", json!({"preset": "ask"})).await?;

    assert_has(turn(&scene, &client, [delegate("Hi")]).await?, "The `ask` preset changes nothing");

    let request = scene.model.last_request();
    let tools = request.0["tools"].as_array().into_iter().flatten().map(|tool| &tool["function"]);
    let own = tools.filter(|tool| tool["name"] == "subagent" || tool["name"] == "delegate");
    let sizes: Vec<_> = own.map(|tool| tool.to_string().len()).collect();
    assert!(sizes.len() == 2 && sizes.iter().sum::<usize>() < 1300, "{sizes:?}");
    client.shutdown().await
}

#[tokio::test]
async fn a_product_that_dies_is_explained_and_one_that_hangs_can_be_stopped() -> Result<()> {
    let script = "if [ -e hang ]; then touch hung; sleep 600; fi; echo 'Not signed in' >&2";
    let product = json!({"command": ["sh", "-c", script], "access": "workspace-write"});
    let scene = with_product(Scene::new([]).await?, product);
    let client = scene.start().await?;
    assert_has(turn(&scene, &client, [delegate("Hi")]).await?, "Not signed in");

    scene.write("hang", "");
    scene.model.script([delegate("Hi")]);
    client.send("Again").await?;
    eventually("the product to start", || scene.path("hung").exists().then_some(())).await?;
    client.cancel().await?;

    assert_eq!(client.event("turn/end", 1).await?["reason"]["kind"], "aborted");
    assert_has(&client.node_texts("subagent")[1], "was stopped");
    client.shutdown().await
}
