//! `/help`, `/new` and `/fork`.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use dsh_core::agent::{Agent, Agents};
use dsh_core::commands::{Command, Commands};
use dsh_core::presets::preset_of;
use dsh_core::session::{ForkOptions, Sessions};
use dsh_core::text::code_span;
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::session::{ClientAction, CommandResult};

pub(super) struct SessionCommands;

impl Plugin for SessionCommands {
    const NAME: &'static str = "session-commands";
    const NEEDS: &'static [&'static str] = &[Commands::KEY, Agents::KEY, Sessions::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let commands = ctx.get::<Commands>()?;
        commands.register(ctx, Command::new("help", "List the commands", help))?;
        commands.register(ctx, Command::new("new", "Start a new session", new))?;
        let fork =
            Command::new("fork", "Go on in a copy of this session, from before a turn", fork)
                .usage("[turn]");
        commands.register(
            ctx,
            fork.arguments(|agent| async move { Ok(agent.session.turn_choices("/fork")) }),
        )
    }
}

async fn help(agent: Arc<Agent>, _: String) -> Result<CommandResult> {
    let lines = agent.ctx.require::<Commands>()?.list(&agent).into_iter().map(|info| {
        format!(
            "- {} {}",
            code_span(format!("/{} {}", info.name, info.usage).trim_end()),
            info.description
        )
    });
    Ok(CommandResult::done(lines.collect::<Vec<_>>().join("\n")))
}

async fn new(agent: Arc<Agent>, _: String) -> Result<CommandResult> {
    new_session(&agent, &preset_of(&agent.session)).await
}

/// Opens an empty session with the same folder and model.
pub(crate) async fn new_session(agent: &Agent, preset: &str) -> Result<CommandResult> {
    Ok(switch_to(&*agent.ctx.require::<Agents>()?.create_like(agent, preset).await?))
}

async fn fork(agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    let named = || agent.session.turns().into_iter().find(|turn| input.parse() == Ok(turn.number));
    let turn = (!input.is_empty())
        .then(|| named().with_context(|| format!("There is no turn {}.", code_span(&input))));
    let turn = turn.transpose()?;
    let boundary = turn.as_ref().map(|turn| turn.start_seq as i64 - 1);
    let options = ForkOptions { boundary, ..ForkOptions::default() };
    let session = agent.ctx.require::<Sessions>()?.fork(agent.id(), options).await?;
    let result = switch_to(&*agent.ctx.require::<Agents>()?.start(session).await?);
    Ok(turn
        .into_iter()
        .fold(result, |result, turn| result.then(ClientAction::SetPrompt { text: turn.prompt })))
}

fn switch_to(agent: &Agent) -> CommandResult {
    CommandResult::done("").then(ClientAction::OpenSession { session_id: agent.id().to_owned() })
}
