use std::sync::Arc;

use dsh_protocol::Failure;
use dsh_protocol::events::{ToolError, ToolMeta, ToolProgress, ToolResult};
use dsh_protocol::interaction::ApprovalRequest;
use dsh_protocol::message::{Block, Message, Source};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::agent::Agent;
use crate::credentials::Credentials;
use crate::session::message;

/// What a call may do. Only `Read` calls run beside others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Changes only the session, or waits for somebody.
    Session,
    /// Changes files through `ctx.fs`.
    Write,
    /// Runs a program, which may read or change anything on the disk.
    Execute,
}

pub struct Call {
    pub agent: Arc<Agent>,
    pub turn: u32,
    pub step: u32,
    pub id: String,
    pub name: String,
    pub arguments: Value,
    pub access: Access,
    /// A tool is never dropped: when this fires it must stop its work and return.
    pub cancel: CancellationToken,
}

impl Call {
    /// Asks for the call as a whole, showing all its arguments.
    pub fn approval_request(&self) -> ApprovalRequest {
        let shell_line = self.arguments["command"].as_str().filter(|_| self.name == "bash");
        let command = shell_line.map_or_else(|| format!("{:#}", self.arguments), str::to_owned);
        ApprovalRequest {
            title: format!("Run the tool {}", self.name),
            command: Some(command),
            ..ApprovalRequest::default()
        }
    }

    /// Shows people output of the running call. It is logged, so the tool bounds how much it sends.
    pub fn progress(&self, text: impl Into<String>) {
        let (turn, step, call_id) = (self.turn, self.step, self.id.clone());
        let mut text = text.into();
        if let Some(credentials) = self.agent.ctx.lookup::<dyn Credentials>() {
            text = credentials.redact(&text);
        }
        self.agent.session.append(&ToolProgress { turn, step, call_id, text });
    }
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub content: Vec<Block>,
    /// The failure's code, if the call failed.
    pub error: Option<String>,
    pub meta: ToolMeta,
    /// Messages for the model that follow all of the step's results.
    pub context: Vec<Message>,
    /// The model owes no response to this result.
    pub concludes_turn: bool,
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![Block::text(text)], ..Self::default() }
    }

    pub fn with_meta(self, meta: ToolMeta) -> Self {
        Self { meta, ..self }
    }

    /// Adds a paragraph to what the model reads.
    pub fn note(&mut self, text: impl Into<String>) {
        self.content.push(Block::text(text));
    }

    pub fn into_event(self, turn: u32, step: u32, call_id: String) -> ToolResult {
        let is_error = self.error.is_some();
        let result =
            Block::ToolResult { tool_call_id: call_id.clone(), content: self.content, is_error };
        ToolResult {
            turn,
            step,
            message: message(Source::Tool { call_id }, vec![result]),
            error: self.error.map(|code| ToolError { code }),
            meta: (self.meta != ToolMeta::default()).then_some(self.meta),
        }
    }
}

impl From<Failure> for Output {
    fn from(failure: Failure) -> Self {
        Self { error: Some(failure.code), ..Self::text(format!("Error: {}", failure.message)) }
    }
}

impl From<anyhow::Error> for Output {
    fn from(error: anyhow::Error) -> Self {
        crate::failure_of(&error).into()
    }
}
