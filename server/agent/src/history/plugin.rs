//! Keeps a conversation within its model's window: before a request, after a refusal, on command.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::agent::events::{AgentRequest, Recovery, RequestError, Step};
use dsh_core::commands::{Command, Commands};
use dsh_core::conversation::Conversation;
use dsh_core::llm::Llm;
use dsh_core::session::ContextSize;
use dsh_core::{Failure, failure_of};
use dsh_kernel::{Context, Next, Plugin, Service};
use dsh_protocol::model::ModelConfig;
use dsh_protocol::session::CommandResult;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::budget::Budget;
use super::compactor::{Compactor, tokens};
use super::nodes::{CompactionNodes, describe};
use super::overflow::{OVERFLOW, learn, learned_window};

const MAX_RECOVERIES: usize = 4;
/// For `/compact` on a model whose window is unknown, unless the conversation is already longer.
const ASSUMED_WINDOW: u64 = 32_768;
const MIN_WORTH_COMPACTING: u64 = 200;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// Compact before the window fills up. Without it, only a refused request or `/compact` does.
    automatic: bool,
    /// The share of the window at which compaction starts.
    pub(super) threshold: f64,
    /// The share of the window that the newest messages may fill and be kept word for word.
    pub(super) keep: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { automatic: true, threshold: 0.8, keep: 0.16 }
    }
}

pub(super) struct Compaction;

impl Plugin for Compaction {
    const NAME: &'static str = "compaction";
    const NEEDS: &'static [&'static str] = &[Commands::KEY, Conversation::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        ensure!(
            0.0 <= config.keep && config.keep < config.threshold && config.threshold <= 1.0,
            "`keep` and `threshold` are shares of the window, so 0 <= keep < threshold <= 1"
        );
        // Outermost, so that it sees the model that will really be asked. The prompt is logged by
        // now, so it is counted, shown at once, and safe if the summary is interrupted.
        if config.automatic {
            ctx.with_priority(-100).wrap(move |event, next| before_request(config, event, next))?;
        }
        ctx.with_priority(-100).wrap(move |event, next| after_refusal(config, event, next))?;
        let command = Command::new("compact", "Replace the conversation with a summary", {
            move |agent, focus| on_command(config, agent, focus)
        });
        ctx.get::<Commands>()?.register(ctx, command.usage("[what to keep]"))?;
        ctx.get::<Conversation>()?.define(ctx, Self::NAME, CompactionNodes::default)
    }
}

async fn known_window(agent: &Agent, model: &ModelConfig) -> Result<Option<u64>> {
    let listed = agent.ctx.require::<Llm>()?.look_up(&agent.ctx, model).await.context_window;
    Ok(listed.into_iter().chain(learned_window(&agent.session, model)).min())
}

fn budget(config: &Config, model: &ModelConfig, window: u64, size: ContextSize) -> Budget {
    Budget::new(config, window, model.max_tokens.unwrap_or(0), size)
}

async fn make_room(step: &Step, config: &ModelConfig, budget: Budget) -> Result<()> {
    Compactor { agent: &step.agent, config, budget, cancel: &step.turn.cancel }.make_room().await
}

/// The turn and the context's size at the last attempt that left it too full.
#[derive(Default)]
struct GaveUp(Mutex<Option<(u32, u64)>>);

async fn before_request(
    config: Config,
    event: AgentRequest,
    next: Next<AgentRequest>,
) -> Result<ModelConfig> {
    let step = event.step.clone();
    let model = next.run(event).await?;
    let session = &step.agent.session;
    let window = step.turn.cancel.run_until_cancelled(known_window(&step.agent, &model)).await;
    let Some(window) = window.transpose()?.flatten() else { return Ok(model) };
    let size = session.context_size();
    let budget = budget(&config, &model, window, size);
    let is_full = |size: ContextSize| size.estimated > budget.header + budget.room;
    if !is_full(size) {
        return Ok(model);
    }
    let gave_up = session.local::<GaveUp>();
    let is_too_soon = gave_up.0.lock().is_some_and(|(turn, estimated)| {
        turn == step.turn.number && size.estimated < estimated + budget.window / 25
    });
    if !is_too_soon {
        // The chat shows a failure. The request may fit all the same, so the turn goes on.
        if let Err(error) = make_room(&step, &model, budget).await {
            tracing::debug!("compaction failed: {error:#}");
        }
        let size = session.context_size();
        *gave_up.0.lock() = is_full(size).then_some((step.turn.number, size.estimated));
    }
    Ok(model)
}

async fn after_refusal(
    config: Config,
    event: RequestError,
    next: Next<RequestError>,
) -> Result<Recovery> {
    if event.failure.code != OVERFLOW {
        return next.run(event).await;
    }
    let RequestError { step, config: model, failure, earlier } = event;
    let session = &step.agent.session;
    let mut advice =
        "shorten the message, start a new session, or pick a larger model with /model".to_owned();
    if earlier.iter().filter(|failure| failure.code == OVERFLOW).count() < MAX_RECOVERIES {
        let (size, window) = (session.context_size(), learn(session, &model, &failure));
        let outcome = make_room(&step, &model, budget(&config, &model, window, size)).await;
        if session.context_size().estimated < size.estimated {
            return Ok(Recovery::Retry);
        }
        if let Err(error) = outcome {
            advice = format!("try /compact again, as it failed with: {}", failure_of(&error));
        }
    }
    let message = format!("{failure}. Compaction could not make the request fit; {advice}");
    Ok(Recovery::Fail(Failure { message, ..failure }))
}

async fn on_command(config: Config, agent: Arc<Agent>, focus: String) -> Result<CommandResult> {
    let _no_turns = agent.hold().await?;
    let (history, size) = (agent.session.history(), agent.session.context_size());
    if tokens(&history) < MIN_WORTH_COMPACTING {
        return Ok(CommandResult::done("The conversation is too short to compact."));
    }
    let model = agent.ctx.require::<Llm>()?.config_for(&agent)?;
    // The agent counts as running, so that every client offers to stop it.
    let errand = agent.begin_errand();
    let window = errand.cancel.run_until_cancelled(known_window(&agent, &model)).await;
    let window = window.transpose()?.flatten().unwrap_or(ASSUMED_WINDOW.max(size.tokens * 3 / 2));
    let budget = budget(&config, &model, window, size);
    Compactor { agent: &agent, config: &model, budget, cancel: &errand.cancel }
        .summarize(&history, &[], Some(&focus))
        .await
        .context("The conversation was not compacted")?;
    let end = agent.session.newest().context("the compaction did not end")?;
    Ok(CommandResult::done(describe(&end)))
}
