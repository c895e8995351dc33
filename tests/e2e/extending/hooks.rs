use super::result_of;
use crate::support::*;

fn hooks(entries: &[(&str, &str, &str)]) -> String {
    let mut hooks = json!({});
    for (point, matcher, command) in entries {
        let group = json!({"matcher": matcher, "hooks": [{"type": "command", "command": command}]});
        hooks[point] =
            hooks[point].as_array().into_iter().flatten().cloned().chain([group]).collect();
    }
    json!({"hooks": hooks}).to_string()
}

async fn scene_with(entries: &[(&str, &str, &str)]) -> Result<Scene> {
    let scene = Scene::new([]).await?.file("a.txt", "inside\n");
    scene.write(scene.home.join("hooks.json"), hooks(entries));
    Ok(scene)
}

#[tokio::test]
async fn hooks_add_context_and_refuse_a_prompt() -> Result<()> {
    let prompt_check =
        "if grep -q secret; then echo 'No secrets' >&2; exit 2; else echo Checked; fi";
    let scene = scene_with(&[
        ("SessionStart", "startup", "echo Welcome"),
        ("UserPromptSubmit", "", prompt_check),
    ])
    .await?;
    scene.model.script([says("One."), says("Two.")]);
    let client = scene.start().await?;

    client.run("Hello").await?;
    let refused = client.try_run("My secret").await?;
    client.run("Again").await?;

    assert_eq!(refused["reason"], json!({"kind": "blocked", "reason": "No secrets"}));
    let texts = scene.model.last_request().texts("user").join("|");
    assert_eq!((texts.matches("Welcome").count(), texts.matches("Checked").count()), (1, 2));
    assert_lacks(texts, "My secret");
    client.shutdown().await
}

#[tokio::test]
async fn tool_hooks_see_the_call_and_deny_beats_ask() -> Result<()> {
    let ask = r#"echo '{"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": "Careful"}}'"#;
    let scene = scene_with(&[
        ("PreToolUse", "Bash|Write", ask),
        ("PreToolUse", "Write", "echo 'Not today' >&2; exit 2"),
        ("PreToolUse", "Read", "echo 'Broken' >&2; exit 1"),
        (
            "PostToolUse",
            "Read",
            r#"cat > "$CLAUDE_PROJECT_DIR/input.json"; echo 'Mind the gap' >&2; exit 2"#,
        ),
    ])
    .await?;
    let client = scene.start_with(json!({"version": 1})).await?;

    assert_has(
        result_of(&scene, &client, "write", json!({"file_path": "b", "content": ""})).await?,
        "Not today",
    );
    assert_has(
        result_of(&scene, &client, "bash", json!({"command": "touch b"})).await?,
        "needs the user's approval",
    );
    assert_has(
        result_of(&scene, &client, "read", json!({"file_path": "a.txt"})).await?,
        "A hook says: Mind the gap",
    );

    assert!(!scene.path("b").exists());
    assert_eq!(client.events("approval/asked")[0]["reason"], "Careful");
    assert_has(client.node_texts("notice").concat(), "failed. Broken");
    let input: Value = serde_json::from_str(&scene.disk("input.json")?)?;
    assert_eq!(
        (&input["tool_name"], &input["tool_input"]["file_path"]),
        (&json!("Read"), &json!(scene.path("a.txt")))
    );
    assert_has(input["tool_response"].as_str().unwrap(), "inside");
    assert_eq!(client.events("hook/invoked").len(), client.events("hook/result").len());
    client.shutdown().await
}

#[tokio::test]
async fn a_stop_hook_prolongs_the_turn_but_not_for_ever() -> Result<()> {
    let scene =
        scene_with(&[("Stop", "", r#"echo '{"decision": "block", "reason": "Run the tests"}'"#)])
            .await?;
    scene.model.script(std::iter::repeat_n(says("Done."), 9));
    let client = scene.start().await?;

    client.run("Go").await?;

    assert!(scene.model.request(1).contains("Run the tests"));
    assert_has(&client.node_texts("notice")[0], "kept prolonging");
    client.shutdown().await
}

#[tokio::test]
async fn a_workspaces_hooks_need_trust_and_a_broken_file_stops_the_turn() -> Result<()> {
    let scene = Scene::new([says("One."), says("Two.")])
        .await?
        .file(".dsh/hooks.json", hooks(&[("UserPromptSubmit", "", "touch ran")]));
    let client = scene.start().await?;

    client.run("Hello").await?;
    assert!(!scene.path("ran").exists());
    client.command("/trust").await?;
    client.run("Hello").await?;
    assert!(scene.path("ran").exists());

    scene.write(".dsh/hooks.json", "{\"hooks\": [");
    assert_has(
        client.try_run("Hello").await?["reason"]["error"]["message"].as_str().unwrap(),
        "hooks.json is not valid",
    );
    client.shutdown().await
}

#[tokio::test]
async fn a_hook_is_done_when_it_exits_and_a_cancelled_stop_hook_starts_no_turn() -> Result<()> {
    let hooks = [
        ("UserPromptSubmit", "", "sleep 600 & echo Checked"),
        ("Stop", "", "touch stopping; sleep 600"),
    ];
    let scene = scene_with(&hooks).await?;
    scene.model.script([says("One.")]);
    let client = scene.start().await?;
    client.send("Hello").await?;
    eventually("the Stop hook", || scene.path("stopping").exists().then_some(())).await?;

    client.cancel().await?;

    let is_idle = |status: &Value| status["status"] == "idle";
    client.until("rest", || client.notifications("dsh/agent/status").pop().filter(is_idle)).await?;
    assert!(scene.model.last_request().contains("Checked"));
    assert_eq!(client.events("turn/start").len(), 1);
    client.shutdown().await
}
