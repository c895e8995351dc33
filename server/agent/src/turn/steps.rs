//! The agent loop: enter input, ask the model, run its calls, and repeat while a response is owed.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::agent::events::{Entry, PreStep, Step, TurnStopping};
use dsh_core::agent::{Agent, AgentLoop, Agents, Turn};
use dsh_core::llm::{Llm, Reply};
use dsh_core::prompt::SystemPrompt;
use dsh_core::session::plugin_message;
use dsh_core::tools::Tools;
use dsh_core::{fail, failure_of};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::events::{
    AssistantMessage, StepEnd, StepStart, SurfaceOp, TurnEndReason, UserMessage,
};
use dsh_protocol::message::{Message, ToolCall};

use super::{model, tool_calls};

pub(super) struct StepLoop;

impl Plugin for StepLoop {
    const NAME: &'static str = "agent-loop";
    const NEEDS: &'static [&'static str] = &[Llm::KEY, SystemPrompt::KEY, Tools::KEY];
    const PROVIDES: &'static [&'static str] = &[<dyn AgentLoop>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        Ok(ctx.provide::<dyn AgentLoop>(Arc::new(Self))?)
    }
}

#[derive(Default)]
struct StepOutcome {
    owes_response: bool,
    truncated: bool,
}

#[async_trait]
impl AgentLoop for StepLoop {
    async fn run_turn(
        &self,
        agent: &Arc<Agent>,
        turn: &Arc<Turn>,
        mut input: Vec<Message>,
    ) -> Result<TurnEndReason> {
        let mut step = Step { agent: agent.clone(), turn: turn.clone(), number: 1 };
        let (mut owes_response, mut truncated) = (false, false);
        loop {
            let entered = match pre_step(&step, input, owes_response).await? {
                Entry::Enter(messages) => messages,
                Entry::Reject(reason) => {
                    return Ok(turn.aborted().unwrap_or(TurnEndReason::Blocked { reason }));
                }
            };
            if entered.is_empty() && !owes_response {
                break;
            }
            let outcome = run_step(&step, entered).await?;
            if let Some(aborted) = turn.aborted() {
                return Ok(aborted);
            }
            owes_response = outcome.owes_response;
            truncated |= outcome.truncated;
            if !owes_response && !agent.has_step_input() && stops(&step).await? {
                break;
            }
            input = agent.claim_step_input();
            step.number += 1;
        }
        Ok(turn.aborted().unwrap_or(if truncated {
            TurnEndReason::MaxTokens
        } else {
            TurnEndReason::Completed
        }))
    }
}

/// Facts come first, so that the user's words stay the last thing that the model reads.
async fn pre_step(step: &Step, input: Vec<Message>, owes_response: bool) -> Result<Entry> {
    let enter = move |PreStep { step, input }| async move {
        if input.is_empty() && !owes_response {
            return Ok(Entry::Enter(input));
        }
        let mut entered = step.agent.ctx.require::<SystemPrompt>()?.changed_facts(&step.agent);
        entered.extend(input);
        Ok(Entry::Enter(entered))
    };
    step.agent.ctx.waterfall(PreStep { step: step.clone(), input }, enter).await
}

/// Listeners get a last chance to steer.
async fn stops(step: &Step) -> Result<bool> {
    let stop = step.agent.ctx.serial(TurnStopping { step: step.clone() }).await?;
    Ok(stop.is_some() || step.turn.cancel.is_cancelled() || !step.agent.has_step_input())
}

/// Without this, the first file that the model writes would bring a moved folder back.
async fn require_folder(agent: &Agent) -> Result<()> {
    let (id, cwd) = (agent.id(), agent.session.cwd());
    match agent.ctx.require::<Agents>()?.existing_folder(cwd).await {
        Err(error) if failure_of(&error).code == "INVALID_CWD" => Err(fail!(
            "INVALID_CWD",
            "{error}. If it has moved, go on in a copy: `dsh sessions fork {id} --cwd FOLDER`"
        )),
        found => found.map(drop),
    }
}

/// On an error the step stays open, and whoever ends the turn closes it.
async fn run_step(step: &Step, entered: Vec<Message>) -> Result<StepOutcome> {
    let (session, turn, number) = (&step.agent.session, step.turn.number, step.number);
    session.append(&StepStart { turn, step: number });
    for message in entered {
        session.append_to_history(&UserMessage(message), SurfaceOp::Append)?;
    }
    if number == 1 {
        require_folder(&step.agent).await?;
    }
    let mut outcome = StepOutcome::default();
    if let Some(Reply { message, usage, truncated, dropped_calls }) = model::ask(step).await? {
        let calls: Vec<_> = message.tool_calls().cloned().collect();
        let interrupted = step.turn.cancel.is_cancelled();
        let logged = AssistantMessage { turn, step: number, message, usage, interrupted };
        session.append_to_history(&logged, SurfaceOp::Append)?;
        if !dropped_calls.is_empty() {
            session
                .append_to_history(&UserMessage(cut_off_note(&dropped_calls)), SurfaceOp::Append)?;
        }
        outcome = StepOutcome { owes_response: tool_calls::run(step, &calls).await?, truncated };
    }
    session.append(&StepEnd { turn, step: number });
    Ok(outcome)
}

fn cut_off_note(dropped: &[ToolCall]) -> Message {
    let names: Vec<_> = dropped.iter().map(|call| call.name.as_str()).collect();
    let text = format!(
        "Your last reply was cut off by the output token limit, so none of its tool calls ({}) ran. \
         Split the work into smaller calls.",
        names.join(", ")
    );
    plugin_message(StepLoop::NAME, text)
}
