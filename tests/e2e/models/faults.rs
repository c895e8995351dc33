//! One suite of stream faults, on every adapter.

use super::*;

on_every_format![
    a_passing_fault_is_retried_and_leaves_no_trace,
    a_silent_server_times_out,
    retry_after_is_obeyed,
    retries_are_bounded,
    a_lasting_fault_ends_only_the_turn,
    bytewise_delivery_keeps_characters_whole,
    a_call_cut_off_by_the_token_limit_never_runs,
    a_cancelled_reply_leaves_a_valid_history,
];

const QUICK_RETRIES: &str = "llm-retry: {initialDelayMs: 1, maxDelayMs: 1, maxRetries: 8}\n";

/// Text, then a call that must never run.
fn doomed() -> Reply {
    let arguments = json!({"file_path": "half.txt", "content": "half"});
    says("Half a thought").after_thinking("Hm").and_calls("write", arguments)
}

fn retried(client: &Client) -> Vec<Value> {
    client.events("llm/retry").iter().map(|retry| retry["failure"]["code"].clone()).collect()
}

async fn a_passing_fault_is_retried_and_leaves_no_trace(provider: &str) -> Result<()> {
    let overloaded = || Reply { message: "Overloaded".into(), ..doomed() };
    let error_document = json!({"error": {"type": "server_error", "message": "Oops"}}).to_string();
    let (script, codes): (Vec<_>, Vec<_>) = [
        (doomed().with_fault(Fault::Reset), "TRANSPORT"),
        (doomed().with_fault(Fault::Cut), "STREAM_CLOSED"),
        (overloaded().with_fault(Fault::Error), "SERVER"),
        (Reply { raw: Some(error_document), ..refuses(200, "") }, "SERVER"),
        (refuses(500, "Oops"), "SERVER"),
        (Reply { raw: Some("<html>Bad gateway</html>".into()), ..refuses(502, "") }, "SERVER"),
        (refuses(529, "Overloaded"), "SERVER"),
        (Reply::default(), "EMPTY_RESPONSE"),
    ]
    .into_iter()
    .unzip();
    let scene = with_settings(scene_with_keys(&[provider], script).await?, QUICK_RETRIES);
    scene.model.script([says("Whole.")]);
    let client = scene.start().await?;

    assert_eq!(client.run("Go").await?, "Whole.");

    assert_eq!(retried(&client), codes);
    assert_eq!(scene.model.last_request().0, scene.model.request(0).0);
    assert!(client.events("tool/call").is_empty() && !scene.path("half.txt").exists());
    assert_eq!(client.node_texts("assistant"), ["Whole."]);
    assert!(client.node_texts("tool").is_empty() && client.node_texts("reasoning").is_empty());
    client.shutdown().await
}

async fn a_silent_server_times_out(provider: &str) -> Result<()> {
    let script = [Fault::Silence, Fault::Stall].map(|fault| doomed().with_fault(fault));
    let settings = format!("{QUICK_RETRIES}{provider}: {{idleTimeoutMs: 1000}}");
    let scene = with_settings(scene_with_keys(&[provider], script).await?, &settings);
    // On a busy machine a good reply may be late too.
    scene.model.script(std::iter::repeat_n(says("Whole."), 6));
    let client = scene.start().await?;

    assert_eq!(client.run("Go").await?, "Whole.");

    assert_eq!(retried(&client)[..2], ["TIMEOUT", "TIMEOUT"]);
    assert_eq!(client.node_texts("assistant"), ["Whole."]);
    client.stop().await
}

async fn retry_after_is_obeyed(provider: &str) -> Result<()> {
    let busy = Reply { retry_after: Some(1), ..refuses(429, "Slow down") };
    let scene = scene_with_keys(&[provider], [busy, says("Whole.")]).await?;
    let client = scene.start().await?;

    assert_eq!(client.run("Go").await?, "Whole.");

    let retry = client.event("llm/retry", 0).await?;
    assert_eq!(retry["delayMs"], 1000);
    assert_eq!(retry["failure"]["code"], "RATE_LIMIT");
    assert_eq!(retry["failure"]["requestId"], "req_scripted");
    client.shutdown().await
}

async fn retries_are_bounded(provider: &str) -> Result<()> {
    let script = std::iter::repeat_n(refuses(503, "Down for repairs"), 9);
    let scene = with_settings(scene_with_keys(&[provider], script).await?, QUICK_RETRIES);
    let client = scene.start().await?;

    let (code, message) = failure_of(&client, "Go").await?;

    assert_eq!(code, "SERVER");
    assert_has(message, "HTTP 503: Down for repairs");
    client.shutdown().await
}

