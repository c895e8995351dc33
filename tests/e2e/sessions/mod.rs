mod cli;
mod commands;
mod compaction;
mod copies;
mod endurance;
mod format;
mod listing;
mod storage;
mod telemetry;
mod titles;

use std::path::PathBuf;

use crate::support::*;

fn log_path(scene: &Scene, id: &str) -> PathBuf {
    scene.home.join(format!("sessions/{id}.jsonl"))
}

/// A server with no session yet.
async fn connect(scene: &Scene) -> Result<Client> {
    scene.connect(json!({"version": 1, "approvals": true})).await
}

async fn reopen(scene: &Scene, id: &str) -> Result<Client> {
    let mut client = connect(scene).await?;
    client.open_session(id).await?;
    Ok(client)
}

/// Stores a session in which each prompt got its reply, and returns its id.
async fn converse(scene: &Scene, exchanges: &[(&str, &str)]) -> Result<String> {
    let client = scene.start().await?;
    for (prompt, reply) in exchanges {
        scene.model.script([says(reply)]);
        client.run(prompt).await?;
    }
    let id = client.session.clone();
    client.shutdown().await?;
    Ok(id)
}

/// A scene whose sessions keep their first prompt as their title, so that logs are predictable.
async fn quiet_scene() -> Result<Scene> {
    Ok(Scene::new([]).await?.patch("- {id: session-title-model, disabled: true}"))
}

/// The output of a `dsh sessions` command that must succeed.
async fn sessions(scene: &Scene, arguments: &[&str]) -> Result<String> {
    let outcome = scene.dsh(&[&["sessions"], arguments].concat()).await?;
    anyhow::ensure!(outcome.code == Some(0), "{arguments:?}: {outcome:?}");
    Ok(outcome.stdout)
}

/// The code and the sentence with which a request about a session is refused.
async fn refusal(client: &Client, method: &str, id: &str) -> Result<String> {
    Ok(format!("{:?}", client.refusal(method, json!({"sessionId": id})).await?))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
