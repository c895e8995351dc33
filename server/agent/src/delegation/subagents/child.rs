//! The providers `spawn` and `fork`: an agent of this process, with a session of its own.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::agent::events::TurnEnded;
use dsh_core::agent::{Agent, Agents};
use dsh_core::llm::Llm;
use dsh_core::session::plugin_message;
use dsh_core::subagents::{Report, SubagentProvider, Subagents, Task};
use dsh_core::tools::{Execute, Tools};
use dsh_kernel::{Context, Next, Plugin, Service};
use dsh_protocol::events::{CancelCause, EventData, ModelSelected, SurfaceOp};
use dsh_protocol::message::{Message, Role};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::STOPPED;

pub(super) const SPAWN: &str = "spawn";
pub(super) const FORK: &str = "fork";

/// In the first message and not the system prompt, so that a fork extends its parent's request.
const BRIEFING: &str = "You are a subagent. Do only the task below, which another agent gave you. \
    Nobody can answer a question or approve anything. Your last reply is all that the other agent \
    sees: put in it what you found or changed, with paths, and what is left undone.";

pub(super) struct Children;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// Tools that a fresh child is not offered. A fork's list is its parent's, to share its cache.
    withheld_tools: Vec<String>,
}

struct Child {
    inherits_history: bool,
    withheld_tools: Arc<[String]>,
}

/// A message that a fork took over from its parent.
#[derive(Serialize, Deserialize)]
struct Inherited {
    message: Message,
}

impl EventData for Inherited {
    const TYPE: &'static str = "subagent/inherited";
}

impl Plugin for Children {
    const NAME: &'static str = "subagent-children";
    const NEEDS: &'static [&'static str] = &[<dyn Subagents>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let subagents = ctx.get::<dyn Subagents>()?;
        let fresh = Child { inherits_history: false, withheld_tools: config.withheld_tools.into() };
        subagents.register(ctx, SPAWN, Arc::new(fresh))?;
        let fork = Child { inherits_history: true, withheld_tools: Arc::default() };
        subagents.register(ctx, FORK, Arc::new(fork))
    }
}

#[async_trait]
impl SubagentProvider for Child {
    async fn run(&self, task: &Arc<Task>, prompt: String) -> Result<Report> {
        let parent = &task.call.agent;
        let child = parent.ctx.require::<Agents>()?.create_child(parent, task.id.clone()).await?;
        let report = async {
            self.equip(&child, parent)?;
            work(&child, task, prompt).await
        };
        let report = report.await;
        child.dispose().await;
        report
    }
}

impl Child {
    fn equip(&self, child: &Agent, parent: &Arc<Agent>) -> Result<()> {
        child.session.append(&ModelSelected(parent.ctx.require::<Llm>()?.config_for(parent)?));
        let tools = parent.ctx.require::<Tools>()?;
        let mut offered: Vec<_> = tools.schemas(parent).into_iter().map(|tool| tool.name).collect();
        offered.retain(|name| !self.withheld_tools.contains(name));
        tools.mask(&child.ctx, move |name| offered.iter().any(|offered| offered == name))?;
        if self.inherits_history {
            let history = parent.session.history();
            // The newest reply holds the call that asks for this fork, and that has no result yet.
            let end = history.iter().rposition(|message| message.role == Role::Assistant);
            for message in &history[..end.unwrap_or(history.len())] {
                let inherited = Inherited { message: Message::clone(message) };
                child.session.append_to_history(&inherited, SurfaceOp::Append)?;
            }
        }
        Ok(())
    }
}

/// Ends when the child is idle, which may take further turns if it has subagents of its own.
async fn work(child: &Agent, task: &Arc<Task>, prompt: String) -> Result<Report> {
    let watcher = task.clone();
    child.ctx.wrap(move |event: Execute, next: Next<Execute>| {
        let call = &event.call;
        let subject = crate::chat::title_of(&call.arguments.to_string());
        watcher.progress(&format!("{} {subject}", call.name));
        next.run(event)
    })?;
    let last = Arc::new(Mutex::new(Report { reason: STOPPED, text: String::new() }));
    let seen = last.clone();
    child.ctx.on(move |ended: &TurnEnded| {
        let result = ended.outcome.result.clone();
        *seen.lock() = Report { reason: result.reason, text: result.text };
    })?;
    child.followup(plugin_message("subagent", format!("{BRIEFING}\n\n{prompt}")));
    if task.cancel.run_until_cancelled(child.idle()).await.is_none() {
        child.cancel(CancelCause::Parent);
        // Disposal also refuses whatever would wake it again.
        child.dispose().await;
    }
    Ok(last.lock().clone())
}
