//! Parameters and results of the session, agent, command and completion methods.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::events::{SessionEvent, SessionHeader, TurnEndReason};
use crate::message::{Attachment, Image};
use crate::model::Usage;
use crate::view::{Node, SessionState, ViewOp};
use crate::{is_false, wire_enums, wire_structs};

wire_structs! {
    /// What each side puts under `capabilities.experimental.dsh`.
    #[derive(Default)]
    pub struct Capabilities {
        pub version: u32,
        /// A person will answer approvals and questions.
        #[serde(default, skip_serializing_if = "is_false")]
        pub approvals: bool,
        /// The client serves `dsh/buffer/*`.
        #[serde(default, skip_serializing_if = "is_false")]
        pub buffers: bool,
        /// The client serves `dsh/editor/diagnostics` and `dsh/editor/lsp`.
        #[serde(default, skip_serializing_if = "is_false")]
        pub languages: bool,
    }

    pub struct SessionRef {
        pub session_id: String,
    }

    pub struct NewSessionParams {
        /// An absolute path. Default: the first workspace folder.
        pub cwd: Option<String>,
        pub preset: Option<String>,
        /// `provider/model`, or a model of the default provider.
        pub model: Option<String>,
    }

    pub struct OpenSessionParams {
        pub session_id: String,
        /// Events after this one follow as notifications; -1 asks for all. Default: `lastSeq`.
        pub after_seq: Option<i64>,
    }

    /// Opening a session again starts its subscription afresh.
    pub struct OpenedSession {
        pub session_id: String,
        pub header: SessionHeader,
        pub status: AgentStatus,
        /// -1 when the log is empty.
        pub last_seq: i64,
        /// The newest page, oldest first.
        pub nodes: Vec<Node>,
        pub has_more: bool,
        pub state: SessionState,
    }

    pub struct EventsParams {
        pub session_id: String,
        pub after_seq: Option<i64>,
        /// Default: 100,000. A page also ends after 16 MiB.
        pub limit: Option<usize>,
    }

    pub struct NodesParams {
        pub session_id: String,
        /// The id of the oldest node that the client has.
        pub before: Option<String>,
        pub limit: Option<usize>,
    }

    #[derive(Default)]
    pub struct NodePage {
        pub nodes: Vec<Node>,
        pub has_more: bool,
    }

    #[derive(Default)]
    pub struct ListParams {
        pub cwd: Option<String>,
        /// Text to find in titles and messages.
        pub query: Option<String>,
        pub cursor: Option<String>,
        pub limit: Option<usize>,
    }

    /// Newest first.
    pub struct SessionList {
        pub sessions: Vec<SessionSummary>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cursor: Option<String>,
    }

    pub struct SessionSummary {
        pub session_id: String,
        pub title: String,
        pub cwd: String,
        pub updated_at: u64,
        /// The text around a match of `query`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub snippet: Option<String>,
    }

    pub struct ForkParams {
        pub session_id: String,
        /// The last event to copy, which must lie between turns. Default: the newest.
        pub boundary: Option<i64>,
        pub child_session_id: Option<String>,
    }

    pub struct ExportParams {
        pub session_id: String,
        #[serde(default)]
        pub format: ExportFormat,
    }

    pub struct Text {
        pub text: String,
    }

    pub struct SendParams {
        pub session_id: String,
        pub content: Content,
        #[serde(default)]
        pub mode: SendMode,
    }

    pub struct Sent {
        pub message_id: String,
    }

    pub struct DiscardParams {
        pub session_id: String,
        pub message_id: String,
    }

    pub struct Discarded {
        /// The user's messages that left the queue, whole and in order, to go back to the prompt.
        pub content: Vec<ContentBlock>,
    }

    pub struct RunParams {
        pub session_id: String,
        pub content: Content,
    }

    pub struct RunResult {
        pub reason: TurnEndReason,
        /// The turn's last reply that had text.
        pub text: String,
        /// Of the agent's own replies. The meter also counts summaries and subagents.
        pub usage: Usage,
    }

    pub struct StatusChanged {
        pub session_id: String,
        pub status: AgentStatus,
    }

    pub struct StateChanged {
        pub session_id: String,
        pub state: SessionState,
    }

    pub struct CommandList {
        pub commands: Vec<CommandInfo>,
    }

    pub struct CommandInfo {
        /// Without the slash.
        pub name: String,
        pub description: String,
        /// The arguments, such as `[turn] [code|chat]`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub usage: String,
    }

    pub struct CommandParams {
        pub session_id: String,
        pub line: String,
    }

    /// `text` also reaches the conversation as a `command` node, unless it is empty or there
    /// are `choices`.
    #[derive(Default)]
    pub struct CommandResult {
        pub ok: bool,
        /// Markdown.
        #[serde(default)]
        pub text: String,
        /// Offer these in a picker, and run the chosen one's `line`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub choices: Vec<Choice>,
        /// What the client should do now, in order. It skips those that it does not know.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub actions: Vec<ClientAction>,
    }

    #[derive(Default)]
    pub struct Choice {
        pub label: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub description: String,
        pub line: String,
        #[serde(default, skip_serializing_if = "is_false")]
        pub current: bool,
    }

    pub struct CompleteParams {
        pub session_id: String,
        pub text: String,
        /// An offset into `text`, in UTF-16 code units.
        pub cursor: usize,
    }

    /// Already filtered, best first.
    pub struct Completions {
        pub items: Vec<Completion>,
    }

    pub struct Completion {
        pub label: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub detail: String,
        pub kind: CompletionKind,
        /// Replaces the text from `start` to the cursor.
        pub insert_text: String,
        /// In UTF-16 code units.
        pub start: usize,
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventPage {
    pub events: Vec<Arc<SessionEvent>>,
    pub has_more: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventBatch {
    pub session_id: String,
    pub events: Vec<Arc<SessionEvent>>,
    /// The node changes that the events cause.
    pub view: Vec<ViewOp>,
}

wire_enums! {
    #[serde(untagged, expecting = "content must be a string, or a list of text, image and file blocks")]
    pub enum Content {
        Text(String),
        Blocks(Vec<ContentBlock>),
    }

    #[serde(tag = "type")]
    pub enum ContentBlock {
        Text { text: String },
        Image(Image),
        File(Attachment),
    }

    #[derive(Copy, Eq, Default)]
    pub enum SendMode {
        /// Starts a turn of its own, after the running one.
        #[default]
        Followup,
        /// Joins the running turn at its next step, or starts one.
        Steer,
        /// Joins the next step, but wakes nobody.
        Inject,
    }

    #[derive(Copy, Eq)]
    pub enum AgentStatus {
        Idle,
        Running,
    }

    #[derive(Copy, Eq, Default)]
    pub enum ExportFormat {
        #[default]
        Markdown,
        Jsonl,
    }

    #[serde(tag = "type")]
    pub enum ClientAction {
        /// Switch to this session, with `dsh/session/open`.
        OpenSession { session_id: String },
        /// Put this text in the prompt, unless the user has typed there.
        SetPrompt { text: String },
        /// Show the pending hunks.
        ShowReview,
        OpenFile { uri: String },
        OpenUrl { url: String },
    }

    #[derive(Copy, Eq)]
    pub enum CompletionKind {
        Command,
        Argument,
        File,
        Folder,
        Mention,
    }
}

impl CommandResult {
    pub fn done(text: impl Into<String>) -> Self {
        Self { ok: true, text: text.into(), ..Self::default() }
    }

    pub fn failed(text: impl Into<String>) -> Self {
        Self { ok: false, ..Self::done(text) }
    }

    /// `prompt` heads the picker.
    pub fn choose(prompt: impl Into<String>, choices: Vec<Choice>) -> Self {
        Self { choices, ..Self::done(prompt) }
    }

    pub fn then(mut self, action: ClientAction) -> Self {
        self.actions.push(action);
        self
    }
}
