//! Provides `ctx.goals`, and starts one round after another while a goal is active.

mod command;
mod tools;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::agent::events::{Entry, PreStep, TurnEnded};
use dsh_core::commands::Commands;
use dsh_core::conversation::{Conversation, Fold, Nodes};
use dsh_core::goals::{Goal, GoalStatus, Goals};
use dsh_core::prompt::SystemPrompt;
use dsh_core::session::plugin_message;
use dsh_core::text::markdown_text;
use dsh_core::tools::Tools;
use dsh_kernel::{Context, Next, Plugin, Service};
use dsh_protocol::events::{EventData, SessionEvent, TurnEndReason};
use dsh_protocol::message::{Message, Source};
use dsh_protocol::view::NodeData;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::state::current;
use super::stop_turn;

const ROUND: &str = "goal round";
const MAX_OBJECTIVE_BYTES: usize = 16_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// How many turns a goal may start before it pauses. Default: 32.
    max_rounds: Option<NonZeroU32>,
}

/// Offers `/goal` and the goal tools.
pub(super) struct GoalRounds {
    max_rounds: u32,
}

#[derive(Serialize, Deserialize)]
struct GoalChange {
    goal: Option<Goal>,
}

impl EventData for GoalChange {
    const TYPE: &'static str = "goal/change";
}

impl NodeData for GoalChange {
    const KIND: &'static str = "goal";
}

/// Never stored, so that opening a session starts no work.
#[derive(Default)]
struct Armed(AtomicBool);

impl Plugin for GoalRounds {
    const NAME: &'static str = "goals";
    const NEEDS: &'static [&'static str] =
        &[Commands::KEY, Conversation::KEY, SystemPrompt::KEY, Tools::KEY];
    const PROVIDES: &'static [&'static str] = &[<dyn Goals>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let max_rounds = config.max_rounds.map_or(32, NonZeroU32::get);
        ctx.provide::<dyn Goals>(Arc::new(Self { max_rounds }))?;
        ctx.wrap(start_round)?;
        ctx.on(after_turn)?;
        ctx.get::<SystemPrompt>()?.fact(ctx, "goal", fact)?;
        ctx.get::<Conversation>()?.define(ctx, "goal", GoalNodes::default)?;
        ctx.get::<Commands>()?.register(ctx, command::command())?;
        ctx.get::<Tools>()?.register(ctx, tools::CreateGoal)?;
        ctx.get::<Tools>()?.register(ctx, tools::UpdateGoal)
    }
}

impl Goals for GoalRounds {
    fn get(&self, agent: &Agent) -> Option<Goal> {
        goal_of(agent)
    }

    fn draft(&self, objective: &str) -> Result<Goal> {
        let (objective, max_rounds) = (objective.trim().to_owned(), self.max_rounds);
        ensure!(!objective.is_empty(), "The objective is empty; say what is to be achieved.");
        ensure!(
            objective.len() <= MAX_OBJECTIVE_BYTES,
            "The objective is over the limit of {MAX_OBJECTIVE_BYTES} bytes; put the details in a file."
        );
        Ok(Goal {
            objective,
            status: GoalStatus::Active,
            round: 0,
            max_rounds,
            note: String::new(),
        })
    }

    fn set(&self, agent: &Agent, goal: Option<Goal>) {
        log(agent, goal);
        queue_round(agent);
    }
}

fn goal_of(agent: &Agent) -> Option<Goal> {
    let mut goal = current::<GoalChange>(&agent.session)?.goal?;
    let is_armed = agent.session.local::<Armed>().0.load(Ordering::SeqCst);
    if goal.status == GoalStatus::Active && !is_armed {
        goal.status = GoalStatus::Paused;
    }
    Some(goal)
}

fn active_goal(agent: &Agent) -> Option<Goal> {
    goal_of(agent).filter(|goal| goal.status == GoalStatus::Active)
}

