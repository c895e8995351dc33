//! The ways in which llama.cpp, Ollama, vLLM and OpenRouter depart from the format.

use super::*;

const READ: &str = r#"{"file_path":"a.txt"}"#;

async fn local(script: impl IntoIterator<Item = Reply>) -> Result<Scene> {
    Ok(with_settings(scene_with_keys(&[], script).await?, "ollama: {model: small}"))
}

#[tokio::test]
async fn calls_are_put_together_however_they_are_streamed() -> Result<()> {
    let whole = json!({"name": "read", "arguments": READ});
    let (head, tail) = READ.split_at(9);
    let part = |name: &str, arguments: &str| json!({"name": name, "arguments": arguments});
    let cases = [
        // A later delta must not erase the id or the name.
        (
            1,
            json!([{"index": 0, "id": "a", "function": part("read", head)}, {"index": 0, "id": "", "function": part("", tail)}]),
        ),
        // The name is repeated.
        (
            1,
            json!([{"index": 0, "id": "b", "function": part("read", head)}, {"index": 0, "id": "b", "function": part("read", tail)}]),
        ),
        // The arguments are an object.
        (
            1,
            json!([{"index": 0, "id": "c", "function": {"name": "read", "arguments": {"file_path": "a.txt"}}}]),
        ),
        // Every call has the index 0.
        (
            2,
            json!([{"index": 0, "id": "d", "function": whole}, {"index": 0, "id": "e", "function": whole}]),
        ),
        // There is no index and no id.
        (2, json!([{"function": whole}, {"id": null, "function": whole}])),
        // The ids are those of an earlier reply, and the calls interleave.
        (
            2,
            json!([
                {"index": 0, "id": "a", "function": part("read", head)}, {"index": 1, "id": "a", "function": part("read", head)},
                {"index": 0, "function": {"arguments": tail}}, {"index": 1, "function": {"arguments": tail}},
            ]),
        ),
    ];
    let scene = local([]).await?;
    let (client, mut total) = (scene.start().await?, 0);
    for (count, calls) in cases {
        let pieces = calls
            .as_array()
            .unwrap()
            .iter()
            .map(|call| json!({"content": null, "tool_calls": [call]}));
        scene.model.script([deltas(pieces, "stop"), deltas([json!({"content": "Done."})], "stop")]);

        assert_eq!(client.run("Go").await?, "Done.");

        total += count;
        let results = scene.model.last_request().tool_results();
        assert_eq!(results.len(), total, "{calls}");
        assert!(results.iter().all(|result| result.contains("cat")), "{calls} gave {results:?}");
    }
    assert_eq!(client.events("tool/call")[0]["callId"], "a");
    client.shutdown().await
}

#[tokio::test]
async fn a_stream_recorded_from_llama_cpp_is_read() -> Result<()> {
    let recorded =
        Reply { raw: Some(include_str!("llama-cpp.sse").to_owned()), ..Reply::default() };
    let scene = local([recorded, says("Done.")]).await?;
    let client = scene.start().await?;

    client.run("Go").await?;

    let call = &client.events("tool/call")[0];
    assert_eq!(call["name"], "read_file");
    let arguments: Value =
        serde_json::from_str(call["arguments"].as_str().context("no arguments")?)?;
    assert_eq!(arguments, json!({"path": "README.md"}));
    let usage = &client.events("assistant/message")[0]["usage"];
    assert_eq!(
        [&usage["inputTokens"], &usage["cacheReadTokens"], &usage["outputTokens"]],
        [75, 91, 34]
    );
    client.shutdown().await
}

#[tokio::test]
async fn a_server_gets_back_what_it_sent_and_nothing_of_deepseek() -> Result<()> {
    let detail = |text: &str, signature: Option<&str>| json!([{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]);
    let signed_call = json!({"id": "a", "function": {"name": "read", "arguments": READ}, "extra_content": {"sign": "s"}});
    let scene = local([
        deltas([json!({"reasoning_content": "", "reasoning": "Plain"}), json!({"tool_calls": [signed_call]})], "tool_calls"),
        deltas(
            [
                json!({"reasoning": "Sig", "reasoning_details": detail("Sig", None)}),
                json!({"reasoning": "ned", "reasoning_details": detail("ned", Some("s")), "content": "One."}),
            ],
            "stop",
        ),
        says("Two."),
    ])
    .await?;
    let client = scene.start().await?;

    client.run("Go").await?;
    client.run("Again").await?;

    assert_eq!(client.node_texts("reasoning"), ["Plain", "Signed"]);
    let request = scene.model.last_request();
    let said: Vec<_> =
        request.messages().iter().filter(|message| message["role"] == "assistant").collect();
    assert_eq!(said[0]["reasoning"], "Plain");
    assert_eq!(said[0]["tool_calls"][0]["extra_content"], json!({"sign": "s"}));
    assert_eq!(said[1]["reasoning_details"], detail("Signed", Some("s")));
    let fields: Vec<_> = request.0.as_object().unwrap().keys().collect();
    assert_eq!(fields, ["model", "stream", "stream_options", "tools", "messages"]);
    assert!(!scene.model.last_head().1.contains_key("authorization"));
    client.shutdown().await
}

#[tokio::test]
async fn a_reply_that_the_provider_stops_says_why() -> Result<()> {
    let stopped = |reason| deltas([json!({"content": "Well"})], reason);
    let scene = local([stopped("insufficient_system_resource"), stopped("content_filter")]).await?;
    let client = scene.start().await?;

    assert_eq!(failure_of(&client, "Go").await?.0, "CONTENT_FILTER");

    assert_eq!(client.events("llm/retry").len(), 1);
    client.shutdown().await
}

#[tokio::test]
async fn a_local_server_lists_its_models_and_tells_their_window() -> Result<()> {
    let scene = scene_with_keys(&[], [says("Hello.")]).await?;
    scene.model.publish("/v1/models", json!({"data": [{"id": "big:70b"}, {"id": "small:latest"}]}));
    let client = scene.start().await?;
    client.command("/model").await?;
    assert_eq!(scene.model.connections(), 0, "no server is asked unless the user names it");

    let listed = client.command("/model ollama").await?;
    assert_eq!(listed["choices"][1]["line"], "/model ollama/small:latest");
    client.command("/model ollama/small").await?;
    scene
        .model
        .publish("/api/ps", json!({"models": [{"name": "small:latest", "context_length": 32768}]}));
    assert_eq!(client.run("Hi").await?, "Hello.");

    let learned = async {
        while state_of(&client).await?["meter"]["contextWindow"] != 32768 {}
        anyhow::Ok(())
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), learned).await??;
    client.shutdown().await
}

