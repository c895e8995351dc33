//! The entries of a session log.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::interaction::{ApprovalAsked, ApprovalDecided, QuestionAnswered, QuestionAsked};
use crate::message::Message;
use crate::model::{Chunk, ModelConfig, RequestHeader, Usage};
use crate::{Failure, RawJson, is_false, wire_enums, wire_structs};

/// The version of the stored session format.
pub const LOG_VERSION: u32 = 1;

/// One log entry. `data` stays as the JSON that was logged, so unknown types survive verbatim.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionEvent {
    /// Gapless, from 0.
    pub seq: u64,
    /// Milliseconds since the Unix epoch.
    pub time: u64,
    #[serde(rename = "type")]
    pub kind: Cow<'static, str>,
    #[schemars(with = "serde_json::Value")]
    pub data: RawJson,
    /// Whether a reader that does not know the type may skip the event.
    #[serde(default, skip_serializing_if = "is_false")]
    pub ignorable: bool,
    /// How the event changes what the model sees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surface_op: Option<SurfaceOp>,
}

impl SessionEvent {
    pub fn is<E: EventData>(&self) -> bool {
        self.kind == E::TYPE
    }

    /// The payload, if the event has type `E`.
    pub fn parse<E: EventData>(&self) -> Option<E> {
        self.is::<E>().then(|| self.data.parse().ok())?
    }
}

/// The payload of one event type. Plugins add types by implementing this.
pub trait EventData: Serialize + DeserializeOwned {
    const TYPE: &'static str;
    /// Whether a session that holds this event may open without the plugin that wrote it.
    const IGNORABLE: bool = true;
}

wire_enums! {
    #[derive(Copy)]
    #[serde(tag = "op")]
    pub enum SurfaceOp {
        /// The event's message joins the end of the history.
        Append,
        /// The event's message stands in for the history from event `start` through event `end`.
        Replace { start: u64, end: u64 },
        /// The history becomes what it was just before event `before`.
        Restore { before: u64 },
    }

    #[serde(tag = "kind")]
    pub enum TurnEndReason {
        Completed,
        /// A plugin refused the input, or stopped the turn.
        Blocked { reason: String },
        MaxTokens,
        Error { error: Failure },
        Aborted { reason: CancelCause },
        /// The process died; written when the session is next opened.
        Interrupted,
    }

    #[derive(Copy, Eq)]
    pub enum CancelCause {
        User,
        Parent,
        Hook,
        Disposed,
    }

    #[derive(Copy, Eq)]
    pub enum InboxTarget {
        NextTurn,
        NextStep,
    }

    #[derive(Copy, Eq)]
    pub enum SpliceOutcome {
        Canceled,
    }

    #[derive(Copy, Eq)]
    pub enum HeaderReason {
        Initial,
        Change,
    }
}

