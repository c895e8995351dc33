use crate::support::*;

#[tokio::test]
async fn a_prompt_is_answered_and_shown() -> Result<()> {
    let scene = Scene::new([says("Hello.")]).await?;
    let client = scene.start().await?;

    assert_eq!(client.run("Hi").await?, "Hello.");

    assert_eq!(scene.model.request(0).texts("user").last().unwrap(), "Hi");
    assert_eq!(client.node_texts("user"), ["Hi"]);
    assert_eq!(client.node_texts("assistant"), ["Hello."]);
    client.shutdown().await
}

#[tokio::test]
async fn a_turn_logs_its_steps_in_order() -> Result<()> {
    let scene = Scene::new([calls("read", json!({"file_path": "a.txt"})), says("Done.")])
        .await?
        .file("a.txt", "x\n");
    let client = scene.start().await?;

    let result = client.try_run("Read it").await?;

    let flow = ["turn/", "step/", "tool/", "request/", "assistant/message"];
    let events = client.all_events();
    let kinds = events.iter().filter_map(|event| event["type"].as_str());
    let kinds: Vec<_> =
        kinds.filter(|kind| flow.iter().any(|prefix| kind.starts_with(prefix))).collect();
    assert_eq!(
        kinds.join(" "),
        "turn/start step/start request/header request/sent assistant/message tool/call tool/result step/end \
         step/start request/sent assistant/message step/end turn/end"
    );
    assert!(events.iter().enumerate().all(|(index, event)| event["seq"] == index));
    assert_eq!(result["usage"]["outputTokens"], 20);
    client.shutdown().await
}

#[tokio::test]
async fn steering_joins_the_turn_and_a_followup_gets_its_own() -> Result<()> {
    let scene = Scene::new([says("One.").held("first"), says("Two."), says("Three.")]).await?;
    let client = scene.start().await?;
    client.send("Begin").await?;
    scene.model.received(1).await;

    client.send("Later").await?;
    client.call("dsh/agent/send", json!({"content": "Now", "mode": "steer"})).await?;
    let queued = || {
        client
            .notifications("dsh/session/state")
            .pop()
            .filter(|last| last["state"]["queue"][1].is_object())
    };
    let queue = client.until("the queue", queued).await?["state"]["queue"].take();
    assert_eq!([&queue[0]["mode"], &queue[1]["mode"]], ["steer", "followup"]);
    scene.model.release("first");
    client.event("turn/end", 1).await?;

    assert_eq!(client.node_texts("user"), ["Begin", "Now", "Later"]);
    assert_eq!(
        client.events("step/start").iter().map(|step| &step["turn"]).collect::<Vec<_>>(),
        [1, 1, 2]
    );
    client.shutdown().await
}

#[tokio::test]
async fn an_injected_message_waits_for_the_next_turn_even_across_a_restart() -> Result<()> {
    let scene = Scene::new([says("Seen.")]).await?;
    let client = scene.start().await?;
    let session = client.session.clone();
    client.call("dsh/agent/send", json!({"content": "By the way", "mode": "inject"})).await?;
    client.stop().await?;
    assert_eq!(scene.model.requests().len(), 0);

    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session(&session).await?;
    client.run("Go").await?;

    assert_eq!(client.node_texts("user"), ["By the way", "Go"]);
    client.shutdown().await
}

#[tokio::test]
async fn cancelling_keeps_the_streamed_text_and_discards_the_queue() -> Result<()> {
    let half = says("Half a thought").and_calls("read", json!({"file_path": "a"})).held("never");
    let scene = Scene::new([half, says("Fresh.")]).await?;
    let client = scene.start().await?;
    client.send("Begin").await?;
    client.until("the call", || client.node_texts("tool").pop()).await?;

    let long = "long ".repeat(1000);
    let (queued, _, given_back) =
        tokio::try_join!(client.try_run("Queued"), client.send(&long), client.cancel())?;
    let texts = json!([{"type": "text", "text": "Queued"}, {"type": "text", "text": long}]);
    assert_eq!(given_back["content"], texts);
    assert_eq!(queued["reason"], json!({"kind": "aborted", "reason": "user"}));
    client.run("Again").await?;

    assert_eq!(client.events("turn/end")[0]["reason"]["kind"], "aborted");
    assert_eq!(scene.model.request(1).texts("assistant"), ["Half a thought"]);
    assert!(!scene.model.request(1).contains("Queued"));
    assert_eq!(client.node_texts("tool").len(), 0);
    client.shutdown().await
}

