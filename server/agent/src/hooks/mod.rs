//! Shell commands at fixed points of a turn, configured in Claude Code's `hooks.json` format.

mod file;
mod run;

use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::agent::events::{Entry, PreStep, Step, Stop, TurnStopping};
use dsh_core::host::Host;
use dsh_core::launch::Home;
use dsh_core::session::plugin_message;
use dsh_core::subagents::{SubagentStarting, SubagentStopped, Task};
use dsh_core::tools::{Call, Decision, Output, PostExecute, PreExecute};
use dsh_kernel::{Context, Next, NoConfig, Plugin, Service};
use dsh_protocol::events::{CancelCause, RequestSent};
use dsh_protocol::interaction::ApprovalRequest;
use dsh_protocol::message::{Source, text_of};
use parking_lot::Mutex;
use serde_json::{Value, json};

use file::{Hook, Point};
use run::Verdict;

/// How often `Stop` hooks may prolong one turn.
const MAX_CONTINUATIONS: u32 = 8;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![Hooks]
}

struct Hooks;

#[derive(Default)]
struct SessionHooks {
    /// As read when the turn began.
    hooks: Vec<Arc<Hook>>,
    has_started: bool,
    continuations: u32,
}

impl Plugin for Hooks {
    const NAME: &'static str = "hooks";
    const NEEDS: &'static [&'static str] = &[Home::KEY, Host::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        // First, so that a refused prompt has gathered no context.
        ctx.with_priority(-50).wrap(before_step)?;
        ctx.wrap(before_tool)?;
        ctx.wrap(after_tool)?;
        ctx.wrap(before_subagent)?;
        ctx.on_parallel(after_subagent)?;
        Ok(ctx.on_serial(before_stop)?)
    }
}

fn state(agent: &Agent) -> Arc<Mutex<SessionHooks>> {
    agent.session.local()
}

fn matching(agent: &Agent, point: Point, subject: &str) -> Vec<Arc<Hook>> {
    let is_about_the_user =
        matches!(point, Point::SessionStart | Point::UserPromptSubmit | Point::Stop);
    if is_about_the_user && agent.parent().is_some() {
        return Vec::new();
    }
    state(agent).lock().hooks.iter().filter(|hook| hook.applies(point, subject)).cloned().collect()
}

async fn at_step(step: &Step, point: Point, subject: &str, input: Value) -> Verdict {
    run::all(&step.agent, &step.turn.cancel, matching(&step.agent, point, subject), input).await
}

async fn before_step(mut event: PreStep, next: Next<PreStep>) -> Result<Entry> {
    let (step, mut verdicts) = (event.step.clone(), Vec::new());
    if step.number == 1 {
        // A file that cannot be read fails the turn: its hooks may be what keeps the agent in bounds.
        let fresh =
            SessionHooks { hooks: file::load(&step.agent)?, has_started: true, continuations: 0 };
        if !std::mem::replace(&mut *state(&step.agent).lock(), fresh).has_started {
            let source = if step.agent.session.newest_event::<RequestSent>().is_some() {
                "resume"
            } else {
                "startup"
            };
            verdicts.push(Verdict {
                block: None,
                ..at_step(&step, Point::SessionStart, source, json!({"source": source})).await
            });
        }
    }
    for message in event.input.iter().filter(|message| message.source == Source::User) {
        verdicts.push(
            at_step(&step, Point::UserPromptSubmit, "", json!({"prompt": message.text()})).await,
        );
    }
    for verdict in verdicts.into_iter().rev() {
        if let Some(reason) = verdict.block.or(verdict.halt) {
            return Ok(Entry::Reject(reason));
        }
        event
            .input
            .splice(..0, verdict.context.into_iter().map(|text| plugin_message(Hooks::NAME, text)));
    }
    next.run(event).await
}

async fn at_tool(call: &Call, point: Point, output: Option<&Output>) -> Verdict {
    let name = file::foreign_name(&call.name);
    let hooks = matching(&call.agent, point, &name);
    if hooks.is_empty() {
        return Verdict::default();
    }
    let mut input =
        json!({"tool_name": name, "tool_input": call.arguments, "tool_use_id": call.id});
    // Scripts written for this format expect an absolute path.
    if let Some(path) = call.arguments["file_path"].as_str() {
        input["tool_input"]["file_path"] = json!(call.agent.session.cwd().join(path));
    }
    if let Some(output) = output {
        input["tool_response"] = text_of(&output.content).into();
    }
    let verdict = run::all(&call.agent, &call.cancel, hooks, input).await;
    if verdict.halt.is_some() {
        call.agent.cancel(CancelCause::Hook);
    }
    verdict
}

/// A hook's `allow` skips nothing: later listeners and the sandbox still have their say.
async fn before_tool(event: PreExecute, next: Next<PreExecute>) -> Result<Decision> {
    let call = event.call.clone();
    let verdict = at_tool(&call, Point::PreToolUse, None).await;
    verdict
        .context
        .into_iter()
        .for_each(|text| call.agent.inject(plugin_message(Hooks::NAME, text)));
    if let Some(reason) = verdict.block.or(verdict.halt) {
        return Ok(Decision::Deny(format!("a hook refused this call: {reason}")));
    }
    Ok(match (next.run(event).await?, verdict.ask) {
        (Decision::Allow, Some(reason)) => {
            Decision::Ask(ApprovalRequest { reason: Some(reason), ..call.approval_request() })
        }
        (decision, _) => decision,
    })
}

async fn after_tool(mut event: PostExecute, next: Next<PostExecute>) -> Result<Output> {
    if event.output.error.is_none() {
        let verdict = at_tool(&event.call, Point::PostToolUse, Some(&event.output)).await;
        verdict
            .block
            .into_iter()
            .chain(verdict.context)
            .for_each(|text| event.output.note(format!("A hook says: {text}")));
    }
    next.run(event).await
}

/// These hooks cannot block.
async fn at_subagent(task: &Task, point: Point, mut input: Value) -> Vec<String> {
    let parent = &task.call.agent;
    (input["agent_id"], input["agent_type"]) = (json!(task.id), json!(task.provider));
    run::all(parent, &task.cancel, matching(parent, point, &task.provider), input).await.context
}

async fn before_subagent(
    mut event: SubagentStarting,
    next: Next<SubagentStarting>,
) -> Result<String> {
    for text in at_subagent(&event.task, Point::SubagentStart, json!({})).await {
        event.prompt += &format!("\n\n{text}");
    }
    next.run(event).await
}

async fn after_subagent(event: Arc<SubagentStopped>) -> Result<()> {
    let input = json!({"stop_hook_active": false, "last_assistant_message": event.report.text});
    at_subagent(&event.task, Point::SubagentStop, input).await;
    Ok(())
}

async fn before_stop(event: Arc<TurnStopping>) -> Result<Option<Stop>> {
    let (agent, continuations) = (&event.step.agent, state(&event.step.agent).lock().continuations);
    let verdict =
        at_step(&event.step, Point::Stop, "", json!({"stop_hook_active": continuations > 0})).await;
    if event.step.turn.cancel.is_cancelled() {
        return Ok(None);
    }
    match verdict.block.filter(|_| verdict.halt.is_none()) {
        Some(_) if continuations >= MAX_CONTINUATIONS => {
            agent.warn_once("A `Stop` hook kept prolonging the turn, so the turn was ended.")
        }
        Some(reason) => {
            state(agent).lock().continuations += 1;
            agent.steer(plugin_message(
                Hooks::NAME,
                format!("A hook says that you are not done: {reason}"),
            ));
        }
        None => {}
    }
    Ok(verdict.halt.map(|_| Stop))
}
