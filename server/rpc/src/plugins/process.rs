//! A row that runs a program as a plugin, and starts it again when it dies.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use dsh_core::commands::Commands;
use dsh_core::conversation::Conversation;
use dsh_core::host::{Host, log_stderr};
use dsh_core::llm::Llm;
use dsh_core::process::Spawn;
use dsh_core::prompt::SystemPrompt;
use dsh_core::tools::Tools;
use dsh_kernel::{Context, Plugin, Service};
use dsh_protocol::session::Capabilities;
use dsh_wire::{Connection, Framing};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{PluginState, stand_guard};
use crate::client::Client;
use crate::dispatch::Dispatcher;
use crate::trace::traced;

const FIRST_RESTART: Duration = Duration::from_millis(100);
const SLOWEST_RESTART: Duration = Duration::from_secs(30);

pub(crate) struct ProcessPlugin;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Config {
    /// The program and its arguments. It runs on this machine, outside the sandbox.
    command: Vec<String>,
    /// Added to its environment, from which keys have been removed.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Default: the folder that dsh keeps its configuration in.
    cwd: Option<PathBuf>,
    /// Use `Content-Length` headers instead of one message a line.
    #[serde(default)]
    headers: bool,
    /// How long it may take to send its first `dsh/plugin/register`. Default: 10,000.
    start_timeout_ms: Option<u64>,
}

impl Plugin for ProcessPlugin {
    const NAME: &'static str = "process-plugin";
    const NEEDS: &'static [&'static str] =
        &[Host::KEY, Tools::KEY, Commands::KEY, SystemPrompt::KEY, Llm::KEY, Conversation::KEY];
    type Config = Config;

    /// The row is active once the program has registered, so no turn runs without its policy.
    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        ensure!(!config.command.is_empty(), "`command` must name a program");
        let first = start(ctx, &config).await?;
        Ok(ctx.spawn(supervise(ctx.clone(), config, first))?)
    }
}

async fn start(ctx: &Context, config: &Config) -> Result<Arc<Client>> {
    let host = ctx.get::<Host>()?;
    let cwd = config.cwd.clone().unwrap_or_else(|| host.neutral_folder());
    let spec =
        Spawn { argv: config.command.clone(), cwd, env: config.env.clone(), ..Spawn::default() };
    let process = host.processes.spawn(spec).await?;
    let framing = if config.headers { Framing::Headers } else { Framing::Lines };
    let stdin = process.stdin.context("the program has no stdin")?;
    let connection = traced(Connection::over(process.stdout, stdin, framing))?;
    let state = PluginState { row: Some(ctx.owner().to_owned()), ..PluginState::default() };
    let client = Client::with_plugin_state(ctx, connection.peer(), state)?;
    // It needs no handshake, and cannot claim to be a person or an editor.
    client.capabilities.set(Capabilities::default()).ok();
    client.ctx.defer(async move { drop(process.control) })?;
    let last_words = log_stderr(&client.ctx, ctx.owner(), process.stderr)?;
    let dispatcher = Dispatcher::new(client.clone())?;
    client.ctx.spawn(async move { Ok(connection.serve(dispatcher).await?) })?;

    let limit = Duration::from_millis(config.start_timeout_ms.unwrap_or(10_000));
    let problem = tokio::select! {
        biased;
        started = client.plugin.started.wait() => match started {
            Ok(()) => return Ok(client.clone()),
            Err(refusal) => format!("its registration was refused: {refusal}"),
        },
        () = client.peer.closed() => "it ended before it sent `dsh/plugin/register`".to_owned(),
        () = tokio::time::sleep(limit) => format!("it sent no valid `dsh/plugin/register` within {} ms", limit.as_millis()),
    };
    let said = last_words.text().await;
    client.ctx.dispose().await;
    Err(anyhow!("`{}`: {problem}{said}", config.command.join(" ")))
}

async fn supervise(ctx: Context, config: Config, mut running: Arc<Client>) -> Result<()> {
    let mut delay = FIRST_RESTART;
    loop {
        let since = Instant::now();
        running.peer.closed().await;
        tracing::warn!("the plugin `{}` stopped, and will be started again", ctx.owner());
        let guards = ctx.child(ctx.owner())?;
        stand_guard(&guards, &running)?;
        running.ctx.dispose().await;
        if since.elapsed() > SLOWEST_RESTART {
            delay = FIRST_RESTART;
        }
        running = loop {
            tokio::time::sleep(delay).await;
            delay = (delay * 2).min(SLOWEST_RESTART);
            match start(&ctx, &config).await {
                Ok(client) => break client,
                Err(error) => {
                    tracing::warn!("the plugin `{}` did not start: {error:#}", ctx.owner())
                }
            }
        };
        guards.dispose().await;
    }
}