async fn a_lasting_fault_ends_only_the_turn(provider: &str) -> Result<()> {
    let scene = scene_with_keys(&[provider], []).await?;
    let client = scene.start().await?;
    let document = Reply { raw: Some("{}".into()), ..refuses(200, "") };
    for (reply, expected, advice) in [
        (doomed().with_fault(Fault::Malformed), "MALFORMED_RESPONSE", "`baseUrl`"),
        (doomed().with_fault(Fault::Endless), "RESPONSE_TOO_LARGE", "16 MiB"),
        (document, "MALFORMED_RESPONSE", "not a stream"),
        (refuses(401, &format!("Wrong key {KEY}")), "AUTH", "dsh login"),
        (refuses(402, "Insufficient Balance"), "QUOTA", "Add credit"),
        (refuses(400, &"long ".repeat(100_000)), "INVALID_REQUEST", "long long"),
        (refuses(404, "No such model"), "HTTP_404", "model's name"),
        (refuses(307, "Moved"), "HTTP_307", "Moved"),
    ] {
        scene.model.script([reply]);
        let (code, message) = failure_of(&client, "Go").await?;
        assert_eq!(code, expected, "{message}");
        assert!(message.len() < 2000);
        assert_has(message, advice);
    }

    scene.model.script([says("Whole.")]);
    assert_eq!(client.run("Go").await?, "Whole.");
    assert!(retried(&client).is_empty() && client.events("tool/call").is_empty());
    assert_lacks(json!(client.all_events()).to_string(), KEY);
    client.shutdown().await
}

async fn bytewise_delivery_keeps_characters_whole(provider: &str) -> Result<()> {
    let write = json!({"file_path": "猫.txt", "content": "🙂 café\n"});
    let script = [says("写🙂").after_thinking("想é").and_calls("write", write), says("好🙂")];
    let scene =
        scene_with_keys(&[provider], script.map(|it| it.with_fault(Fault::Bytewise))).await?;
    let client = scene.start().await?;

    client.run("Go").await?;

    assert_eq!(client.node_texts("assistant"), ["写🙂", "好🙂"]);
    assert_eq!(client.node_texts("reasoning"), ["想é"]);
    assert_eq!(scene.disk("猫.txt")?, "🙂 café\n");
    client.shutdown().await
}

async fn a_call_cut_off_by_the_token_limit_never_runs(provider: &str) -> Result<()> {
    let cut =
        calls("write", json!(r#"{"file_path": "a.txt", "content": "do"#)).after_thinking("Hm");
    let scene = scene_with_keys(&[provider], [Reply { truncated: true, ..cut }]).await?;
    scene.model.script(std::iter::repeat_n(says("Whole."), 2));
    let client = scene.start().await?;

    client.try_run("Go").await?;
    assert_eq!(client.run("Go on").await?, "Whole.");

    assert_eq!(scene.disk("a.txt")?, "cat\n");
    assert!(scene.model.last_request().contains("cut off by the output token limit"));
    assert!(scene.model.rejections().is_empty());
    client.stop().await
}

async fn a_cancelled_reply_leaves_a_valid_history(provider: &str) -> Result<()> {
    let scene = scene_with_keys(&[provider], [doomed().held("never"), says("Whole.")]).await?;
    let client = scene.start().await?;
    client.send("Go").await?;
    client.until("the call", || client.node_texts("tool").pop()).await?;

    client.cancel().await?;
    client.event("turn/end", 0).await?;

    assert_eq!(client.run("Again").await?, "Whole.");
    assert_eq!(scene.model.last_request().texts("assistant"), ["Half a thought"]);
    assert!(!scene.path("half.txt").exists());
    client.shutdown().await
}

#[tokio::test]
async fn an_end_marker_inside_a_call_is_a_break_and_a_finish_needs_no_marker() -> Result<()> {
    let half = r#"{"file_path": "half.txt", "con"#;
    let call = json!({"id": "a", "function": {"name": "write", "arguments": half}});
    let chat = json!({"choices": [{"delta": {"tool_calls": [call]}}]});
    let block = json!({"type": "tool_use", "id": "a", "name": "write", "input": {}});
    let messages = [
        json!({"type": "content_block_start", "content_block": block}),
        json!({"type": "content_block_delta", "delta": {"partial_json": half}}),
        json!({"type": "message_stop"}),
    ];
    let unmarked = json!({"choices": [{"delta": {"content": "Whole."}, "finish_reason": "stop"}]});
    for (provider, script) in [
        ("deepseek", [streams([&*chat.to_string(), "[DONE]"]), streams([unmarked])]),
        ("anthropic", [streams(messages), says("Whole.")]),
    ] {
        let scene = with_settings(scene_with_keys(&[provider], script).await?, QUICK_RETRIES);
        let client = scene.start().await?;

        assert_eq!(client.run("Go").await?, "Whole.");

        assert_eq!(retried(&client), ["STREAM_CLOSED"]);
        assert!(client.events("tool/call").is_empty());
        client.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn absurd_token_counts_do_not_break_the_session() -> Result<()> {
    let usage = json!({"prompt_tokens": u64::MAX, "completion_tokens": u64::MAX});
    let event = json!({"choices": [{"delta": {"content": "One."}}], "usage": usage}).to_string();
    let scene = scene_with_keys(&["deepseek"], []).await?;
    scene.model.respond_with(move |_| Some(streams([&*event, "[DONE]"])));
    let client = scene.start().await?;

    for _ in 0..3 {
        assert_eq!(client.run("Go").await?, "One.");
    }
    client.shutdown().await
}
