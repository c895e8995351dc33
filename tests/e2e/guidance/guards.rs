use super::*;

fn look() -> Reply {
    calls("glob", json!({"pattern": "*"}))
}

#[tokio::test]
async fn the_same_call_with_the_same_result_draws_reminders() -> Result<()> {
    let rig = Rig::start(scene().await?).await?.aged().await?;
    let changing = calls("bash", json!({"command": "echo a >> log; wc -l log"}));
    rig.scene.model.script([vec![changing; 3], vec![look(); 8], vec![says("Done.")]].concat());

    rig.client.run("Go").await?;

    let reminders =
        |request: &ModelRequest| request.texts("user").concat().matches("in a row").count();
    let counts: Vec<_> =
        rig.scene.model.requests().iter().rev().take(12).rev().map(reminders).collect();
    assert_eq!(counts, [0, 0, 0, 0, 0, 0, 1, 1, 2, 2, 2, 3]);
    rig.finish().await
}

#[tokio::test]
async fn the_step_limit_spans_a_goals_rounds_and_starts_anew_with_a_prompt() -> Result<()> {
    let rig = Rig::start(scene().await?.patch("- {id: run-limits, config: {maxSteps: 3}}")).await?;
    rig.scene.model.script([look(), says("One."), look()]);
    rig.client.command("/goal Never stop").await?;

    let end = rig.client.event("turn/end", 1).await?;

    assert_has(end["reason"]["reason"].to_string(), "limit of 3 steps");
    rig.compact().await?;
    let rig = rig.restart().await?;
    rig.scene.model.script([look(), look(), look()]);
    assert_eq!(rig.client.try_run("Go on").await?["reason"]["kind"], "blocked");
    rig.finish().await
}

#[tokio::test]
async fn limits_on_time_and_cost_stop_a_run_and_say_why() -> Result<()> {
    let price = json!({"input": 1000, "output": 1000, "cacheRead": 1000});
    for (limits, price, reason) in [
        (json!({"maxMinutes": 1e-9}), json!(null), "minutes (`maxMinutes`)"),
        (json!({"maxCostUsd": 0.01}), price, "limit of $0.01"),
        (json!({"maxCostUsd": 100}), json!(null), "price or usage is unknown"),
    ] {
        let scene = scene().await?;
        let route = json!({
            "dialect": "deepseek", "baseUrl": scene.model.url, "credential": "DEEPSEEK_API_KEY",
            "model": "any", "defaults": {"price": price},
        });
        let patch =
            json!([{"id": "run-limits", "config": limits}, {"id": "deepseek", "config": route}]);
        let rig = Rig::start(scene.patch(&patch.to_string())).await?.aged().await?;
        rig.scene.model.script([look()]);

        assert_has(rig.client.try_run("Go").await?["reason"]["reason"].to_string(), reason);
        rig.finish().await?;
    }
    Ok(())
}
