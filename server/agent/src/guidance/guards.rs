//! Guards for runs that nobody watches.

use std::num::NonZeroU64;
use std::time::Instant;

use anyhow::{Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::agent::events::PreStep;
use dsh_core::conversation::Conversation;
use dsh_core::session::plugin_message;
use dsh_core::tools::{Output, PostExecute};
use dsh_kernel::{Context, Next, NoConfig, Plugin};
use dsh_protocol::message::Block;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{has_prompt, stop_turn};

/// Tells the model when it keeps making the same call with the same result.
pub(super) struct RepeatReminder;

#[derive(Default)]
struct Streak {
    /// The turn, the tool, its arguments and its result.
    of: (u32, String, Value, Vec<Block>),
    length: u32,
}

impl Plugin for RepeatReminder {
    const NAME: &'static str = "repeat-reminder";
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        // Inside `spill`, whose note names a new file each time.
        Ok(ctx.wrap(remind)?)
    }
}

async fn remind(event: PostExecute, next: Next<PostExecute>) -> Result<Output> {
    let call = event.call.clone();
    let mut output = next.run(event).await?;
    let this = (call.turn, call.name.clone(), call.arguments.clone(), output.content.clone());
    let streak = call.agent.session.local::<Mutex<Streak>>();
    let mut streak = streak.lock();
    let length = if streak.of == this { streak.length + 1 } else { 1 };
    *streak = Streak { of: this, length };
    if matches!(length, 3 | 5) || (length >= 8 && length.is_power_of_two()) {
        let text = format!(
            "You have made the same `{}` call {length} times in a row, with the same result. \
             Try something else, or stop and tell the user what is in the way.",
            call.name
        );
        output.context.push(plugin_message(RepeatReminder::NAME, text));
    }
    Ok(output)
}

/// Stops an agent that has worked for too long, or spent too much, since the user last spoke.
pub(super) struct RunLimits;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Limits {
    /// Model requests.
    max_steps: Option<NonZeroU64>,
    /// US dollars, at the model's configured price.
    max_cost_usd: Option<f64>,
    /// No step starts after this many minutes.
    max_minutes: Option<f64>,
}

/// The work since a prompt, or since the agent woke, over any number of turns.
struct Run {
    wakes: u64,
    started: Instant,
    cost_before: f64,
    steps: u64,
}

impl Plugin for RunLimits {
    const NAME: &'static str = "run-limits";
    type Config = Limits;

    async fn apply(ctx: &Context, limits: Limits) -> Result<()> {
        let mut amounts = limits.max_cost_usd.iter().chain(&limits.max_minutes);
        ensure!(amounts.all(|amount| *amount > 0.0), "a limit must be above 0; omit it for none");
        if limits == Limits::default() {
            return Ok(());
        }
        Ok(ctx.with_priority(-50).wrap(move |event: PreStep, next: Next<PreStep>| async move {
            match limits.count_step(&event) {
                Some(reason) => Ok(stop_turn(event, format!("{reason}; send a message to go on"))),
                None => next.run(event).await,
            }
        })?)
    }
}

impl Limits {
    fn cost(&self, agent: &Agent) -> Option<f64> {
        self.max_cost_usd?;
        agent.ctx.lookup::<Conversation>()?.state(agent).meter?.cost_usd
    }

    /// Says which limit the step would pass.
    fn count_step(&self, event: &PreStep) -> Option<String> {
        // Subagents spend from the allowance of the agent that the user talks to.
        let agent = event.step.agent.root();
        let (wakes, cost) = (agent.activity().borrow().wakes, self.cost(agent));
        let run = agent.session.local::<Mutex<Option<Run>>>();
        let mut run = run.lock();
        let Some(run) = run.as_mut().filter(|run| run.wakes == wakes && !has_prompt(event)) else {
            let cost_before = cost.unwrap_or(0.0);
            *run = Some(Run { wakes, started: Instant::now(), cost_before, steps: 1 });
            return None;
        };
        run.steps += 1;
        let minutes = run.started.elapsed().as_secs_f64() / 60.0;
        if let Some(limit) = self.max_steps.filter(|limit| run.steps > limit.get()) {
            return Some(format!("the run reached its limit of {limit} steps (`maxSteps`)"));
        } else if let Some(limit) = self.max_minutes.filter(|limit| minutes >= *limit) {
            return Some(format!("the run reached its limit of {limit} minutes (`maxMinutes`)"));
        }
        let limit = self.max_cost_usd?;
        match cost {
            Some(cost) => (cost - run.cost_before >= limit)
                .then(|| format!("the run reached its limit of ${limit} (`maxCostUsd`)")),
            None => Some("`maxCostUsd` is set, but the model's price or usage is unknown".into()),
        }
    }
}
