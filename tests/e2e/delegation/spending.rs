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
