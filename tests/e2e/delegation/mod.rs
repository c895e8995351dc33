//! Presets and subagents.

mod background;
mod outside;
mod presets;
mod spending;
mod subagents;

use crate::support::*;

fn task(prompt: &str) -> Value {
    json!({"description": "Help out", "prompt": prompt})
}

fn is_child(request: &ModelRequest) -> bool {
    request.contains("You are a subagent")
}

fn with_settings(scene: Scene, settings: Value) -> Scene {
    let path = scene.home.join("settings.yaml");
    scene.file(path, settings.to_string())
}

/// Runs a turn with these replies and a last one, and returns the last result that the model read.
async fn turn(
    scene: &Scene,
    client: &Client,
    replies: impl IntoIterator<Item = Reply>,
) -> Result<String> {
    scene.model.script(replies.into_iter().chain([says("Done.")]));
    client.run("Go on").await?;
    Ok(scene.model.last_request().tool_results().pop().unwrap_or_default())
}

async fn restart(scene: &Scene, client: Client) -> Result<Client> {
    let session = client.session.clone();
    client.stop().await?;
    reopen(scene, &session).await
}

async fn reopen(scene: &Scene, session: &str) -> Result<Client> {
    let mut client = scene.connect(json!({"version": 1, "approvals": true})).await?;
    client.open_session(session).await?;
    Ok(client)
}

/// Leaves the model a history that holds only `SUMMARY`.
async fn compact(scene: &Scene, client: &Client) -> Result<()> {
    scene.model.script([says(&"Many words. ".repeat(300)), says("SUMMARY")]);
    client.run("Talk at length").await?;
    client.command("/compact").await?;
    assert_eq!(scene.model.unused_replies(), 0);
    Ok(())
}
