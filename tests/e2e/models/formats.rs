//! What each wire format sends, and that a history stays valid in it.

use super::*;

on_every_format![
    a_tool_with_alternatives_at_the_root_of_its_schema_is_offered,
    a_task_runs_with_only_this_key_set,
    reasoning_comes_back_after_a_restart_and_a_compaction,
    a_request_extends_the_one_before,
    malformed_arguments_do_not_spoil_the_history,
];

async fn a_task_runs_with_only_this_key_set(provider: &str) -> Result<()> {
    let both = says("Reading.")
        .after_thinking("Look first")
        .and_calls("read", json!({"file_path": "a.txt"}));
    let script =
        [both.and_calls("read", json!({"file_path": "none.txt"})), reads(), says("A cat.")];
    let scene = scene_with_keys(&[provider], script).await?;

    let outcome = scene.dsh(&["--profile", "headless", "What is in a.txt?"]).await?;

    assert_eq!((outcome.code, outcome.stdout.trim()), (Some(0), "A cat."), "{}", outcome.stderr);
    let (request, (target, headers)) = (scene.model.last_request(), scene.model.last_head());
    let (path, header, value) = match provider {
        "deepseek" => ("/chat/completions", "authorization", format!("Bearer {KEY}")),
        "anthropic" => ("/v1/messages", "x-api-key", KEY.to_owned()),
        _ => ("/v1/responses", "authorization", format!("Bearer {KEY}")),
    };
    assert_eq!((target.path(), headers[header].to_str()?), (path, &*value));
    assert_eq!(request.texts("system").len(), 1);
    assert_eq!(request.tool_results().len(), 3);
    assert_has(&request.tool_results()[0], "cat");
    assert_eq!(scene.model.connections(), 1);
    Ok(())
}

async fn reasoning_comes_back_after_a_restart_and_a_compaction(provider: &str) -> Result<()> {
    let script = [reads().after_thinking("Look first"), reads().after_thinking(""), says("One.")];
    let scene = scene_with_keys(&[provider], script).await?;
    let client = scene.start().await?;
    client.run("Go").await?;
    let session = client.session.clone();
    client.shutdown().await?;

    scene.model.script([reads(), Reply::default().after_thinking("Only a thought"), says("Two.")]);
    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session(&session).await?;
    client.run("Again").await?;
    assert_eq!(client.run("Well?").await?, "Two.");

    assert!(scene.model.requests()[1..].iter().all(|request| request.contains("Look first")));

    scene.model.script([says("Noted."), says("A summary."), reads(), says("Three.")]);
    client.run(&"Something to forget. ".repeat(100)).await?;
    assert_has(client.command("/compact").await?["text"].to_string(), "Compacted");
    assert_eq!(client.run("And?").await?, "Three.");
    assert_eq!(scene.model.rejections(), [""; 0]);
    client.shutdown().await
}

async fn a_request_extends_the_one_before(provider: &str) -> Result<()> {
    let script = [reads().after_thinking("Look"), says("One.").after_thinking("Say"), says("Two.")];
    let scene = scene_with_keys(&[provider], script).await?;
    let client = scene.start().await?;
    client.run("Go").await?;

    let cursor = json!({"line": 0, "character": 2});
    let active = json!({"uri": scene.uri("a.txt"), "selection": {"start": cursor, "end": cursor}});
    client.notify("dsh/editor/state", json!({"active": active, "dirty": []})).await?;
    scene.write(".dsh/skills/new/SKILL.md", "---\nname: new\ndescription: New\n---\nDo it.\n");
    client.run("Again").await?;

    // Cache breakpoints move along, and are no part of what is cached.
    let text =
        |value: Value| value.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
    let (before, after) = (scene.model.request(1), scene.model.request(2));
    assert_eq!(
        text(json!(after.messages()[..before.messages().len()])),
        text(json!(before.messages()))
    );
    for field in ["tools", "system", "instructions"] {
        assert_eq!(before.0[field].to_string(), after.0[field].to_string());
    }
    client.shutdown().await
}

