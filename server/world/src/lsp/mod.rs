//! `ctx.lsp`: the editor's own language servers, or else configured ones, which start confined
//! at first use and stop when idle.

mod answers;
mod config;
mod listener;
mod mirror;
mod server;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::files::{Actor, documents_of, shown_path};
use dsh_core::lsp::{Found, Lsp, LspAnswer, Operation};
use dsh_core::process::{Spawn, Subprocess};
use dsh_core::safety::{CommandRequest, Mode, ModeChanging, Safety, TrustChanged};
use dsh_core::tools::Call;
use dsh_core::{fail, failure_of};
use dsh_kernel::{Context, Plugin, Service};
use dsh_protocol::editor::Position;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{Mutex, Notify};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::config::{ServerConfig, Servers};
use self::server::Server;

const EDITOR_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![StdioLsp]
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// By name. Of those that cover a file, the first that is installed is used.
    servers: Servers,
    /// A server stops after this long without a query.
    idle_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { servers: Servers::new(), idle_ms: 600_000 }
    }
}

struct StdioLsp {
    ctx: Context,
    config: Config,
}

/// A session's servers, by name. Each takes one query at a time.
#[derive(Default)]
struct Slots(parking_lot::Mutex<HashMap<String, Arc<Mutex<Option<Running>>>>>);

struct Running {
    server: Server,
    terms: Terms,
    used: Arc<Notify>,
    _stop_when_dropped: DropGuard,
}

/// A server restarts when any of these changes.
#[derive(PartialEq)]
struct Terms {
    config: ServerConfig,
    mode: Mode,
    roots: Vec<PathBuf>,
}

impl Plugin for StdioLsp {
    const NAME: &'static str = "lsp";
    const PROVIDES: &'static [&'static str] = &[<dyn Lsp>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        config::check(&config.servers)?;
        Ok(ctx.provide::<dyn Lsp>(Arc::new(Self { ctx: ctx.clone(), config }))?)
    }
}

#[async_trait]
impl Lsp for StdioLsp {
    async fn query(
        &self,
        call: &Arc<Call>,
        operation: Operation,
        path: &Path,
        position: Position,
    ) -> Result<LspAnswer> {
        if let Some(found) = ask_editor(&call.agent, operation, path, position).await? {
            return Ok(LspAnswer { found, notes: Vec::new() });
        }
        let unasked = Actor::Context(call.agent.clone());
        let (candidates, note) = config::candidates(&unasked, &self.config.servers, path).await?;
        let mut reasons = Vec::new();
        for (name, config) in candidates {
            let slot = call
                .agent
                .session
                .local::<Slots>()
                .0
                .lock()
                .entry(name.clone())
                .or_default()
                .clone();
            let mut slot = slot.lock().await;
            let mode = call.agent.ctx.require::<dyn Safety>()?.mode(&call.agent);
            let terms = Terms { config, mode, roots: call.agent.roots() };
            slot.take_if(|running| running.terms != terms || running.server.has_ended());
            let running = match &mut *slot {
                Some(running) => running,
                empty => match self.start(call, &name, terms).await {
                    Ok(running) => empty.insert(running),
                    Err(error) if failure_of(&error).code == "SPAWN_FAILED" => {
                        reasons.push(format!("{name}: {error:#}."));
                        continue;
                    }
                    Err(error) => return Err(error),
                },
            };
            running.used.notify_one();
            let mut answer =
                running.server.query(&Actor::Tool(call.clone()), operation, path, position).await?;
            answer.notes.extend(note);
            return Ok(answer);
        }
        reasons.extend(note);
        reasons.push(
            "Use grep instead. The user can add a server under `lsp` in settings.yaml.".to_owned(),
        );
        Err(fail!(
            "LSP_UNAVAILABLE",
            "no language server runs for {}. {}",
            shown_path(&call.agent, path),
            reasons.join(" ")
        ))
    }

    fn programs(&self) -> Vec<String> {
        self.config.servers.values().flatten().map(|server| server.command[0].clone()).collect()
    }
}

impl StdioLsp {
    async fn start(&self, call: &Call, name: &str, terms: Terms) -> Result<Running> {
        let (agent, argv) = (&call.agent, terms.config.command.clone());
        let command = shlex::try_join(argv.iter().map(String::as_str))?;
        let justification = Some("Start a language server.".to_owned());
        let request = CommandRequest { command, justification, ..Default::default() };
        let confinement = agent.ctx.require::<dyn Safety>()?.admit(call, request).await?;
        let spec = Spawn { argv, cwd: agent.session.cwd().into(), confinement, ..Spawn::default() };
        let process = agent.ctx.require::<dyn Subprocess>()?.spawn(spec).await?;

        let (stop, used) = (CancellationToken::new(), Arc::new(Notify::new()));
        let guard = stop.clone().drop_guard();
        let life = self.supervise(agent, name, stop, used.clone())?;
        let server = Server::start(&life, name, &terms.config, &terms.roots, process).await?;
        Ok(Running { server, terms, used, _stop_when_dropped: guard })
    }

    /// A context that ends on `stop`, when idle, when rights change, or with the agent or plugin.
    fn supervise(
        &self,
        agent: &Agent,
        name: &str,
        stop: CancellationToken,
        used: Arc<Notify>,
    ) -> Result<Context> {
        let life = self.ctx.child(format!("language server {name}"))?;
        let (distrusted, narrowed) = (stop.clone(), stop.clone());
        life.on(move |_: &TrustChanged| distrusted.cancel())?;
        life.beside(&agent.ctx).on_parallel(move |_: Arc<ModeChanging>| {
            narrowed.cancel();
            std::future::ready(Ok(()))
        })?;
        let (ending, owner) = (life.clone(), agent.ctx.clone());
        let idle = Duration::from_millis(self.config.idle_ms);
        self.ctx.spawn(async move {
            let unused =
                async { while tokio::time::timeout(idle, used.notified()).await.is_ok() {} };
            tokio::select! {
                () = unused => {}
                () = stop.cancelled() => {}
                () = owner.disposing() => {}
            }
            ending.dispose().await;
            Ok(())
        })?;
        Ok(life)
    }
}

/// `None` if no server of the editor's covers the file.
async fn ask_editor(
    agent: &Agent,
    operation: Operation,
    path: &Path,
    position: Position,
) -> Result<Option<Found>> {
    let Some(documents) = documents_of(agent) else { return Ok(None) };
    if operation != Operation::Diagnostics {
        let result = documents.lsp(answers::method(operation), path, position).await?;
        return result.map(|result| answers::found(operation, result)).transpose();
    }
    let Some(result) = documents.diagnostics(Some(path), EDITOR_PATIENCE).await? else {
        return Ok(None);
    };
    // A slow server of the editor's is no reason to start a second one.
    let is_covered = result.fresh
        || documents.lsp(answers::method(Operation::Symbols), path, position).await?.is_some();
    Ok(is_covered.then_some(Found::Diagnostics(result)))
}
