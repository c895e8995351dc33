//! The MCP client. Servers connect in the background, and sessions that want the same one share it.

mod content;
mod mentions;
mod offer;
mod server;
mod sources;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::agent::events::{AgentCreated, PreStep};
use dsh_core::agent::{Agent, Agents};
use dsh_core::commands::{Command, Commands};
use dsh_core::host::Host;
use dsh_core::launch::Home;
use dsh_core::mcp::{Mcp, McpServer};
use dsh_core::safety::TrustChanged;
use dsh_core::text::{code_span, markdown_text};
use dsh_kernel::{Context, Plugin, Service};
use dsh_protocol::session::CommandResult;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use offer::Mount;
use server::{Server, Spec, State};

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![McpClient]
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// Servers by name, beside those in `mcp.json` and in a trusted workspace's `.mcp.json`.
    mcp_servers: BTreeMap<String, McpServer>,
    /// A turn waits for a server that is starting, until this long after it was started.
    start_wait_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { mcp_servers: BTreeMap::new(), start_wait_ms: 5000 }
    }
}

struct McpClient {
    ctx: Context,
    config: Config,
    running: Mutex<HashMap<Spec, Weak<Server>>>,
}

/// What one session uses.
#[derive(Default)]
struct Attached {
    added: Mutex<BTreeMap<String, McpServer>>,
    /// Each lives until its context is disposed: with the agent, with this plugin, or by `sync`.
    mounts: Mutex<Vec<Weak<Mount>>>,
    syncing: tokio::sync::Mutex<()>,
}

impl Plugin for McpClient {
    const NAME: &'static str = "mcp";
    const NEEDS: &'static [&'static str] = &[Home::KEY, Host::KEY, Commands::KEY];
    const PROVIDES: &'static [&'static str] = &[<dyn Mcp>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let client = Arc::new(Self { ctx: ctx.clone(), config, running: Mutex::default() });
        let [on_created, on_step, on_command, on_trust] = [(); 4].map(|()| client.clone());
        ctx.on_parallel(move |event: Arc<AgentCreated>| {
            let client = on_created.clone();
            async move { client.sync(&event.agent).await.map(drop) }
        })?;
        ctx.on(move |_: &TrustChanged| _ = on_trust.ctx.spawn(on_trust.clone().sync_all()))?;
        ctx.wrap(move |mut event: PreStep, next| {
            let client = on_step.clone();
            async move {
                if event.step.number == 1 {
                    event
                        .step
                        .turn
                        .cancel
                        .run_until_cancelled(client.prepare(&event.step.agent))
                        .await
                        .transpose()?;
                }
                mentions::expand(&mut event).await;
                next.run(event).await
            }
        })?;
        ctx.with_priority(-1)
            .on_serial(|event| std::future::ready(Ok(mentions::complete(&event))))?;
        let status = Command::new("mcp", "Show the MCP servers", move |agent, _| {
            on_command.clone().status(agent)
        });
        ctx.get::<Commands>()?.register(ctx, status)?;
        Ok(ctx.provide::<dyn Mcp>(client)?)
    }
}

#[async_trait]
impl Mcp for McpClient {
    async fn add(&self, agent: &Arc<Agent>, servers: BTreeMap<String, McpServer>) -> Result<()> {
        agent.session.local::<Attached>().added.lock().extend(servers);
        self.sync(agent).await.map(drop)
    }
}

fn mounts_of(agent: &Agent) -> Vec<Arc<Mount>> {
    agent.session.local::<Attached>().mounts.lock().iter().filter_map(Weak::upgrade).collect()
}

impl McpClient {
    /// Brings an agent's servers in line with the files. Returns what is wrong with those.
    async fn sync(&self, agent: &Agent) -> Result<Vec<String>> {
        let attached = agent.session.local::<Attached>();
        let _alone = attached.syncing.lock().await;
        let added = attached.added.lock().clone();
        let (wanted, problems) =
            sources::wanted(&self.ctx, agent, &self.config.mcp_servers, &added)?;
        let (mut mounts, stale): (Vec<_>, Vec<_>) =
            mounts_of(agent).into_iter().partition(|mount| wanted.contains(&mount.server.spec));
        for mount in stale {
            mount.ctx.dispose().await;
        }
        for spec in wanted {
            if mounts.iter().all(|mount| mount.server.spec != spec) {
                mounts.push(Mount::start(agent.adopt(&self.ctx)?, self.server(spec)?)?);
            }
        }
        *attached.mounts.lock() = mounts.iter().map(Arc::downgrade).collect();
        Ok(problems)
    }

    async fn sync_all(self: Arc<Self>) -> Result<()> {
        for agent in self.ctx.require::<Agents>()?.all() {
            self.sync(&agent).await?;
        }
        Ok(())
    }

    fn server(&self, spec: Spec) -> Result<Arc<Server>> {
        let mut running = self.running.lock();
        running.retain(|_, server| server.strong_count() > 0);
        if let Some(server) = running.get(&spec).and_then(Weak::upgrade) {
            return Ok(server);
        }
        let server = Server::start(&self.ctx, spec.clone())?;
        running.insert(spec, Arc::downgrade(&server));
        Ok(server)
    }

    /// Before a turn: gives starting servers their time, and tells the user what is missing.
    async fn prepare(&self, agent: &Arc<Agent>) -> Result<()> {
        let mut problems = self.sync(agent).await?;
        for mount in mounts_of(agent) {
            let server = &mount.server;
            let deadline = server.started + Duration::from_millis(self.config.start_wait_ms);
            tokio::time::timeout_at(deadline, server.settled()).await.ok();
            mount.catch_up().await?;
            problems.extend(trouble(server).map(|trouble| {
                format!("The MCP server {} {trouble}", code_span(&server.spec.name))
            }));
        }
        problems.iter().for_each(|problem| agent.warn_once(problem));
        Ok(())
    }

    async fn status(self: Arc<Self>, agent: Arc<Agent>) -> Result<CommandResult> {
        let mut lines = self.sync(&agent).await?;
        for server in mounts_of(&agent).iter().map(|mount| &mount.server) {
            let offer = server.offer();
            let counts = format!(
                "has {} tools, {} prompts and {} resources.",
                offer.tools.len(),
                offer.prompts.len(),
                offer.resources.len()
            );
            lines.push(format!(
                "{} {}",
                code_span(&server.spec.name),
                trouble(server).unwrap_or(counts)
            ));
        }
        if lines.is_empty() {
            let file = self.ctx.get::<Home>()?.config.join(sources::HOME_FILE);
            return Ok(CommandResult::done(format!(
                "No MCP server is configured. List them in {}.",
                code_span(&file.to_string_lossy())
            )));
        }
        Ok(CommandResult::done(format!("- {}", lines.join("\n- "))))
    }
}

fn trouble(server: &Server) -> Option<String> {
    match server.state() {
        State::Ready(_) => None,
        State::Starting => Some("is still starting; its tools join when it is ready.".to_owned()),
        State::Down(cause) => Some(format!("is not connected: {}", markdown_text(&cause))),
    }
}