#[tokio::test]
async fn one_queued_message_can_be_taken_back() -> Result<()> {
    let scene = Scene::new([says("One.").held("first"), says("Two.")]).await?;
    let client = scene.start().await?;
    client.send("Begin").await?;
    let mistake = client.send("Mistake").await?;
    client.send("Meant").await?;

    client.call("dsh/agent/discard", mistake).await?;
    scene.model.release("first");
    client.event("turn/end", 1).await?;

    assert_eq!(client.node_texts("user"), ["Begin", "Meant"]);
    client.shutdown().await
}

#[tokio::test]
async fn a_passing_failure_is_retried_a_bounded_number_of_times() -> Result<()> {
    let busy = || refuses(503, "Try later");
    let scene = Scene::new([busy(), says("There."), busy(), busy(), busy()]).await?;
    let scene = scene.patch("- {id: llm-retry, config: {maxRetries: 2, initialDelayMs: 1}}");
    let client = scene.start().await?;

    assert_eq!(client.run("First").await?, "There.");
    let failed = client.try_run("Second").await?;

    assert_eq!(scene.model.request(0).0, scene.model.request(1).0);
    assert_eq!(failed["reason"]["error"]["code"], "SERVER");
    assert_eq!(client.events("llm/retry").len(), 3);
    assert_has(client.node_texts("notice").pop().unwrap(), "Try later");
    client.shutdown().await
}

#[tokio::test]
async fn a_wait_before_a_retry_can_be_cancelled() -> Result<()> {
    let scene = Scene::new([Reply { retry_after: Some(100), ..refuses(429, "Slow down") }]).await?;
    let client = scene.start().await?;
    client.send("Go").await?;
    assert_eq!(client.event("llm/retry", 0).await?["delayMs"], 100_000);

    client.cancel().await?;

    assert_eq!(client.event("turn/end", 0).await?["reason"]["kind"], "aborted");
    client.shutdown().await
}

#[tokio::test]
async fn a_failed_turn_does_not_strand_the_queue() -> Result<()> {
    let scene = Scene::new([refuses(400, "No"), says("Yes.")]).await?;
    let client = scene.start().await?;

    let (first, second) = tokio::try_join!(client.try_run("One"), client.run("Two"))?;

    assert_eq!((&first["reason"]["kind"], &*second), (&json!("error"), "Yes."));
    client.shutdown().await
}

#[tokio::test]
async fn closing_a_session_aborts_a_queued_run_for_good() -> Result<()> {
    let scene = Scene::new([says("Late").held("never"), says("Fresh.")]).await?;
    let mut client = scene.start().await?;
    client.send("First").await?;
    scene.model.received(1).await;
    let close = async {
        client.event("agent/inbox/spliced", 2).await?;
        client.call("dsh/session/close", json!({})).await
    };

    let (queued, _) = tokio::try_join!(client.try_run("Second"), close)?;

    assert_eq!(queued["reason"]["kind"], "aborted");
    client.open_session(&client.session.clone()).await?;
    assert_eq!(client.run("Third").await?, "Fresh.");
    assert!(!scene.model.last_request().contains("Second"));
    client.shutdown().await
}

#[tokio::test]
async fn a_prompt_that_a_crash_left_queued_waits_for_the_user() -> Result<()> {
    let scene = Scene::new([says("One").held("never"), says("Fresh.")]).await?;
    let client = scene.start().await?;
    client.send("Begin").await?;
    client.event("assistant/chunk", 0).await?;
    client.send("Stale").await?;
    let session = client.session.clone();
    client.kill().await?;

    let mut client = scene.start().await?;
    client.open_session(&session).await?;
    assert_eq!(client.run("New").await?, "Fresh.");

    assert!(!scene.model.last_request().contains("Stale"));
    assert_eq!(client.cancel().await?["content"][0]["text"], "Stale");
    client.shutdown().await
}

#[tokio::test]
async fn a_commands_output_shows_as_a_terminal_would_leave_it() -> Result<()> {
    let command = bash(r"printf '\033[31mred\033[0m\r\n10%%\r100%%\n'");
    let scene = Scene::new([command, says("Done.")]).await?;
    let client = scene.start().await?;

    client.run("Go").await?;

    assert_eq!(client.node_texts("tool")[0].trim_end(), "red\n100%");
    client.shutdown().await
}
