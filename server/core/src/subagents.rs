//! `ctx.subagents`: hands a task to another agent, and gets its report.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Context, Service, event};
use dsh_protocol::events::{EventData, TurnEndReason};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::credentials::Credentials;
use crate::text::one_line;
use crate::tools::Call;

const MAX_ACTION_BYTES: usize = 120;

pub struct Request {
    /// The provider's name, such as `spawn` or `fork`.
    pub provider: String,
    /// A few words for people.
    pub description: String,
    pub prompt: String,
    /// Stops the subagent, as cancelling its parent does.
    pub cancel: CancellationToken,
}

pub struct Task {
    /// Starts with the id of the parent's session. A provider that keeps a session uses it as the id.
    pub id: String,
    pub provider: String,
    /// The parent's call, which may have returned already.
    pub call: Arc<Call>,
    /// When this fires the provider must stop its work and return.
    pub cancel: CancellationToken,
}

impl Task {
    /// Shows people one thing that the subagent does, such as a tool call.
    pub fn progress(&self, action: &str) {
        let parent = &self.call.agent;
        let keys = parent.ctx.lookup::<dyn Credentials>();
        let action = keys.map_or_else(|| action.to_owned(), |keys| keys.redact(action));
        let (id, action) = (self.id.clone(), one_line(&action, MAX_ACTION_BYTES));
        parent.session.append(&SubagentActed { id, action });
    }
}

#[derive(Serialize, Deserialize)]
pub struct SubagentStarted {
    pub id: String,
    pub provider: String,
    pub description: String,
}

impl EventData for SubagentStarted {
    const TYPE: &'static str = "subagent/started";
}

#[derive(Serialize, Deserialize)]
pub struct SubagentActed {
    pub id: String,
    pub action: String,
}

impl EventData for SubagentActed {
    const TYPE: &'static str = "subagent/acted";
}

#[derive(Clone)]
pub struct Report {
    pub reason: TurnEndReason,
    /// The subagent's last words, however it ended.
    pub text: String,
}

#[async_trait]
pub trait SubagentProvider: Send + Sync + 'static {
    /// Must give the subagent no right that the parent lacks, and leave nothing of it running.
    async fn run(&self, task: &Arc<Task>, prompt: String) -> Result<Report>;
}

pub trait Subagents: Send + Sync + 'static {
    fn register(
        &self,
        ctx: &Context,
        name: &str,
        provider: Arc<dyn SubagentProvider>,
    ) -> Result<()>;

    /// Takes a place within the limits, or fails at once. The future does the work, and must be
    /// awaited to its end.
    fn start(&self, call: &Arc<Call>, request: Request) -> Result<BoxFuture<'static, Report>>;
}

impl Service for dyn Subagents {
    const KEY: &'static str = "subagents";
}

/// Decides a subagent's prompt. Like [`SubagentStopped`], it goes through the parent's context.
pub struct SubagentStarting {
    pub task: Arc<Task>,
    pub prompt: String,
}
event!(SubagentStarting, "subagent/starting", Waterfall -> String);

pub struct SubagentStopped {
    pub task: Arc<Task>,
    pub report: Report,
}
event!(SubagentStopped, "subagent/stopped", Parallel);