#[tokio::test]
async fn a_server_with_one_model_needs_no_name() -> Result<()> {
    let scene = scene_with_keys(&[], [says("Hello."), says("Again.")]).await?;
    scene
        .model
        .publish("/v1/models", json!({"data": [{"id": "m.gguf", "meta": {"n_ctx": 16384}}]}));
    let client = scene.start().await?;

    client.command("/model llama-cpp").await?;
    client.run("Hi").await?;

    assert_eq!(scene.model.last_request().0["model"], "m.gguf");
    assert_eq!(scene.model.last_request().0["parallel_tool_calls"], true);
    assert_eq!(state_of(&client).await?["meter"]["contextWindow"], 16384);
    let outcome = scene.dsh(&["--profile", "headless", "--model", "llama-cpp/any", "Hi"]).await?;
    assert_eq!(outcome.stdout.trim(), "Again.", "{}", outcome.stderr);
    client.shutdown().await
}

#[tokio::test]
async fn the_limit_of_a_reply_shrinks_to_a_window_that_the_server_names() -> Result<()> {
    let scene = Scene::new([says("One."), says("Two.")]).await?;
    scene.model.limit_context(32_000);
    let client = scene.start().await?;

    assert_eq!(client.run("Go").await?, "One.");
    assert_eq!(client.run("Again").await?, "Two.");

    assert_eq!(scene.model.rejections().len(), 1);
    assert!(client.events("compaction/start").is_empty());
    assert_eq!(state_of(&client).await?["meter"]["contextWindow"], 32_000);
    client.shutdown().await
}

#[tokio::test]
async fn a_template_that_wants_roles_to_alternate_gets_them_after_one_refusal() -> Result<()> {
    let scene = local([reads(), refuses(403, "Not now"), says("A cat.")]).await?;
    let client = scene.start().await?;
    client.command("/model ollama/devstral").await?;

    assert_eq!(failure_of(&client, "First").await?.0, "AUTH");
    assert_eq!(client.run("Second").await?, "A cat.");

    assert_eq!(scene.model.rejections().len(), 1);
    let said = scene.model.last_request().texts("user");
    assert_has(&said[0], "Working folder");
    assert!(said[0].ends_with("First") && said[1..] == ["Second"], "{said:?}");
    client.shutdown().await
}

#[tokio::test]
async fn a_long_session_is_compacted_before_ollama_can_cut_it() -> Result<()> {
    let scene = scene_with_keys(&["deepseek"], [says(&"Many words. ".repeat(4000))]).await?;
    let loaded = json!({"models": [{"name": "small:latest", "context_length": 8192}]});
    scene.model.publish("/v1/models", json!({"data": [{"id": "small:latest"}]}));
    scene.model.publish_after("/api/generate", "/api/ps", loaded);
    scene
        .model
        .respond_with(|request| request.contains("about to be removed").then(|| says("Notes.")));
    let client = scene.start().await?;
    client.run("Talk").await?;

    client.command("/model ollama/small").await?;
    scene.model.script([says("Fine.")]);
    client.run("Go on").await?;

    assert!(scene.model.last_request().tokens() < 8192);
    client.shutdown().await
}

#[tokio::test]
async fn claude_at_openrouter_sees_the_first_image_and_is_asked_to_cache() -> Result<()> {
    let scene = scene_with_keys(&["openrouter"], [says("A dot."), says("Two.")]).await?;
    let sighted =
        json!({"id": "anthropic/claude", "architecture": {"input_modalities": ["image"]}});
    scene.model.publish("/v1/models", json!({"data": [sighted, {"id": "other/blind"}]}));
    let client = scene.start().await?;
    client.command("/model openrouter/anthropic/claude").await?;

    client.call("dsh/agent/run", images::pasted(images::GIF_BASE64)).await?;

    assert!(scene.model.last_request().contains(images::GIF_BASE64));
    assert_eq!(scene.model.last_request().0["cache_control"], json!({"type": "ephemeral"}));
    client.command("/model openrouter/other/blind").await?;
    client.run("Again").await?;
    assert_eq!(scene.model.last_request().0.get("cache_control"), None);
    client.shutdown().await
}
