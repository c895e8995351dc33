use crate::support::*;

#[tokio::test]
async fn a_reopened_session_shows_what_the_live_one_did() -> Result<()> {
    let first = Reply { reasoning: vec!["Hm".into(), "m.".into()], ..says("Looking.") };
    let scene = Scene::new([first.and_calls("read", json!({"file_path": "a.txt"})), says("Done.")])
        .await?
        .file("a.txt", "x\n");
    let client = scene.start().await?;
    client.run("Go").await?;
    client.command("/help").await?;
    let (session, live) = (client.session.clone(), client.nodes());
    client.shutdown().await?;

    let mut client = scene.connect(json!({"version": 1})).await?;
    let opened = client.open_session(&session).await?;

    assert_eq!(opened["nodes"], json!(live));
    let kinds =
        live.iter().filter_map(|node| node["kind"].as_str()).filter(|kind| *kind != "context");
    assert_eq!(
        kinds.collect::<Vec<_>>(),
        ["user", "reasoning", "assistant", "tool", "assistant", "command"]
    );
    client.shutdown().await
}

#[tokio::test]
async fn events_after_a_seq_follow_with_no_gap_or_repeat() -> Result<()> {
    let scene = Scene::new([says("One."), says("Two.")]).await?;
    let client = scene.start().await?;
    client.run("Go").await?;
    let session = client.session.clone();
    client.stop().await?;

    let mut client = scene.connect(json!({"version": 1})).await?;
    client.enter("dsh/session/open", json!({"sessionId": session, "afterSeq": 3})).await?;
    client.run("On").await?;

    assert!(client.all_events().iter().zip(4..).all(|(event, seq)| event["seq"] == seq));
    assert_eq!(client.node_texts("assistant"), ["One.", "Two."]);
    let statuses = client.notifications("dsh/agent/status");
    assert_eq!(
        statuses.iter().map(|each| &each["status"]).collect::<Vec<_>>(),
        ["running", "idle"]
    );
    client.shutdown().await
}

#[tokio::test]
async fn older_nodes_and_events_come_in_pages() -> Result<()> {
    let scene = Scene::new((0..60).map(|number| says(&format!("Reply {number}")))).await?;
    let client = scene.start().await?;
    for _ in 0..60 {
        client.run("Next").await?;
    }

    let opened = client.call("dsh/session/open", json!({})).await?;
    let older =
        client.call("dsh/session/nodes", json!({"before": opened["nodes"][0]["id"]})).await?;
    let events = client.call("dsh/session/events", json!({"afterSeq": 9, "limit": 5})).await?;

    assert_eq!((&opened["hasMore"], &older["hasMore"]), (&json!(true), &json!(false)));
    let pages = [&older, &opened].map(|page| page["nodes"].as_array().unwrap().clone());
    assert_eq!(pages.concat(), client.nodes());
    assert_eq!(
        (&events["events"][0]["seq"], &events["events"][4]["seq"], &events["hasMore"]),
        (&json!(10), &json!(14), &json!(true))
    );
    client.shutdown().await
}

#[tokio::test]
async fn a_running_session_forks_between_turns_only() -> Result<()> {
    let scene = Scene::new([says("One."), says("Two.").held("second"), says("Other.")]).await?;
    let mut client = scene.start().await?;
    let parent = client.session.clone();
    client.run("First").await?;
    client.send("Second").await?;
    client.send("Queued").await?;
    scene.model.received(2).await;
    client.until("the second reply", || client.node_texts("assistant").into_iter().nth(1)).await?;
    let inside = client.all_events().pop().unwrap()["seq"].take();

    for (boundary, code) in [(inside, "OPEN_TURN"), (json!(9999), "INVALID_BOUNDARY")] {
        let refusal = client
            .refusal("dsh/session/fork", json!({"sessionId": parent, "boundary": boundary}))
            .await?;
        assert_eq!(refusal.name(), Some(code));
    }
    let taken = client
        .refusal("dsh/session/fork", json!({"sessionId": parent, "childSessionId": parent}))
        .await?;
    assert_eq!(taken.name(), Some("SESSION_ALREADY_EXISTS"));
    let forked = client
        .enter("dsh/session/fork", json!({"sessionId": parent, "childSessionId": "child"}))
        .await?;
    client.run("Instead").await?;

    assert_eq!(
        (&forked["header"]["parentSession"], &forked["sessionId"]),
        (&json!(parent), &json!("child"))
    );
    assert_eq!(client.node_texts("user"), ["First", "Instead"]);
    client.shutdown().await
}

#[tokio::test]
async fn closing_a_session_stops_its_turn_and_frees_it_for_another_server() -> Result<()> {
    let scene = Scene::new([says("Slow").held("never")]).await?;
    let client = scene.start().await?;
    client.send("Go").await?;
    scene.model.received(1).await;

    client.call("dsh/session/close", json!({})).await?;

    let mut other = scene.connect(json!({"version": 1})).await?;
    other.enter("dsh/session/open", json!({"sessionId": client.session, "afterSeq": -1})).await?;
    assert_eq!(
        other.event("turn/end", 0).await?["reason"],
        json!({"kind": "aborted", "reason": "disposed"})
    );
    let refusal = client
        .refusal("dsh/agent/send", json!({"sessionId": client.session, "content": "Hi"}))
        .await?;
    assert_eq!(refusal.name(), Some("SESSION_NOT_FOUND"));
    other.shutdown().await
}

#[tokio::test]
async fn a_long_conversation_opens_at_its_end_and_pages_back_to_its_start() -> Result<()> {
    let many = (0..30).fold(Reply::default(), |reply, _| reply.and_calls("nothing", json!({})));
    let scene = Scene::new(std::iter::repeat_n(many, 40).chain([says("Done.")])).await?;
    let client = scene.start().await?;
    client.run("Go").await?;

    let mut page = client.call("dsh/session/open", json!({})).await?;
    let mut nodes = Vec::new();
    loop {
        nodes.splice(..0, page["nodes"].as_array().unwrap().clone());
        if page["hasMore"] == false {
            break;
        }
        page = client.call("dsh/session/nodes", json!({"before": nodes[0]["id"]})).await?;
    }

    assert!(nodes.len() > 1200 && nodes == client.nodes());
    client.shutdown().await
}

#[tokio::test]
async fn a_new_key_shows_its_model_in_an_open_session() -> Result<()> {
    let scene = Scene::new([]).await?.env("DEEPSEEK_API_KEY", "");
    let client = scene.start().await?;

    let key = json!({"name": "ANTHROPIC_API_KEY", "value": "sk-scripted-0123456789"});
    client.request("dsh/credentials/set", key).await?;

    let state = client.until("the state", || client.notifications("dsh/session/state").pop());
    assert_has(state.await?.to_string(), "claude");
    client.shutdown().await
}