async fn malformed_arguments_do_not_spoil_the_history(provider: &str) -> Result<()> {
    let broken = calls("write", json!(r#"{"file_path": "a.txt", "content": "dog"#));
    let script = [
        broken.and_calls("read", json!("[1]")).and_calls("no.such tool", json!({})),
        says("Sorry."),
    ];
    let scene = scene_with_keys(&[provider], script).await?;
    let client = scene.start().await?;

    assert_eq!(client.run("Go").await?, "Sorry.");

    let results = scene.model.last_request().tool_results();
    assert!(results.len() == 3 && results.iter().all(|result| result.starts_with("Error")));
    assert_eq!(scene.disk("a.txt")?, "cat\n");
    client.shutdown().await
}

#[tokio::test]
async fn messages_mark_what_to_cache() -> Result<()> {
    let scene = scene_with_keys(&["anthropic"], [reads(), reads(), says("Done.")]).await?;
    let client = scene.start().await?;

    client.run("Go").await?;

    let request = scene.model.last_request();
    let is_marked =
        |blocks: &Value| blocks.as_array().unwrap().last().unwrap()["cache_control"].is_object();
    let marked: Vec<_> =
        request.messages().iter().map(|message| is_marked(&message["content"])).collect();
    assert_eq!(marked, [false, false, true, false, true]);
    assert!(is_marked(&request.0["system"]));
    client.shutdown().await
}

#[tokio::test]
async fn a_changed_prefix_voids_only_the_signatures_before_it() -> Result<()> {
    let script = [says("One.").after_thinking("Old"), reads().after_thinking("New"), says("Two.")];
    let scene = scene_with_keys(&["anthropic"], script).await?;
    let client = scene.start().await?;
    client.run("Go").await?;
    let session = client.session.clone();
    client.stop().await?;

    let scene = scene.patch("- {id: tool-read-image, disabled: true}");
    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session(&session).await?;
    assert_eq!(client.run("Again").await?, "Two.");

    let sent = json!(scene.model.last_request().messages()).to_string();
    assert_lacks(&sent, r#""thinking":"Old""#);
    assert_has(&sent, r#""thinking":"New""#);
    client.shutdown().await
}

#[tokio::test]
async fn redacted_thinking_and_later_usage_are_kept() -> Result<()> {
    let block = |index: u8, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let reply = streams([
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 5, "cache_creation_input_tokens": 7}}}),
        block(0, json!({"type": "redacted_thinking", "data": "opaque"})),
        json!({"type": "an_event_of_the_future"}),
        block(
            1,
            json!({"type": "tool_use", "id": "a", "name": "read", "input": {"file_path": "a.txt"}}),
        ),
        json!({"type": "content_block_stop", "index": 1}),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": 6}}),
        json!({"type": "message_stop"}),
    ]);
    let scene = scene_with_keys(&["anthropic"], [reply, says("Done.")]).await?;
    let client = scene.start().await?;

    client.run("Go").await?;

    let request = scene.model.last_request();
    assert_eq!(
        request.messages()[1]["content"][0],
        json!({"type": "redacted_thinking", "data": "opaque"})
    );
    assert_has(request.last_tool_result(), "cat");
    let usage = &client.events("assistant/message")[0]["usage"];
    assert_eq!([&usage["inputTokens"], &usage["cacheWriteTokens"]], [6, 7]);
    client.shutdown().await
}

#[tokio::test]
async fn deepseek_over_messages_gets_thinking_before_every_call() -> Result<()> {
    let script = [reads(), reads().after_thinking("Look"), says("Done.")];
    let scene =
        with_settings(scene_with_keys(&["deepseek"], script).await?, "deepseek: {api: messages}");
    let client = scene.start().await?;

    assert_eq!(client.run("Go").await?, "Done.");

    let request = scene.model.last_request();
    assert_eq!(request.0["thinking"], json!({"type": "enabled"}));
    assert_eq!(request.messages()[3]["content"][0]["thinking"], "Look");
    client.shutdown().await
}

#[tokio::test]
async fn responses_keep_the_phase_of_a_message() -> Result<()> {
    let first = says("Reading.").and_calls("read", json!({"file_path": "a.txt"}));
    let scene = scene_with_keys(&["openai"], [first, says("Done.")]).await?;
    let client = scene.start().await?;

    client.run("Go").await?;

    let request = scene.model.last_request();
    assert!(request.messages().iter().any(|item| item["phase"] == "commentary"));
    assert_eq!(request.0["tools"][0]["strict"], false);
    client.shutdown().await
}

#[tokio::test]
async fn a_character_split_across_reads_of_a_frame_and_of_a_command_stays_whole() -> Result<()> {
    let command = r"printf '\347\214'; sleep 0.1; printf '\253'";
    let scene = Scene::new([calls("bash", json!({"command": command})), says("Done.")]).await?;
    // The relay hands the server one byte at a time.
    let mut relay = scene.program("bash");
    relay.args(["-c", r#"dd bs=1 2>/dev/null | "$0""#, env!("CARGO_BIN_EXE_dsh")]);
    let mut client = Client::spawn(relay, &scene.model)?;
    client.initialize(&scene, json!({"version": 1})).await?;
    client.new_session().await?;

    client.run("🙂猫").await?;

    assert!(scene.model.last_request().texts("user").contains(&"🙂猫".to_owned()));
    assert_eq!(scene.model.last_request().last_tool_result().trim(), "猫");
    client.request("shutdown", Value::Null).await?;
    client.notify("exit", Value::Null).await
}

async fn a_tool_with_alternatives_at_the_root_of_its_schema_is_offered(
    provider: &str,
) -> Result<()> {
    let scene = scene_with_keys(&[provider], [says("Fine.")]).await?;
    let client = scene.start().await?;
    let by = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name]});
    let parameters = json!({"oneOf": [by("page_id"), by("page_url")]});
    let tools = json!([{"name": "page", "description": "Gets a page.", "parameters": parameters}]);
    client.request("dsh/plugin/register", json!({"tools": tools})).await?;

    assert_eq!(client.run("Go").await?, "Fine.");

    assert_has(scene.model.last_request().0["tools"].to_string(), "page_url");
    client.shutdown().await
}
