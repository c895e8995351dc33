//! What any connection can add to the agent, and how the server then calls on it.

use serde_json::Value;

use crate::message::Message;
use crate::model::{Chunk, ModelConfig, Purpose, RequestHeader};
use crate::session::RunResult;
use crate::view::Renderer;
use crate::{Failure, wire_enums, wire_structs};

wire_structs! {
    /// All of it is registered, or none. It is undone when the connection closes.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct RegisterParams {
        /// Only this session's agent sees the registration. Default: every agent.
        pub session_id: Option<String>,
        pub tools: Vec<PluginTool>,
        pub commands: Vec<PluginCommand>,
        pub prompt_sections: Vec<PromptSection>,
        pub providers: Vec<Provider>,
        pub listeners: Vec<Listener>,
        pub renderers: Vec<Renderer>,
    }

    pub struct PluginTool {
        pub name: String,
        pub description: String,
        /// A JSON Schema of type `object`. Arguments are checked against it.
        pub parameters: Value,
        /// It changes nothing, so it may run beside other calls, and in read-only sessions.
        #[serde(default)]
        pub read_only: bool,
        /// Default: 60,000.
        pub timeout_ms: Option<u64>,
    }

    pub struct PluginCommand {
        /// Without the slash.
        pub name: String,
        pub description: String,
        #[serde(default)]
        pub usage: String,
    }

    pub struct PromptSection {
        pub name: String,
        pub text: String,
        /// Lower comes first: the persona is -100, tool guidance 100 to 199.
        #[serde(default)]
        pub order: i32,
    }

    /// A model adapter, chosen as `provider/model`.
    pub struct Provider {
        pub provider: String,
        pub models: Vec<ProviderModel>,
    }

    pub struct ProviderModel {
        pub id: String,
        pub context_window: Option<u64>,
    }

    pub struct Listener {
        pub event: ListenerEvent,
        /// Lower runs earlier; built-in listeners are mostly at 0.
        #[serde(default)]
        pub priority: i32,
        /// Default: 10,000.
        pub timeout_ms: Option<u64>,
    }

    pub struct Registration {
        pub registration_id: String,
    }

    /// A session event of the plugin's own. The model never sees it.
    pub struct AppendParams {
        pub session_id: String,
        /// Starts with `plugin/`.
        #[serde(rename = "type")]
        pub kind: String,
        #[serde(flatten)]
        pub event: PluginEventData,
    }

    /// The `data` of a `plugin/*` session event.
    pub struct PluginEventData {
        #[serde(default)]
        pub data: Value,
        /// How it shows in the conversation, if at all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub node: Option<PluginNode>,
    }

    pub struct PluginNode {
        /// A later event of the same type with the same id replaces the node.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub id: Option<String>,
        /// Markdown, for clients that have no renderer for the event's type.
        pub text: String,
    }

    pub struct PluginToolParams {
        pub session_id: String,
        /// The session's folder.
        pub cwd: String,
        pub call_id: String,
        pub name: String,
        pub arguments: Value,
    }

    pub struct PluginToolResult {
        pub content: crate::session::Content,
        #[serde(default)]
        pub is_error: bool,
    }

    pub struct PluginCommandParams {
        pub session_id: String,
        pub name: String,
        pub input: String,
    }

    pub struct PluginModelParams {
        /// For `dsh/plugin/chunk`.
        pub stream_id: String,
        pub header: RequestHeader,
        pub messages: Vec<Message>,
    }

    /// Ends the reply. Without a `finish` chunk, it ends as `stop`.
    #[derive(Default)]
    pub struct PluginModelResult {
        /// These follow any that were streamed.
        #[serde(default)]
        pub chunks: Vec<Chunk>,
    }

    pub struct PluginChunk {
        pub stream_id: String,
        pub chunk: Chunk,
    }

    /// Each event sets the fields that concern it.
    #[derive(Default)]
    pub struct ListenerParams {
        pub event: ListenerEvent,
        /// Of the registration that holds the listener.
        pub registration_id: String,
        pub session_id: String,
        pub cwd: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub turn: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub step: Option<u32>,
        /// `agent/pre-step`: what is about to enter. `llm/stream`: the request's history.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub messages: Option<Vec<Message>>,
        /// `agent/request`, `agent/request-error`, `llm/stream`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub config: Option<ModelConfig>,
        /// `agent/request-error`, with this step's earlier failures first.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failures: Option<Vec<Failure>>,
        /// `llm/stream`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub purpose: Option<Purpose>,
        /// `tools/*`: the same at each stage of one call.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub call_id: Option<String>,
        /// `tools/*`: the tool's name.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub name: Option<String>,
        /// `tools/*`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub arguments: Option<Value>,
        /// `tools/post-execute`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub result: Option<PluginToolResult>,
        /// `fs/access`: the canonical path.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        /// `fs/access`: the change, for a write.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub diff: Option<String>,
        /// `agent/turn-ended`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub outcome: Option<RunResult>,
    }

    /// Null or `{}` lets the event go on unchanged. A field that the event does not take is an
    /// error, so that a misspelt or misplaced denial never allows.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct ListenerResult {
        /// `agent/pre-step`, `tools/pre-execute`, `fs/access`: refuses, for this reason.
        pub deny: Option<String>,
        /// `tools/pre-execute`: needs the user's approval, for this reason.
        pub ask: Option<String>,
        /// Text for the model. It enters the step (`agent/pre-step`, `agent/created`), follows the
        /// result (`tools/post-execute`), or prolongs the turn (`agent/turn-stopping`).
        pub context: Option<String>,
        /// `agent/pre-step`: these enter in place of the given ones.
        pub messages: Option<Vec<Message>>,
        /// `agent/request`: the settings to use.
        pub config: Option<ModelConfig>,
        /// `agent/request-error`: makes the request again.
        pub retry: bool,
        /// `llm/stream`: the reply, with no request made.
        pub chunks: Option<Vec<Chunk>>,
        /// `tools/execute`: the result, with the tool not run. `tools/post-execute`: replaces it.
        pub result: Option<PluginToolResult>,
        /// `agent/turn-stopping`: ends the turn whatever later listeners want.
        pub stop: bool,
    }
}

wire_enums! {
    #[derive(Copy, Eq, Default)]
    pub enum ListenerEvent {
        #[default]
        #[serde(rename = "agent/created")]
        AgentCreated,
        #[serde(rename = "agent/pre-step")]
        PreStep,
        #[serde(rename = "agent/request")]
        Request,
        #[serde(rename = "agent/request-error")]
        RequestError,
        #[serde(rename = "llm/stream")]
        LlmStream,
        #[serde(rename = "tools/pre-execute")]
        PreExecute,
        #[serde(rename = "tools/execute")]
        Execute,
        #[serde(rename = "tools/post-execute")]
        PostExecute,
        #[serde(rename = "fs/access")]
        FsAccess,
        #[serde(rename = "agent/turn-stopping")]
        TurnStopping,
        #[serde(rename = "agent/turn-ended")]
        TurnEnded,
    }
}

/// Every session event type that a connection may append starts with this.
pub const EVENT_PREFIX: &str = "plugin/";
