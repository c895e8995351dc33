use super::*;

const TWO_ROUNDS: &str = "- {id: goals, config: {maxRounds: 2}}";

fn ends(status: &str) -> Reply {
    calls("update_goal", json!({"status": status, "note": "Seen in the log."}))
}

async fn shown(rig: &Rig) -> Result<String> {
    Ok(rig.client.command("/goal").await?["text"].to_string())
}

#[tokio::test]
async fn a_one_shot_run_lasts_until_the_goal_is_met_or_its_rounds_are_spent() -> Result<()> {
    let script = [ends("blocked"), says("Half."), ends("complete"), says("Green.")];
    let scene = Scene::new(script).await?.patch(TWO_ROUNDS);
    let arguments = ["--profile", "headless", "/goal Make the tests pass"];

    let met = scene.dsh(&arguments).await?;
    assert_eq!((met.code, met.stdout.trim()), (Some(0), "Green."), "{met:?}");
    assert_has(scene.model.request(1).last_tool_result(), "from round 2 on");
    assert!(
        ["Make the tests pass", "Round 2 of 2"]
            .iter()
            .all(|it| scene.model.request(2).contains(it))
    );

    scene.model.script([says("Red."), says("Still red.")]);
    let unmet = scene.dsh(&arguments).await?;
    assert_eq!((unmet.code, scene.model.requests().len()), (Some(1), 6));
    assert_has(unmet.stderr, "the goal is not met");
    Ok(())
}

#[tokio::test]
async fn a_goal_outlasts_restart_and_compaction_and_follows_a_rewind() -> Result<()> {
    let rig = Rig::start(scene().await?.patch(TWO_ROUNDS)).await?;
    rig.scene.model.script([says("One."), says("Two.")]);
    rig.client.command("/goal Make it fast").await?;
    rig.client.event("turn/end", 2).await?;
    rig.compact().await?;
    let rig = rig.restart().await?;
    assert_has(shown(&rig).await?, "**Goal paused** (round 2 of 2): Make it fast");

    rig.client.command("/goal edit Make it faster").await?;
    rig.scene.model.script([ends("complete"), says("Done.")]);
    rig.client.command("/goal resume").await?;
    rig.client.event("turn/end", 0).await?;
    assert_has(rig.heard(), "Make it faster");
    let done = "**Goal complete** (round 3 of 4): Make it faster\n\nSeen in the log.";
    assert_eq!(rig.client.node_texts("goal"), [done]);

    rig.client.command("/rewind").await?;
    assert_has(shown(&rig).await?, "**Goal paused** (round 2 of 4)");
    assert_has(rig.hears("Hello").await?, "on hold");
    rig.client.command("/goal clear").await?;
    assert_eq!(rig.client.try_command("/goal resume").await?["ok"], false);
    rig.finish().await
}

#[tokio::test]
async fn the_user_goes_first_and_stopping_a_round_pauses_the_goal() -> Result<()> {
    let script = [says("One.").held("one"), says("Answer."), says("Two.").held("two")];
    let rig = Rig::start(Scene::new(script).await?).await?;
    rig.client.command("/goal Make it fast").await?;
    rig.scene.model.received(1).await;

    rig.client.send("A question").await?;
    rig.scene.model.release("one");
    rig.scene.model.received(3).await;
    rig.client.cancel().await?;
    rig.client.event("turn/end", 2).await?;

    let last_words = |index| rig.scene.model.request(index).texts("user").pop().unwrap_or_default();
    assert_eq!(last_words(1), "A question");
    assert_has(last_words(2), "Round 2 of 32");
    assert_has(rig.hears("Hello").await?, "on hold");
    assert_has(shown(&rig).await?, "**Goal paused** (round 2 of 32)");
    rig.finish().await
}

#[tokio::test]
async fn a_goal_of_the_models_needs_approval() -> Result<()> {
    let rig = Rig::start(scene().await?).await?;
    let goal = json!({"objective": "Make it fast"});
    rig.ask("create_goal", goal.clone(), "rejected").await?;
    assert!(rig.client.events("goal/change").is_empty());

    rig.scene.model.script([
        calls("create_goal", goal),
        says("Set."),
        ends("complete"),
        says("Met."),
    ]);
    rig.client.send("Keep at it").await?;
    let id = rig.client.event("approval/asked", 1).await?["approvalId"].take();
    let answer = json!({"approvalId": id, "outcome": "allowed-once"});
    rig.client.call("dsh/approval/answer", answer).await?;
    rig.client.event("turn/end", 2).await?;

    assert_has(shown(&rig).await?, "**Goal complete** (round 1 of 32)");
    rig.finish().await
}
