use super::*;

fn in_background() -> Reply {
    calls("subagent", json!({"description": "Dig", "prompt": "Dig in", "run_in_background": true}))
}

/// Each child answers once `child` is released.
async fn scene_with(script: impl IntoIterator<Item = Reply>) -> Result<Scene> {
    let scene = Scene::new(script).await?;
    scene.model.respond_with(|request| is_child(request).then(|| says("FOUND").held("child")));
    Ok(scene)
}

/// A parent whose turn has ended while its child works.
async fn waiting() -> Result<(Scene, Client)> {
    let scene = scene_with([]).await?;
    let client = scene.start().await?;
    turn(&scene, &client, [in_background()]).await?;
    assert_has(&client.node_texts("tool")[0], "Started job subagent-1");
    scene.model.received(3).await;
    client.event("subagent/started", 0).await?;
    Ok((scene, client))
}

fn statuses(client: &Client) -> Vec<Value> {
    client.notifications("dsh/agent/status").into_iter().map(|mut it| it["status"].take()).collect()
}

async fn idle(client: &Client) -> Result<()> {
    client
        .until("the agent to rest", || statuses(client).pop().filter(|it| it == "idle"))
        .await
        .map(drop)
}

#[tokio::test]
async fn the_parent_runs_until_the_report_has_woken_it() -> Result<()> {
    let (scene, client) = waiting().await?;
    assert_eq!(client.node_texts("subagent"), ["**Subagent** “Dig” is working."]);
    assert_has(client.try_command("/rewind").await?["text"].to_string(), "the agent is working");

    scene.model.script([says("Thanks.")]);
    scene.model.release("child");

    idle(&client).await?;
    assert_eq!(statuses(&client), ["running", "idle"]);
    let told = scene.model.last_request().texts("user");
    assert_eq!(told.last().context("no message")?, "The report of subagent-1 (`Dig`):\nFOUND");
    assert_lacks(told.join("\n"), "`job_output` has");
    client.shutdown().await
}

#[tokio::test]
async fn the_job_tools_wait_for_a_child_and_stop_one() -> Result<()> {
    let (scene, client) = waiting().await?;
    let killed =
        turn(&scene, &client, [calls("job_kill", json!({"job_id": "subagent-1"}))]).await?;
    assert_eq!(killed, "subagent-1: killed");
    assert_has(&client.node_texts("subagent")[0], "was stopped");
    idle(&client).await?;

    let wait = calls("job_output", json!({"job_id": "subagent-2", "wait": true}));
    let release = async {
        client.event("tool/call", 3).await.ok();
        scene.model.release("child");
    };
    let waited = tokio::join!(turn(&scene, &client, [in_background(), wait]), release).0?;

    assert_has(waited, "completed, it finished");
    assert_eq!(scene.model.last_request().0.to_string().matches("FOUND").count(), 1);
    client.shutdown().await
}

#[tokio::test]
async fn cancelling_narrowing_or_the_command_stops_a_child_and_wakes_nobody() -> Result<()> {
    for line in ["", "/permission read-only", "/subagents stop"] {
        let (scene, client) = waiting().await?;

        match line {
            "" => client.cancel().await?,
            line => client.command(line).await?,
        };

        idle(&client).await?;
        assert_eq!(scene.model.requests().len(), 3);
        turn(&scene, &client, []).await?;
        assert!(scene.model.last_request().contains("The subagent was stopped"));
        client.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn after_a_crash_the_user_and_the_model_learn_that_the_child_is_gone() -> Result<()> {
    let (scene, client) = waiting().await?;
    let session = client.session.clone();
    client.kill().await?;

    let client = reopen(&scene, &session).await?;
    turn(&scene, &client, []).await?;

    assert_has(&client.node_texts("subagent")[0], "was cut off");
    assert!(scene.model.last_request().contains("`Dig` was cut off and will not report"));
    client.shutdown().await
}

#[tokio::test]
async fn a_one_shot_run_ends_only_after_its_children() -> Result<()> {
    let scene = scene_with([in_background(), says("Waiting."), says("All in.")]).await?;
    let mut run = scene.command().args(["--profile", "headless", "--json", "Go on"]).spawn()?;
    let stdout = tokio::io::BufReader::new(run.stdout.take().context("no stdout")?);
    let (mut lines, mut printed) = (tokio::io::AsyncBufReadExt::lines(stdout), String::new());

    while let Some(line) = lines.next_line().await? {
        if line.contains("\"turn/end\"") {
            scene.model.release("child");
        }
        printed += &line;
    }

    assert_eq!(Outcome::of(run).await?.code, Some(0));
    assert_has(printed, "All in.");
    Ok(())
}
