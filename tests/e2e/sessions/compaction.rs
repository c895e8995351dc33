//! The scripted model counts tokens, and refuses a request that overflows its window.

use super::*;

const NOTES: &str = "NOTES: the parser is half fixed.";

pub(super) fn asks_for_summary(request: &ModelRequest) -> bool {
    request.contains("about to be removed from your context")
}

/// The window is `real` tokens, and dsh believes that it is `listed`.
async fn scene_with(real: u64, listed: Option<u64>) -> Result<Scene> {
    let scene = quiet_scene().await?;
    let route = json!({
        "dialect": "deepseek", "baseUrl": scene.model.url, "credential": "DEEPSEEK_API_KEY",
        "model": "small", "defaults": {"contextWindow": listed},
    });
    let patch = json!([{"id": "session-title-model", "disabled": true}, {"id": "deepseek", "config": route}]);
    scene.model.limit_context(real);
    scene.model.respond_with(|request| asks_for_summary(request).then(|| says(NOTES)));
    Ok(scene.patch(&patch.to_string()))
}

/// About `tokens` tokens, or four times as many with a CJK `filler`.
fn lines(filler: &str, tokens: usize) -> String {
    format!("{}\n", filler.repeat(39)).repeat(tokens / 10)
}

async fn chat(
    scene: &Scene,
    client: &Client,
    turns: usize,
    filler: &str,
    tokens: usize,
) -> Result<()> {
    for turn in 0..turns {
        let thought = if turn % 2 == 0 { "r" } else { "" };
        let look =
            Reply { reasoning: vec![thought.into()], ..calls("glob", json!({"pattern": "*"})) };
        scene.model.script([look, says("Fine.")]);
        client.run(&format!("Prompt {turn}.\n{}", lines(filler, tokens))).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_small_window_never_overflows_in_english_or_chinese() -> Result<()> {
    for (filler, tokens) in [("a", 600), ("猫", 250)] {
        let scene = scene_with(8000, Some(8000)).await?;
        let client = scene.start().await?;

        chat(&scene, &client, 20, filler, tokens).await?;

        assert!(scene.model.rejections().is_empty(), "{:?}", scene.model.rejections());
        assert!((2..10).contains(&client.events("compaction/summary").len()));
        let last = scene.model.last_request();
        assert!(last.contains(NOTES) && last.contains("Prompt 19.") && !last.contains("Prompt 0."));
        let mut steps = scene.model.requests().into_iter().filter(|each| !asks_for_summary(each));
        assert!(steps.all(|request| request.contains("Working folder")), "a fact was lost");
        assert_eq!(client.node_texts("user").len(), 20);
        assert_has(client.node_texts("notice").join("\n"), "Compacted the conversation from");
        client.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_200_kb_result_fits_an_8000_token_window_known_or_not() -> Result<()> {
    for (listed, refusals) in [(Some(8000), 0), (None, 1), (Some(1_000_000), 1)] {
        let scene = scene_with(8000, listed).await?.file("big.txt", lines("猫", 17_000));
        let client = scene.start().await?;
        chat(&scene, &client, 2, "a", 700).await?;
        scene.model.script([calls("bash", json!({"command": "cat big.txt"})), says("Long.")]);

        assert_eq!(client.run("Show it").await?, "Long.");

        let last = scene.model.last_request();
        assert!(last.contains("Show it"));
        assert_has(last.last_tool_result(), "猫猫猫");
        assert_has(last.last_tool_result(), &format!("sessions/{}/", client.session));
        assert_eq!(scene.model.rejections().len(), refusals, "{listed:?}");
        client.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_unknown_window_is_learned_from_one_refusal() -> Result<()> {
    let scene = scene_with(8000, None).await?;
    let client = scene.start().await?;

    chat(&scene, &client, 24, "a", 600).await?;

    assert_eq!(scene.model.rejections().len(), 1);
    assert!(client.events("compaction/summary").len() >= 2);
    client.shutdown().await
}

#[tokio::test]
async fn a_refusal_that_names_no_limit_is_recovered_from_too() -> Result<()> {
    let scene = scene_with(1_000_000, None).await?;
    scene.model.respond_with(|request| match request.0.to_string().len() > 40_000 {
        true => Some(refuses(400, "This request exceeds the context window of the model.")),
        false => asks_for_summary(request).then(|| says(NOTES)),
    });
    let client = scene.start().await?;

    chat(&scene, &client, 12, "a", 1500).await?;

    assert!(scene.model.last_request().contains(NOTES));
    client.shutdown().await
}

#[tokio::test]
async fn old_results_are_pruned_without_a_model_when_that_is_enough() -> Result<()> {
    let scene = scene_with(32_000, Some(32_000)).await?.file("a.txt", lines("a", 3000));
    let client = scene.start().await?;
    for _ in 0..8 {
        scene.model.script([calls("read", json!({"file_path": "a.txt"})), says("Read.")]);
        client.run("Read it again").await?;
    }

    let results = scene.model.last_request().tool_results();

    assert!(client.events("compaction/start").is_empty() && scene.model.rejections().is_empty());
    assert_has(&results[0], "Shortened to save context");
    assert_lacks(&results[7], "Shortened");
    assert_has(client.node_texts("notice").join("\n"), "to save context");
    client.shutdown().await
}

#[tokio::test]
async fn a_prompt_that_cannot_fit_fails_clearly_and_the_session_goes_on() -> Result<()> {
    let scene = scene_with(8000, Some(8000)).await?;
    let client = scene.start().await?;
    chat(&scene, &client, 1, "a", 600).await?;

    let failed = client.try_run(&lines("a", 20_000)).await?;

    assert_eq!(failed["reason"]["error"]["code"], "CONTEXT_WINDOW_EXCEEDED");
    assert_has(text(&failed["reason"]["error"]["message"]), "shorten the message");
    assert!(scene.model.rejections().len() <= 5);
    chat(&scene, &client, 1, "a", 10).await?;
    client.shutdown().await
}

#[tokio::test]
async fn compact_reuses_the_cached_prefix_and_outlasts_a_restart() -> Result<()> {
    let scene = scene_with(100_000, Some(100_000)).await?;
    let client = scene.start().await?;
    assert_has(text(&client.command("/compact").await?["text"]), "too short");
    chat(&scene, &client, 2, "a", 600).await?;
    let (before, id) = (scene.model.last_request(), client.session.clone());
    client.stop().await?;

    let client = reopen(&scene, &id).await?;
    let done = client.command("/compact the error codes").await?;

    let asked = scene.model.last_request();
    assert!(asked.messages().starts_with(before.messages()) && asked.contains("the error codes"));
    assert_eq!(asked.0["tools"], before.0["tools"]);
    assert_has(text(&done["text"]), "Compacted");
    client.stop().await?;
    let client = reopen(&scene, &id).await?;
    chat(&scene, &client, 1, "a", 0).await?;
    assert!(
        scene.model.last_request().contains(NOTES) && !scene.model.last_request().contains("aaa")
    );
    assert!(scene.model.rejections().is_empty());
    client.shutdown().await
}

#[tokio::test]
async fn a_bad_summary_changes_nothing() -> Result<()> {
    let bad = [
        (calls("read", json!({"file_path": "a.txt"})), "tool call"),
        (says(&lines("a", 3000)), "no shorter"),
        (refuses(500, "Down for repairs"), "Down for repairs"),
    ];
    for (reply, reason) in bad {
        let scene = scene_with(100_000, Some(100_000)).await?;
        scene.model.respond_with(move |request| asks_for_summary(request).then(|| reply.clone()));
        let client = scene.start().await?;
        chat(&scene, &client, 1, "a", 600).await?;
        let before = scene.model.last_request();

        let failed = client.try_command("/compact").await?;
        chat(&scene, &client, 1, "a", 0).await?;

        assert_has(text(&failed["text"]), reason);
        assert!(scene.model.last_request().messages().starts_with(before.messages()));
        client.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn stopping_during_a_summary_keeps_the_prompt_and_the_history() -> Result<()> {
    let scene = scene_with(100_000, Some(20_000)).await?;
    scene
        .model
        .respond_with(|request| asks_for_summary(request).then(|| says(NOTES).held("summary")));
    let client = scene.start().await?;
    chat(&scene, &client, 1, "a", 9000).await?;

    client.send(&format!("Keep me.\n{}", lines("b", 7000))).await?;
    client.event("compaction/start", 0).await?;
    assert_has(text(&client.try_command("/compact").await?["text"]), "working");
    client.cancel().await?;

    assert_eq!(client.event("turn/end", 1).await?["reason"]["kind"], "aborted");
    assert!(client.events("compaction/summary").is_empty());
    assert_has(client.node_texts("user").concat(), "Keep me.");
    assert_lacks(client.node_texts("notice").concat(), "Compacting");
    client.shutdown().await
}

#[tokio::test]
async fn a_rewind_undoes_a_compaction() -> Result<()> {
    let scene = scene_with(100_000, Some(100_000)).await?;
    let client = scene.start().await?;
    chat(&scene, &client, 2, "a", 600).await?;
    client.command("/compact").await?;

    client.command("/rewind 2 chat").await?;
    scene.model.script([says("Again.")]);
    client.run("Once more").await?;

    let last = scene.model.last_request();
    assert!(last.contains("Prompt 0.") && !last.contains("Prompt 1.") && !last.contains(NOTES));
    client.shutdown().await
}

#[tokio::test]
async fn compact_can_be_stopped_and_then_changes_nothing() -> Result<()> {
    let scene = scene_with(100_000, Some(20_000)).await?;
    scene
        .model
        .respond_with(|request| asks_for_summary(request).then(|| says(NOTES).held("summary")));
    let client = scene.start().await?;
    chat(&scene, &client, 1, "a", 2000).await?;
    let statuses = || client.notifications("dsh/agent/status");
    let stop = async {
        client.event("compaction/start", 0).await?;
        let is_running = || statuses().pop().filter(|last| last["status"] == "running");
        client.until("the agent to count as running", is_running).await?;
        client.cancel().await
    };

    let (stopped, _) = tokio::try_join!(client.try_command("/compact"), stop)?;

    assert_has(text(&stopped["text"]), "not compacted: it was stopped");
    client.until("its rest", || statuses().pop().filter(|last| last["status"] == "idle")).await?;
    scene.model.script([says("Still here.")]);
    client.run("Go on").await?;
    assert!(scene.model.last_request().contains(&"a".repeat(39)));
    client.shutdown().await
}

#[tokio::test]
async fn a_summary_waits_out_a_rate_limit() -> Result<()> {
    let scene = quiet_scene().await?;
    let limited = Reply { retry_after: Some(0), ..refuses(429, "Slow down") };
    scene.model.script([says(&lines("a", 600)), limited, says(NOTES), says("Fine.")]);
    let client = scene.start().await?;
    client.run("Talk").await?;

    client.command("/compact").await?;

    client.run("Go on").await?;
    assert!(scene.model.last_request().contains(NOTES));
    client.shutdown().await
}

#[tokio::test]
async fn choosing_a_model_again_forgets_the_window_that_it_had() -> Result<()> {
    let scene = quiet_scene().await?;
    let url = format!("{}/v1", scene.model.url);
    let scene = scene.env("LLAMA_CPP_BASE_URL", url);
    scene.model.publish("/v1/models", json!({"data": [{"id": "small"}]}));
    scene.model.limit_context(8000);
    scene.model.respond_with(|request| asks_for_summary(request).then(|| says(NOTES)));
    let client = scene.start().await?;
    client.command("/model llama-cpp").await?;
    chat(&scene, &client, 10, "a", 600).await?;
    let summaries = client.events("compaction/summary").len();
    assert!(summaries > 0);

    scene.model.limit_context(100_000);
    client.command("/model llama-cpp").await?;
    chat(&scene, &client, 10, "a", 600).await?;

    assert_eq!(client.events("compaction/summary").len(), summaries);
    client.shutdown().await
}
