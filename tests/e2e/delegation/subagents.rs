use super::*;

fn subagent(prompt: &str) -> Reply {
    calls("subagent", task(prompt))
}

fn fork(prompt: &str) -> Reply {
    calls("subagent", json!({"description": "Carry on", "prompt": prompt, "fork": true}))
}

#[tokio::test]
async fn a_fresh_child_knows_only_its_task_and_returns_only_its_report() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.txt", "needle\n");
    let client = scene.start().await?;
    client.command("/model deepseek-v4-pro").await?;
    let read = calls("read", json!({"file_path": "a.txt"}));

    let result = turn(&scene, &client, [subagent("Find it"), read, says("In a.txt.")]).await?;

    assert_eq!(result, "In a.txt.");
    let (child, parent) = (scene.model.request(2), scene.model.request(3));
    assert!(child.contains("Find it") && child.contains("needle"));
    assert!(child.texts("user").iter().all(|text| text != "Go on"));
    assert_eq!(child.0["model"], "deepseek-v4-pro");
    assert!(!child.tool_names().contains(&"ask_user_question") && !parent.contains("needle"));
    assert_eq!(client.event("subagent/acted", 0).await?["action"], "read a.txt");
    let mut client = restart(&scene, client).await?;
    assert_eq!(
        client.node_texts("subagent"),
        ["**Subagent** “Help out” finished. It made 1 tool call."]
    );
    let line = client.command("/subagents").await?["choices"][0]["line"].take();
    let opened = client.command(line.as_str().context("no choice")?).await?;
    client.open_session(opened["actions"][0]["sessionId"].as_str().context("no session")?).await?;
    assert_eq!(client.node_texts("assistant"), ["In a.txt."]);
    client.shutdown().await
}

#[tokio::test]
async fn a_fork_extends_its_parents_request_also_after_a_compaction_and_a_restart() -> Result<()> {
    let scene = Scene::new([]).await?;
    let client = scene.start().await?;
    compact(&scene, &client).await?;
    let client = restart(&scene, client).await?;

    assert_eq!(turn(&scene, &client, [fork("Sum up"), says("Summed.")]).await?, "Summed.");

    let (parent, child) = (scene.model.request(2), scene.model.request(3));
    assert!(child.contains("SUMMARY") && !child.contains("Many words") && child.contains("Sum up"));
    assert!(child.messages().starts_with(parent.messages()));
    assert_eq!(child.0["tools"], parent.0["tools"]);
    client.shutdown().await?;
    assert_eq!(scene.dsh(&["sessions", "verify"]).await?.stdout.matches("ok:").count(), 2);
    Ok(())
}

#[tokio::test]
async fn a_childs_edits_are_reviewed_and_rewound_in_its_parent() -> Result<()> {
    let scene = Scene::new([]).await?.file("old.txt", "cat\n");
    let client = scene.start().await?;
    let grandchild = [subagent("Deeper"), bash("echo dog > old.txt"), says("Ran it.")];
    let child = [subagent("Change"), write("new.txt", "new\n")].into_iter().chain(grandchild);
    turn(&scene, &client, child.chain([says("Changed.")])).await?;
    assert_eq!((scene.disk("old.txt")?, scene.disk("new.txt")?), ("dog\n".into(), "new\n".into()));
    let client = restart(&scene, client).await?;

    let pending = client.call("dsh/review/list", json!({})).await?;
    client.command("/rewind").await?;

    assert_eq!(pending["files"].as_array().map(Vec::len), Some(2), "{pending}");
    assert_eq!((scene.disk("old.txt")?, scene.path("new.txt").exists()), ("cat\n".into(), false));
    client.shutdown().await
}

#[tokio::test]
async fn a_child_has_its_parents_mode_and_preset_and_cannot_ask() -> Result<()> {
    let scene = Scene::new([]).await?;
    let mut client = scene.start().await?;
    let outside = scene.root.join("outside.txt").display().to_string();
    let child_read =
        || scene.model.requests().into_iter().rfind(is_child).unwrap().last_tool_result();
    let question = json!({"questions": [{"id": "a", "question": "Which?"}]});

    turn(&scene, &client, [subagent("Try"), write(&outside, "x"), says("No.")]).await?;
    assert_has(child_read(), "nobody is there");
    turn(&scene, &client, [fork("Ask"), calls("ask_user_question", question), says("No.")]).await?;
    assert_has(child_read(), "Error");
    client.command("/permission read-only").await?;
    turn(&scene, &client, [subagent("Try"), write("a.txt", "x"), says("No.")]).await?;
    assert_has(child_read(), "nobody is there");
    assert!(
        client.events("approval/asked").is_empty() && client.events("question/asked").is_empty()
    );
    assert!(!scene.path(&outside).exists());
    client.command("/permission danger-full-access").await?;
    turn(&scene, &client, [subagent("Try"), write(&outside, "x"), says("Yes.")]).await?;
    assert_eq!(scene.disk(&outside)?, "x");
    client.enter("dsh/session/new", json!({"preset": "ask"})).await?;
    turn(&scene, &client, [subagent("Try"), bash("touch a.txt"), write("a.txt", "x"), says("No.")])
        .await?;
    assert_has(child_read(), "there is no tool `write`");
    assert!(!scene.path("a.txt").exists());
    client.shutdown().await
}

