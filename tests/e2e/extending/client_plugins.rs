use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

fn tool(name: &str) -> Value {
    json!({"name": name, "description": "Echoes.", "parameters": {"properties": {"n": {"type": "integer"}}}})
}

#[tokio::test]
async fn a_client_adds_a_tool_a_command_and_a_section_and_takes_them_back() -> Result<()> {
    let both = calls("echo", json!({"n": 4})).and_calls("echo", json!({"n": "four"}));
    let scene = Scene::new([both, says("Done."), says("Gone.")]).await?;
    let client = scene.start().await?;
    client.serve("dsh/plugin/tool", async |params| {
        Ok(json!({"content": params["arguments"].to_string()}))
    });
    client.serve("dsh/plugin/command", async |params| {
        Ok(json!({"ok": true, "text": params["input"]}))
    });
    let parts = json!({
        "tools": [tool("echo")],
        "commands": [{"name": "say", "description": "Says it"}],
        "promptSections": [{"name": "motto", "text": "Echo often."}],
    });

    let registration = client.request("dsh/plugin/register", parts).await?;
    client.run("Go").await?;
    assert_eq!(client.command("/say it").await?["text"], "it");
    client.request("dsh/plugin/unregister", registration).await?;
    client.run("Again").await?;

    let (with, without) = (scene.model.request(1), scene.model.request(2));
    assert_eq!(with.tool_results()[0], r#"{"n":4}"#);
    assert_has(&with.tool_results()[1], "at `/n`");
    assert!(
        with.contains("Echo often.")
            && !without.contains("Echo often.")
            && !without.tool_names().contains(&"echo")
    );
    assert_eq!(client.try_command("/say it").await?["ok"], false);
    client.shutdown().await
}

#[tokio::test]
async fn a_registration_is_all_or_nothing_and_can_be_for_one_session() -> Result<()> {
    let scene = Scene::new([says("One."), says("Two.")]).await?;
    let mut client = scene.start().await?;

    for (name, message) in [("read", "already registered"), ("no spaces", "letters, digits")] {
        let refusal = client
            .refusal("dsh/plugin/register", json!({"tools": [tool("fine"), tool(name)]}))
            .await?;
        assert_has(refusal.message, message);
    }
    client.call("dsh/plugin/register", json!({"tools": [tool("mine")]})).await?;
    client.run("Here").await?;
    client.new_session().await?;
    client.run("There").await?;

    let offers = |request: usize, name| scene.model.request(request).tool_names().contains(&name);
    assert_eq!([offers(0, "fine"), offers(0, "mine"), offers(1, "mine")], [false, true, false]);
    client.shutdown().await
}

#[tokio::test]
async fn listeners_take_part_in_every_stage() -> Result<()> {
    let work = calls("bash", json!({"command": "touch denied"}))
        .and_calls("bash", json!({"command": "touch skipped"}))
        .and_calls("bash", json!({"command": "touch misspelt"}));
    let scene = Scene::new([refuses(400, "Once"), work, says("Done."), says("More.")])
        .await?
        .with_a_bad_peer();
    let client = scene.start().await?;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    client.serve("dsh/plugin/event", move |mut params| {
        let (event, command) = (params["event"].take(), params["arguments"]["command"].take());
        let answer = match (event.as_str().unwrap(), command.as_str(), params["step"].as_u64()) {
            ("agent/pre-step", _, Some(1)) => json!({"context": "Entered."}),
            ("agent/request", ..) => json!({"config": {"provider": "deepseek", "model": "other"}}),
            ("agent/request-error", ..) => json!({"retry": true}),
            ("tools/pre-execute", Some("touch denied"), _) => json!({"deny": "No."}),
            ("tools/pre-execute", Some("touch misspelt"), _) => json!({"denny": "No."}),
            ("tools/execute", ..) => json!({"result": {"content": "Cached."}}),
            ("tools/post-execute", Some("touch skipped"), _) => json!({"context": "Afterwards."}),
            ("agent/turn-stopping", _, Some(2)) => json!({"context": "Go on."}),
            _ => Value::Null,
        };
        log.lock().push(event);
        async { Ok(answer) }
    });
    let events = [
        "agent/pre-step",
        "agent/request",
        "agent/request-error",
        "llm/stream",
        "tools/pre-execute",
        "tools/execute",
        "tools/post-execute",
        "agent/turn-stopping",
        "agent/turn-ended",
    ];
    client
        .request(
            "dsh/plugin/register",
            json!({"listeners": events.map(|event| json!({"event": event}))}),
        )
        .await?;

    assert_eq!(client.run("Go").await?, "More.");

    let request = scene.model.last_request();
    assert_eq!(request.tool_results()[..2], ["Error: No.", "Cached."]);
    assert_has(request.last_tool_result(), "unknown field `denny`");
    assert!(["Entered.", "Afterwards.", "Go on."].iter().all(|text| request.contains(text)));
    assert_eq!(request.0["model"], "other");
    assert_eq!(std::fs::read_dir(&scene.workspace)?.count(), 0);
    eventually("every event", || {
        events.iter().all(|event| seen.lock().contains(&json!(event))).then_some(())
    })
    .await?;
    client.shutdown().await
}

#[tokio::test]
async fn a_plugins_events_show_as_nodes_even_without_the_plugin() -> Result<()> {
    let scene = Scene::new([]).await?;
    let client = scene.start().await?;
    let session = client.session.clone();
    for state in ["running", "passed"] {
        let event = json!({"type": "plugin/ci", "data": {"state": state}, "node": {"id": "run", "text": format!("CI {state}")}});
        client.call("dsh/session/append", event).await?;
    }
    let forged = client
        .refusal("dsh/session/append", json!({"sessionId": session, "type": "turn/end"}))
        .await?;
    assert_has(forged.message, "must start with `plugin/`");
    client.stop().await?;

    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session(&session).await?;

    assert_eq!(client.node_texts("plugin/ci"), ["CI passed"]);
    assert_eq!(client.nodes()[0]["data"], json!({"state": "passed"}));
    client.shutdown().await
}

#[tokio::test]
async fn a_denial_on_an_event_that_takes_none_still_stops_the_call() -> Result<()> {
    let scene = Scene::new([write("a", "a"), says("Refused.")]).await?;
    let client = scene.start().await?;
    client.serve("dsh/plugin/event", async |params| {
        anyhow::ensure!(params["callId"].is_string() && params["registrationId"].is_string());
        Ok(json!({"deny": "No."}))
    });
    client.call("dsh/plugin/register", json!({"listeners": [{"event": "tools/execute"}]})).await?;

    client.run("Go").await?;

    assert_has(scene.model.last_request().last_tool_result(), "answered with `deny`");
    assert!(!scene.path("a").exists());
    client.shutdown().await
}

#[tokio::test]
async fn a_chunk_that_does_not_parse_fails_the_reply() -> Result<()> {
    let scene = Scene::new([]).await?.with_a_bad_peer();
    let client = scene.start().await?;
    let peer = client.peer.clone();
    client.serve("dsh/plugin/model", move |params| {
        let piece = json!({"streamId": params["streamId"], "chunk": {"type": "text-delta"}});
        let peer = peer.clone();
        async move { Ok(peer.notify("dsh/plugin/chunk", &piece).await.map(|()| Value::Null)?) }
    });
    let provider = json!({"provider": "own", "models": [{"id": "m"}]});
    client.request("dsh/plugin/register", json!({"providers": [provider]})).await?;
    client.command("/model own/m").await?;

    assert_eq!(client.try_run("Go").await?["reason"]["error"]["code"], "PLUGIN_FAILED");
    client.shutdown().await
}
