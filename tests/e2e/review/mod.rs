//! Review and rewind.

mod commands;
mod hunks;
mod interleaving;
mod rewind;
mod stored;

use crate::support::*;

/// Runs a turn in which the model makes these calls, each of which must succeed.
async fn turn(
    scene: &Scene,
    client: &Client,
    prompt: &str,
    calls: impl IntoIterator<Item = Reply>,
) -> Result<()> {
    scene.model.script(calls.into_iter().chain([says("Done.")]));
    client.run(prompt).await?;
    for result in client.events("tool/result") {
        let has_failed =
            !result["error"].is_null() || result["meta"]["exitCode"].as_i64() > Some(0);
        assert!(!has_failed, "a call failed: {result}");
    }
    Ok(())
}

async fn pending(client: &Client) -> Result<Vec<Value>> {
    let listed = client.call("dsh/review/list", json!({})).await?;
    Ok(listed["files"].as_array().context("no files")?.clone())
}

/// Each hunk as `name:line old>new`, with its note if it has one.
async fn hunks(client: &Client) -> Result<Vec<String>> {
    let mut shown = Vec::new();
    for file in pending(client).await? {
        let name = file["uri"].as_str().and_then(|uri| uri.rsplit('/').next()).context("no uri")?;
        for hunk in file["hunks"].as_array().context("no hunks")? {
            let [old, new, note] = ["oldText", "newText", "note"]
                .map(|field| hunk[field].as_str().unwrap_or_default());
            shown.push(format!("{name}:{} {old}>{new}{note}", hunk["range"]["start"]["line"]));
        }
    }
    Ok(shown)
}

async fn ids(client: &Client) -> Result<Vec<Value>> {
    let files = pending(client).await?;
    let hunks = files.iter().filter_map(|file| file["hunks"].as_array()).flatten();
    Ok(hunks.map(|hunk| hunk["id"].clone()).collect())
}

async fn resolve(client: &Client, params: Value) -> Result<Value> {
    client.call("dsh/review/resolve", params).await
}

/// The text of a command that must succeed.
async fn said(client: &Client, line: &str) -> Result<String> {
    Ok(client.command(line).await?["text"].as_str().context("no text")?.to_owned())
}

/// All that the model is told by the user and by plugins when the next turn starts.
async fn told_next(scene: &Scene, client: &Client) -> Result<String> {
    turn(scene, client, "And now?", []).await?;
    Ok(scene.model.last_request().texts("user").join("\n"))
}
