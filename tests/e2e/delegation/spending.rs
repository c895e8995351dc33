//! A subagent spends its parent's money.

use super::*;

/// The scripted model reports 1,000 tokens in and 10 out, so each reply costs one dollar.
async fn priced_scene(limits: Value) -> Result<Scene> {
    let price = json!({"input": 0, "cacheRead": 0, "output": 100_000});
    let settings = json!({"deepseek": {"defaults": {"price": price}}, "run-limits": limits});
    Ok(with_settings(Scene::new([]).await?, settings))
}

fn look() -> Reply {
    calls("glob", json!({"pattern": "*"}))
}

async fn cost(client: &Client) -> Result<Option<f64>> {
    let opened = client.call("dsh/session/open", json!({})).await?;
    Ok(opened["state"]["meter"]["costUsd"].as_f64().map(f64::round))
}

#[tokio::test]
async fn the_meter_counts_children_at_every_depth_once_and_after_a_restart() -> Result<()> {
    let scene = priced_scene(json!({})).await?;
    let client = scene.start().await?;
    let fork = json!({"description": "Carry on", "prompt": "B", "fork": true});
    let child = [look(), calls("subagent", fork), says("b"), says("a")];

    turn(&scene, &client, [calls("subagent", task("A"))].into_iter().chain(child)).await?;

    assert_eq!((scene.model.requests().len(), cost(&client).await?), (6, Some(6.0)));
    let client = restart(&scene, client).await?;
    assert_eq!(cost(&client).await?, Some(6.0));
    client.shutdown().await
}

#[tokio::test]
async fn a_child_and_its_parent_stop_at_one_cost_limit() -> Result<()> {
    let scene = priced_scene(json!({"maxCostUsd": 2.5})).await?;
    let client = scene.start().await?;
    scene.model.script([calls("subagent", task("A")), look(), look()]);

    let ended = client.try_run("Go").await?;

    assert_has(ended["reason"].to_string(), "limit of $2.5");
    assert_has(&client.node_texts("subagent")[0], "was blocked");
    assert_eq!(scene.model.requests().len(), 3);
    client.shutdown().await
}
