use super::peer;
use crate::support::*;

async fn drive(scene: &Scene, plan: Value) -> Result<Value> {
    let arguments =
        [&*peer(scene, "acp-client.mjs").await?, env!("CARGO_BIN_EXE_dsh"), &plan.to_string()];
    let outcome = Outcome::of(scene.program("node").args(arguments).spawn()?).await?;
    // The SDK reports on stderr what does not fit its schema.
    assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));
    Ok(serde_json::from_str(&outcome.stdout)?)
}

fn prompt(text: &str) -> Value {
    json!(["prompt", {"prompt": [{"type": "text", "text": text}]}])
}

fn updates<'a>(seen: &'a Value, kind: &str) -> Vec<&'a Value> {
    let all = seen["updates"].as_array().into_iter().flatten();
    all.filter(|update| update["sessionUpdate"].as_str().is_some_and(|name| name.starts_with(kind)))
        .collect()
}

fn text(seen: &Value, kind: &str) -> String {
    updates(seen, kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
}

#[tokio::test]
async fn a_turn_streams_edits_an_unsaved_file_and_loads_again() -> Result<()> {
    let read = Reply {
        reasoning: vec!["Hm".into(), "m.".into()],
        ..calls("read", json!({"file_path": "a.txt"}))
    };
    let edit =
        calls("edit", json!({"file_path": "a.txt", "old_string": "cat", "new_string": "dog"}));
    let scene = Scene::new([
        read,
        edit,
        Reply { text: vec!["Swap".into(), "ped.".into()], ..Reply::default() },
    ])
    .await?;
    scene.write("a.txt", "cat\n");
    let path = scene.path("a.txt").display().to_string();

    let seen = drive(
        &scene,
        json!({"buffers": {&path: "mine\ncat\n"}, "steps": [["new"], prompt("Swap it")]}),
    )
    .await?;

    assert_eq!(seen["answers"][1]["stopReason"], "end_turn");
    assert_eq!(
        (text(&seen, "agent_thought"), text(&seen, "agent_message")),
        ("Hmm.".into(), "Swapped.".into())
    );
    assert_has(scene.model.request(1).last_tool_result(), "mine");
    assert_eq!(
        (&seen["buffers"][&path], scene.disk("a.txt")?),
        (&json!("mine\ndog\n"), "cat\n".into())
    );
    let finished = updates(&seen, "tool_call").pop().unwrap();
    assert_eq!(finished["status"], "completed");
    assert_eq!(
        finished["content"][0],
        json!({"type": "diff", "path": path, "oldText": "mine\ncat\n", "newText": "mine\ndog\n"})
    );

    let session = &seen["answers"][0]["sessionId"];
    let again =
        drive(&scene, json!({"steps": [["list"], ["load", {"sessionId": session}]]})).await?;
    assert_eq!(again["answers"][0]["sessions"][0]["sessionId"], *session);
    assert_eq!(
        (text(&again, "user_message"), text(&again, "agent_message")),
        ("Swap it".into(), "Swapped.".into())
    );
    assert_eq!(updates(&again, "tool_call").len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_mode_makes_writes_ask_and_the_editor_answers() -> Result<()> {
    for (choice, is_written) in [("reject_once", false), ("allow_once", true)] {
        let scene = Scene::new([
            calls("write", json!({"file_path": "a.txt", "content": "new\n"})),
            says("Done."),
        ])
        .await?;
        let steps = json!([["new"], ["set_mode", {"modeId": "read-only"}], prompt("Write it")]);

        let seen = drive(&scene, json!({"choice": choice, "steps": steps})).await?;

        assert_eq!(scene.path("a.txt").exists(), is_written);
        let asked = &seen["permissions"][0]["toolCall"];
        assert_eq!(asked["toolCallId"], updates(&seen, "tool_call")[0]["toolCallId"]);
        assert!(
            asked["content"].as_array().unwrap().iter().any(|part| part["newText"] == "new\n"),
            "{asked}"
        );
        assert_eq!(updates(&seen, "current_mode")[0]["currentModeId"], "read-only");
    }
    Ok(())
}

#[tokio::test]
async fn commands_options_cancelling_and_errors_reach_the_editor() -> Result<()> {
    let scene =
        Scene::new([says("Cancel me").held("never"), refuses(400, "No such model")]).await?;
    let choose =
        json!(["set_config_option", {"configId": "model", "value": "deepseek/deepseek-v4-pro"}]);

    let seen = drive(
        &scene,
        json!({"steps": [["new"], prompt("/help"), choose, prompt("Talk"), prompt("Again")]}),
    )
    .await?;

    let commands = &updates(&seen, "available_commands")[0]["availableCommands"];
    assert!(commands.as_array().unwrap().iter().any(|command| command["name"] == "compact"));
    assert_has(text(&seen, "agent_message"), "List the commands");
    assert_eq!(scene.model.request(0).0["model"], "deepseek-v4-pro");
    assert_eq!(seen["answers"][3]["stopReason"], "cancelled");
    assert_has(seen["answers"][4]["error"].as_str().unwrap(), "No such model");
    Ok(())
}

#[tokio::test]
async fn the_editors_mcp_servers_join_the_session() -> Result<()> {
    let scene =
        Scene::new([calls("mcp__lent__add", json!({"a": 20, "b": 22})), says("Done.")]).await?;
    let scene = scene.patch("- {id: mcp, config: {startWaitMs: 60000}}");
    let server = json!({"name": "lent", "command": "node", "args": [peer(&scene, "mcp-server.mjs").await?], "env": []});

    drive(&scene, json!({"steps": [["new", {"mcpServers": [server]}], prompt("Add")]})).await?;

    assert_eq!(scene.model.request(1).last_tool_result(), "42");
    Ok(())
}

#[tokio::test]
async fn the_preset_is_an_option_and_a_prompt_waits_for_its_subagents() -> Result<()> {
    let task = json!({"description": "Dig", "prompt": "Dig in", "run_in_background": true});
    let scene = Scene::new([calls("subagent", task), says("Waiting.")]).await?;
    scene.model.respond_with(|request| match request.contains("You are a subagent") {
        true => Some(Reply { pause_ms: 100, ..says("FOUND") }),
        false => request.contains("FOUND").then(|| says("All in.")),
    });
    let choose = json!(["set_config_option", {"configId": "preset", "value": "ask"}]);

    let seen = drive(&scene, json!({"steps": [["new"], choose, prompt("Go")]})).await?;

    assert_has(seen["answers"][1].to_string(), r#""currentValue":"ask""#);
    assert!(!scene.model.request(0).tool_names().contains(&"write"));
    assert_has(text(&seen, "agent_message"), "All in.");
    Ok(())
}

#[tokio::test]
async fn an_editor_that_has_yet_to_reload_takes_no_edit_back() -> Result<()> {
    let script = [read("a"), edit("a", "one", "ONE"), edit("a", "two", "TWO"), says("Done.")];
    let scene = Scene::new(script).await?.file("a", "one\ntwo\n");
    let path = scene.path("a").display().to_string();

    let plan = json!({"buffers": {&path: "one\ntwo\n"}, "steps": [["new"], prompt("Shout")]});
    let seen = drive(&scene, plan).await?;

    assert_eq!(scene.disk("a")?, "ONE\nTWO\n");
    assert_eq!(seen["buffers"][&path], "one\ntwo\n");
    Ok(())
}