#[tokio::test]
async fn children_run_side_by_side_within_the_limits() -> Result<()> {
    let limits = json!({"subagents": {"maxDepth": 1, "maxConcurrent": 2}});
    let scene = with_settings(Scene::new([]).await?, limits);
    let client = scene.start().await?;
    turn(&scene, &client, [subagent("Outer"), subagent("Inner"), says("Alone.")]).await?;
    assert_has(scene.model.request(2).last_tool_result(), "nest at most 1 deep");
    assert_has(turn(&scene, &client, [subagent(" ")]).await?, "`prompt` is empty");

    scene.model.respond_with(|request| is_child(request).then(|| says("Mine.").held("both")));
    let three = subagent("A").and_calls("subagent", task("B")).and_calls("subagent", task("C"));
    let release = async {
        scene.model.received(9).await;
        scene.model.release("both");
    };
    tokio::join!(turn(&scene, &client, [three]), release).0?;

    let results = scene.model.last_request().tool_results().join("\n");
    assert_eq!(
        (results.matches("Mine.").count(), results.matches("at most 2 sub").count()),
        (2, 1)
    );
    client.shutdown().await
}

#[tokio::test]
async fn a_failed_child_is_an_error_that_keeps_its_words() -> Result<()> {
    let scene = Scene::new([]).await?;
    let client = scene.start().await?;
    let halfway = says("Halfway.").and_calls("glob", json!({"pattern": "*"}));

    let result = turn(&scene, &client, [subagent("Try"), halfway, refuses(400, "no more")]).await?;

    for part in ["The subagent failed", "no more", "Halfway."] {
        assert_has(&result, part);
    }
    assert_has(&client.node_texts("subagent")[0], "no more");
    client.shutdown().await
}

#[tokio::test]
async fn cancelling_the_parent_stops_children_at_every_depth() -> Result<()> {
    let scene = Scene::new([subagent("A"), subagent("B"), says("Late").held("never")]).await?;
    let client = scene.start().await?;
    client.send("Go on").await?;
    scene.model.received(3).await;

    client.cancel().await?;

    assert_eq!(client.event("turn/end", 0).await?["reason"]["kind"], "aborted");
    assert_has(&client.node_texts("subagent")[0], "was stopped");
    assert_eq!(scene.model.requests().len(), 3);
    client.shutdown().await
}

#[tokio::test]
async fn children_are_not_listed_and_go_with_their_parent() -> Result<()> {
    let scene = Scene::new([]).await?;
    let mut client = scene.start().await?;
    turn(&scene, &client, [fork("A"), subagent("B"), says("b"), says("a")]).await?;
    let (parent, stored) = (client.session.clone(), || scene.dsh(&["sessions", "verify"]));
    let listed = client.request("dsh/session/list", json!({})).await?;
    assert_eq!(listed["sessions"].as_array().map(Vec::len), Some(1), "{listed}");
    let copy = json!({"sessionId": parent, "childSessionId": format!("{parent}-copy")});
    client.enter("dsh/session/fork", copy).await?;
    assert_eq!(stored().await?.stdout.lines().count(), 4);

    client.request("dsh/session/delete", json!({"sessionId": parent})).await?;

    let left = stored().await?.stdout;
    assert_eq!((left.lines().count(), left.contains("-copy")), (1, true), "{left}");
    client.shutdown().await
}

#[tokio::test]
async fn a_child_runs_tool_hooks_and_its_parent_the_subagent_hooks() -> Result<()> {
    let scene = Scene::new([]).await?;
    let points =
        ["SessionStart", "UserPromptSubmit", "PreToolUse", "SubagentStart", "SubagentStop", "Stop"];
    let context = json!({"hookSpecificOutput": {"additionalContext": "Mind the gap"}});
    let hook = |point: &str| {
        let answer = if point == "SubagentStart" { context.to_string() } else { String::new() };
        json!([{"hooks": [{"command": format!("cat >> hooks.log; echo '{answer}'")}]}])
    };
    let hooks: Value = points.into_iter().map(|point| (point, hook(point))).collect();
    scene.write(scene.home.join("hooks.json"), json!({"hooks": hooks}).to_string());
    let client = scene.start().await?;

    turn(&scene, &client, [subagent("A"), calls("glob", json!({"pattern": "*"})), says("a")])
        .await?;

    let log = scene.disk("hooks.log")?;
    let ran: Vec<Value> = log.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let names: Vec<_> = ran.iter().filter_map(|input| input["hook_event_name"].as_str()).collect();
    assert_eq!(names, [&points[..4], &["PreToolUse"], &points[4..]].concat());
    assert_eq!(
        (&ran[5]["agent_type"], &ran[5]["last_assistant_message"]),
        (&json!("spawn"), &json!("a"))
    );
    assert!(scene.model.request(1).contains("Mind the gap"));
    client.shutdown().await
}

#[tokio::test]
async fn plan_mode_holds_for_a_child() -> Result<()> {
    let scene = Scene::new([]).await?;
    let client = scene.start().await?;
    client.command("/permission danger-full-access").await?;
    client.command("/plan").await?;
    let tries = [subagent("Try"), bash("touch a.txt"), write("b.txt", "x"), says("No.")];

    assert_eq!(turn(&scene, &client, tries).await?, "No.");

    assert!(!scene.path("a.txt").exists() && !scene.path("b.txt").exists());
    client.shutdown().await
}
