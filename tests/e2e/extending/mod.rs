//! Process plugins, bundles, hot reload, MCP, hooks, ACP and automation.

mod acp;
mod automation;
mod bundles;
mod client_plugins;
mod hooks;
mod mcp;
mod process_plugins;
mod reload;

use crate::support::*;

fn example(path: &str) -> String {
    format!("{}/docs/examples/{path}", env!("CARGO_MANIFEST_DIR"))
}

fn plugin_row(id: &str, command: &[&str]) -> String {
    json!([{"insert": [{"id": id, "name": "process-plugin", "config": {"command": command}}]}])
        .to_string()
}

/// A script of `peers/`, copied to where it can import the official SDKs.
async fn peer(scene: &Scene, name: &str) -> Result<String> {
    let packages = [
        "@modelcontextprotocol/sdk@1.32.3",
        "@agentclientprotocol/sdk@2.14.0",
        "vscode-jsonrpc@10.0.2",
        "zod@4.6.7",
    ];
    let project = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let provided = provide(&[&["npm", "protocol-sdks"], &packages[..]].concat()).await?;
    std::os::unix::fs::symlink(provided.join("node_modules"), scene.root.join("node_modules")).ok();
    std::fs::copy(project.join("tests/e2e/extending/peers").join(name), scene.root.join(name))?;
    Ok(scene.root.join(name).display().to_string())
}

/// The result of one call, in a turn of its own.
async fn result_of(scene: &Scene, client: &Client, name: &str, arguments: Value) -> Result<String> {
    scene.model.script([calls(name, arguments), says("Done.")]);
    client.run("Go").await?;
    Ok(scene.model.last_request().last_tool_result())
}

/// Repeats a call until it succeeds, as it will once its server is back.
async fn first_success(
    scene: &Scene,
    client: &Client,
    name: &str,
    arguments: Value,
) -> Result<String> {
    for _ in 0..600 {
        let result = result_of(scene, client, name, arguments.clone()).await?;
        if !result.starts_with("Error") {
            return Ok(result);
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    anyhow::bail!("`{name}` never succeeded")
}

async fn ended(pid: &str) -> Result<()> {
    let is_gone = || {
        std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
            .ok()
            .is_none_or(|stat| stat.contains(") Z"))
    };
    eventually(&format!("process {pid} to end"), || is_gone().then_some(())).await
}
