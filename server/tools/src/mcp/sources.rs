//! Which servers an agent should have. Of two with one name, the nearer to the session wins.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::credentials::Credentials;
use dsh_core::host::Host;
use dsh_core::launch::Home;
use dsh_core::mcp::McpServer;
use dsh_core::safety::{WorkspaceFile, workspace_file};
use dsh_core::text::markdown_text;
use dsh_kernel::Context;
use dsh_kernel::config_file::{read_json, typed};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::server::Spec;

pub(super) const HOME_FILE: &str = "mcp.json";
const WORKSPACE_FILE: &str = ".mcp.json";

type Servers = BTreeMap<String, McpServer>;

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: Map<String, Value>,
}

/// The servers, and a Markdown sentence for each thing that was skipped.
pub(super) fn wanted(
    ctx: &Context,
    agent: &Agent,
    configured: &Servers,
    added: &Servers,
) -> Result<(Vec<Spec>, Vec<String>)> {
    let (neutral, cwd) = (ctx.get::<Host>()?.neutral_folder(), agent.session.cwd());
    let (mut problems, mut by_name) = (Vec::new(), BTreeMap::new());
    let mut layers = vec![(configured.clone(), &*neutral)];
    layers.push((read(&ctx.get::<Home>()?.config.join(HOME_FILE), &mut problems), &neutral));
    match workspace_file(agent, WORKSPACE_FILE) {
        WorkspaceFile::Trusted(path) => layers.push((read(&path, &mut problems), cwd)),
        WorkspaceFile::Untrusted(advice) => problems.push(advice),
        WorkspaceFile::Absent => {}
    }
    layers.push((added.clone(), if cwd.is_dir() { cwd } else { &neutral }));
    for (servers, folder) in layers {
        by_name.extend(servers.into_iter().map(|(name, server)| (name, (server, folder))));
    }

    let mut specs = Vec::new();
    for (name, (server, folder)) in by_name.into_iter().filter(|(_, (server, _))| !server.disabled)
    {
        match resolve(ctx, server, folder) {
            Ok(server) => specs.push(Spec { name, server }),
            Err(error) => problems.push(skipped(&name, &error)),
        }
    }
    Ok((specs, problems))
}

fn skipped(name: &str, error: &anyhow::Error) -> String {
    markdown_text(&format!("The MCP server `{name}` is skipped: {error:#}"))
}

/// One bad entry does not take the file's other servers with it.
fn read(path: &Path, problems: &mut Vec<String>) -> Servers {
    let file = read_json::<File>(path).unwrap_or_else(|error| {
        problems.push(markdown_text(&format!("{error:#}")));
        None
    });
    let entries = file.into_iter().flat_map(|file| file.servers);
    let servers = entries.filter_map(|(name, entry)| {
        let server = typed(&with_text_values(entry));
        let server = server.with_context(|| format!("{} is not valid", path.display()));
        let server = server.inspect_err(|error| problems.push(skipped(&name, error))).ok()?;
        Some((name, server))
    });
    servers.collect()
}

/// People write `"PORT": 80` and `["--port", 80]`, and other clients take them.
fn with_text_values(mut entry: Value) -> Value {
    for field in ["args", "env", "headers"] {
        let values: Vec<_> = match entry.get_mut(field) {
            Some(Value::Array(items)) => items.iter_mut().collect(),
            Some(Value::Object(fields)) => fields.values_mut().collect(),
            _ => continue,
        };
        let scalars = values.into_iter().filter(|value| value.is_number() || value.is_boolean());
        scalars.for_each(|value| *value = value.to_string().into());
    }
    entry
}

fn resolve(ctx: &Context, mut server: McpServer, folder: &Path) -> Result<McpServer> {
    ensure!(server.command.is_some() != server.url.is_some(), "it needs either `command` or `url`");
    server.cwd = Some(folder.join(server.cwd.unwrap_or_default()));
    let McpServer { command, args, env, url, headers, .. } = &mut server;
    for text in command
        .iter_mut()
        .chain(args)
        .chain(env.values_mut())
        .chain(url)
        .chain(headers.values_mut())
    {
        *text = expand(ctx, text)?;
    }
    Ok(server)
}

/// Fills in `${NAME}` and `${NAME:-default}` from the environment or the credentials file.
fn expand(ctx: &Context, mut text: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, (reference, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default)));
        let stored = || ctx.lookup::<dyn Credentials>()?.get(name).ok()?;
        let value = std::env::var(name).ok().or_else(stored).or(default.map(str::to_owned));
        expanded = expanded + before + &value.with_context(|| format!("${name} is not set"))?;
        text = after;
    }
    Ok(expanded + text)
}