wire_structs! {
    /// The first line of a session file. It never changes.
    pub struct SessionHeader {
        pub version: u32,
        pub id: String,
        pub created_at: u64,
        pub cwd: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub parent_session: Option<String>,
        /// How many events were copied from the parent.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub seed_length: Option<u64>,
        /// For a subagent: the session that started it, and with which it is deleted.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub delegated_by: Option<String>,
    }

    pub struct TurnStart {
        pub turn: u32,
    }

    pub struct TurnEnd {
        pub turn: u32,
        pub reason: TurnEndReason,
    }

    pub struct StepStart {
        pub turn: u32,
        pub step: u32,
    }

    pub struct StepEnd {
        pub turn: u32,
        pub step: u32,
    }

    #[serde(transparent)]
    pub struct UserMessage(pub Message);

    pub struct AssistantChunk {
        pub turn: u32,
        pub step: u32,
        pub chunk: Chunk,
    }

    pub struct AssistantMessage {
        pub turn: u32,
        pub step: u32,
        pub message: Message,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub usage: Option<Usage>,
        #[serde(default, skip_serializing_if = "is_false")]
        pub interrupted: bool,
    }

    pub struct ToolCalled {
        pub turn: u32,
        pub step: u32,
        pub call_id: String,
        pub name: String,
        pub arguments: String,
    }

    /// Output of a tool that still runs. For people only.
    pub struct ToolProgress {
        pub turn: u32,
        pub step: u32,
        pub call_id: String,
        pub text: String,
    }

    pub struct ToolResult {
        pub turn: u32,
        pub step: u32,
        pub message: Message,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub error: Option<ToolError>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub meta: Option<ToolMeta>,
    }

    pub struct ToolError {
        pub code: String,
    }

    /// What a tool card shows beside the result. The model never sees it.
    #[derive(Default)]
    pub struct ToolMeta {
        /// The absolute path that the call was about.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        /// From 1.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub line: Option<u64>,
        /// Unified diff hunks, with no file header.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub diff: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub exit_code: Option<i32>,
    }

    pub struct HeaderLogged {
        pub header: RequestHeader,
        pub reason: HeaderReason,
    }

    /// Precedes each model request: the BLAKE3 digest of its header and messages.
    pub struct RequestSent {
        pub turn: u32,
        pub step: u32,
        pub digest: String,
    }

    /// The user's choice of model, which holds from the next request on.
    #[serde(transparent)]
    pub struct ModelSelected(pub ModelConfig);

    pub struct InboxSpliced {
        pub target: InboxTarget,
        pub start: usize,
        pub removed_count: usize,
        pub inserted: Vec<Message>,
        /// Present when the removed messages were discarded, not claimed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub outcome: Option<SpliceOutcome>,
    }

    /// A failed attempt will be repeated after `delayMs`; its chunks are void.
    pub struct LlmRetry {
        pub turn: u32,
        pub step: u32,
        pub retry: u32,
        pub max_retries: u32,
        pub delay_ms: u64,
        pub failure: Failure,
    }

    pub struct LlmRetryStarted {
        pub turn: u32,
        pub step: u32,
        pub retry: u32,
    }

    pub struct CommandRun {
        pub command_id: String,
        pub line: String,
    }

    pub struct CommandDone {
        pub command_id: String,
        pub line: String,
        pub ok: bool,
        pub text: String,
    }

    pub struct SessionTitle {
        pub title: String,
        /// The user chose it, so no provider replaces it.
        #[serde(default, skip_serializing_if = "is_false")]
        pub pinned: bool,
    }

    /// A Markdown line for people, which the model never sees.
    pub struct Notice {
        pub level: crate::view::Level,
        pub text: String,
    }
}

macro_rules! built_in_events {
    ($($name:literal => $data:ty,)*) => {
        $(impl EventData for $data {
            const TYPE: &'static str = $name;
            const IGNORABLE: bool = false;
        })*

        /// The event types that every reader knows.
        pub const BUILT_IN_TYPES: &[&str] = &[$($name),*];

        /// The entry of [`BUILT_IN_TYPES`] with this name.
        pub fn built_in_type(name: &str) -> Option<&'static str> {
            match name {
                $($name => Some($name),)*
                _ => None,
            }
        }

        pub(crate) fn schemas(
            generator: &mut schemars::SchemaGenerator,
        ) -> serde_json::Map<String, serde_json::Value> {
            [$(($name.to_owned(), generator.subschema_for::<$data>().into())),*].into_iter().collect()
        }
    };
}

built_in_events! {
    "turn/start" => TurnStart,
    "turn/end" => TurnEnd,
    "step/start" => StepStart,
    "step/end" => StepEnd,
    "user/message" => UserMessage,
    "assistant/chunk" => AssistantChunk,
    "assistant/message" => AssistantMessage,
    "tool/call" => ToolCalled,
    "tool/progress" => ToolProgress,
    "tool/result" => ToolResult,
    "request/header" => HeaderLogged,
    "request/sent" => RequestSent,
    "model/selected" => ModelSelected,
    "agent/inbox/spliced" => InboxSpliced,
    "llm/retry" => LlmRetry,
    "llm/retry-started" => LlmRetryStarted,
    "command/run" => CommandRun,
    "command/done" => CommandDone,
    "session/title" => SessionTitle,
    "session/notice" => Notice,
    "approval/asked" => ApprovalAsked,
    "approval/decided" => ApprovalDecided,
    "question/asked" => QuestionAsked,
    "question/answered" => QuestionAnswered,
}