fn log(agent: &Agent, goal: Option<Goal>) {
    let is_active = goal.as_ref().is_some_and(|goal| goal.status == GoalStatus::Active);
    agent.session.local::<Armed>().0.store(is_active, Ordering::SeqCst);
    agent.session.append(&GoalChange { goal });
}

fn pause(agent: &Agent, goal: Goal, note: &str) {
    log(agent, Some(Goal { status: GoalStatus::Paused, note: note.to_owned(), ..goal }));
}

fn is_round(message: &Message) -> bool {
    matches!(&message.source, Source::Plugin { plugin } if plugin == ROUND)
}

/// At most one round waits, and it waits behind the user's messages.
fn queue_round(agent: &Agent) {
    agent.discard(is_round);
    if let Some(Goal { round, max_rounds, .. }) = active_goal(agent) {
        let text = format!(
            "Round {} of {max_rounds}. See how far the goal is met, and do the next part of it.",
            round + 1
        );
        agent.followup(plugin_message(ROUND, text));
    }
}

async fn start_round(mut event: PreStep, next: Next<PreStep>) -> Result<Entry> {
    if event.input.iter().any(is_round) {
        let agent = event.step.agent.clone();
        match active_goal(&agent) {
            Some(goal) if goal.round < goal.max_rounds => {
                log(&agent, Some(Goal { round: goal.round + 1, ..goal }));
            }
            // A turn that does not complete makes a one-shot run fail, as an unmet goal should.
            Some(goal) => {
                event.input.retain(|message| !is_round(message));
                pause(&agent, goal, "Its rounds are used up.");
                return Ok(stop_turn(event, "the goal is not met; `/goal resume` goes on".into()));
            }
            None => event.input.retain(|message| !is_round(message)),
        }
    }
    next.run(event).await
}

fn after_turn(TurnEnded { agent, outcome, .. }: &TurnEnded) {
    let Some(goal) = active_goal(agent) else { return };
    if !matches!(outcome.result.reason, TurnEndReason::Completed | TurnEndReason::MaxTokens) {
        pause(agent, goal, "The turn did not complete. `/goal resume` goes on.");
    }
    queue_round(agent);
}

fn fact(agent: &Agent) -> Option<String> {
    agent.session.newest_event::<GoalChange>()?;
    match goal_of(agent).map(|goal| (goal.status, goal.objective)) {
        Some((GoalStatus::Active, objective)) => Some(format!(
            "The user set you this goal:\n\n{objective}\n\nEach time you stop, another round starts. \
             Once you have checked that all of it is met, call `update_goal`."
        )),
        Some((GoalStatus::Paused | GoalStatus::Blocked, objective)) => {
            Some(format!("This goal is on hold, so work on it only if asked:\n\n{objective}"))
        }
        _ => agent.session.newest_from("goal").map(|_| "There is no open goal now.".to_owned()),
    }
}

fn to_markdown(goal: Option<&Goal>) -> String {
    let Some(Goal { objective, status, round, max_rounds, note }) = goal else {
        return "**Goal** cleared.".to_owned();
    };
    let state = match status {
        GoalStatus::Active => "",
        GoalStatus::Paused => " paused",
        GoalStatus::Blocked => " blocked",
        GoalStatus::Complete => " complete",
    };
    let (objective, note) = (markdown_text(objective), markdown_text(note));
    let text = format!("**Goal{state}** (round {round} of {max_rounds}): {objective}\n\n{note}");
    text.trim_end().to_owned()
}

/// One node, which moves to the end with each change.
#[derive(Default)]
struct GoalNodes {
    shown: Option<String>,
}

impl Fold for GoalNodes {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes) {
        if let Some(change) = event.parse::<GoalChange>() {
            let id = format!("goal:{}", event.seq);
            if let Some(older) = self.shown.replace(id.clone()) {
                nodes.remove(&older);
            }
            nodes.upsert(id, to_markdown(change.goal.as_ref()), &change);
        }
    }
}
