//! What a client draws: keyed nodes folded from the log, and the state around them.

use serde_json::Value;

use crate::events::ToolMeta;
use crate::interaction::{Answer, ApprovalOutcome, ApprovalRequest, Question};
use crate::message::{Attachment, Image};
use crate::model::Usage;
use crate::{wire_enums, wire_structs};

/// The `data` of one node kind.
pub trait NodeData: serde::Serialize {
    const KIND: &'static str;
}

wire_structs! {
    /// One item of a conversation. A client shows an unknown `kind` by its Markdown `text`.
    pub struct Node {
        pub id: String,
        pub kind: String,
        pub text: String,
        pub data: Value,
    }

    /// A prompt; `text` is plain. `/rewind <turn>` and `/fork <turn>` go back to before it.
    pub struct UserNode {
        pub turn: u32,
        pub attachments: Vec<Attachment>,
        pub images: Vec<Image>,
    }

    /// The model's reply; `text` is Markdown.
    pub struct AssistantNode {
        pub streaming: bool,
    }

    /// The model's reasoning, shown folded.
    pub struct ReasoningNode {
        pub streaming: bool,
    }

    /// A tool call; `text` is its plain output, live while it runs and shortened when long.
    pub struct ToolNode {
        pub name: String,
        /// The main argument, such as the command or the path. May span lines.
        pub title: String,
        pub status: ToolStatus,
        #[serde(flatten)]
        pub meta: ToolMeta,
    }

    /// Plain text that a plugin showed the model, shown folded.
    pub struct ContextNode {
        pub plugin: String,
    }

    /// Pending while it has no `outcome`.
    pub struct ApprovalNode {
        pub approval_id: String,
        #[serde(flatten)]
        pub request: ApprovalRequest,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub outcome: Option<ApprovalOutcome>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub comment: Option<String>,
    }

    /// Pending while it has no `answers`.
    pub struct QuestionNode {
        pub question_id: String,
        pub questions: Vec<Question>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub answers: Option<Vec<Answer>>,
    }

    /// A retry, an error, a stop or the like; `text` is Markdown.
    pub struct NoticeNode {
        pub level: Level,
        /// The failure's code, such as `MISSING_CREDENTIAL`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub code: Option<String>,
    }

    /// A slash command; `text` is its Markdown result. It has no `ok` while it runs.
    pub struct CommandNode {
        pub line: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub ok: Option<bool>,
    }

    /// What a client shows around the conversation.
    #[derive(Default)]
    pub struct SessionState {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub title: Option<String>,
        pub controls: Vec<Control>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub meter: Option<Meter>,
        /// The user's messages that wait for the agent.
        pub queue: Vec<Queued>,
    }

    /// A setting of the session, such as `model`, `effort` or `permission`.
    pub struct Control {
        pub id: String,
        pub label: String,
        pub value: String,
        /// The command line that returns the choices.
        pub line: String,
    }

    #[derive(Default)]
    pub struct Meter {
        /// Totals over the session.
        pub usage: Usage,
        pub context_tokens: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub context_window: Option<u64>,
        /// Absent when a price is unknown.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cost_usd: Option<f64>,
    }

    pub struct Queued {
        pub message_id: String,
        pub text: String,
        pub mode: crate::session::SendMode,
    }

    /// A JavaScript module that draws one node kind in the chat.
    pub struct Renderer {
        pub kind: String,
        /// Its default export is called with the node and the element to fill.
        pub source: String,
    }

    pub struct RendererList {
        pub renderers: Vec<Renderer>,
    }
}

wire_enums! {
    #[serde(tag = "op")]
    pub enum ViewOp {
        /// Replaces the node with this id, or adds it at the end.
        Upsert { node: Node },
        /// Extends a node's `text`.
        Append { id: String, text: String },
        Remove { id: String },
    }

    #[derive(Copy, Eq)]
    pub enum ToolStatus {
        /// The model is still writing the arguments.
        Pending,
        Running,
        Done,
        Failed,
    }

    #[derive(Copy, Eq)]
    pub enum Level {
        Info,
        Warning,
        Error,
    }
}

macro_rules! node_kinds {
    ($($name:literal => $data:ty,)*) => {
        $(impl NodeData for $data {
            const KIND: &'static str = $name;
        })*

        pub(crate) fn schemas(generator: &mut schemars::SchemaGenerator) -> serde_json::Map<String, Value> {
            [$(($name.to_owned(), generator.subschema_for::<$data>().into())),*].into_iter().collect()
        }
    };
}

node_kinds! {
    "user" => UserNode,
    "assistant" => AssistantNode,
    "reasoning" => ReasoningNode,
    "tool" => ToolNode,
    "context" => ContextNode,
    "approval" => ApprovalNode,
    "question" => QuestionNode,
    "notice" => NoticeNode,
    "command" => CommandNode,
}
