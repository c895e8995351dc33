//! Every `dsh/*` method, with its parameters and result.

use schemars::SchemaGenerator;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Empty, editor, interaction, model, plugin, review, session, view};

pub trait Method: 'static {
    const NAME: &'static str;
    type Params: Serialize + DeserializeOwned + Send + Sync;
    /// `()` for a notification.
    type Result: Serialize + DeserializeOwned + Send;
}

macro_rules! methods {
    ($($group:literal { $(#[doc = $doc:literal] $marker:ident $name:literal ($params:ty) -> $result:ty;)* })*) => {
        $($(
            #[doc = $doc]
            pub struct $marker;

            impl Method for $marker {
                const NAME: &'static str = $name;
                type Params = $params;
                type Result = $result;
            }
        )*)*

        pub(crate) fn schemas(generator: &mut SchemaGenerator) -> Map<String, Value> {
            let mut groups = Map::new();
            $(
                let mut group = Map::new();
                $(group.insert($name.to_owned(), json!({
                    "description": $doc.trim(),
                    "params": generator.subschema_for::<$params>(),
                    "result": generator.subschema_for::<$result>(),
                }));)*
                groups.insert($group.to_owned(), group.into());
            )*
            groups
        }
    };
}

methods! {
    "clientRequests" {
        /// Starts a session and subscribes the caller to it.
        NewSession "dsh/session/new" (session::NewSessionParams) -> session::OpenedSession;
        /// Resumes a session and subscribes the caller to it.
        OpenSession "dsh/session/open" (session::OpenSessionParams) -> session::OpenedSession;
        /// Reads a page of any session's log, open or not.
        SessionEvents "dsh/session/events" (session::EventsParams) -> session::EventPage;
        /// Reads an older page of the conversation.
        SessionNodes "dsh/session/nodes" (session::NodesParams) -> session::NodePage;
        /// Lists or searches stored sessions.
        ListSessions "dsh/session/list" (session::ListParams) -> session::SessionList;
        /// Copies a session up to a boundary and subscribes the caller to the copy.
        ForkSession "dsh/session/fork" (session::ForkParams) -> session::OpenedSession;
        /// Unsubscribes. When no client is left, the agent stops and the session unloads.
        CloseSession "dsh/session/close" (session::SessionRef) -> Empty;
        /// Stops a session and deletes all that is stored of it.
        DeleteSession "dsh/session/delete" (session::SessionRef) -> Empty;
        /// Returns a session as Markdown or JSONL.
        ExportSession "dsh/session/export" (session::ExportParams) -> session::Text;
        /// Queues a message and returns at once.
        SendMessage "dsh/agent/send" (session::SendParams) -> session::Sent;
        /// Queues a message and returns when its turn has ended, after that turn's events.
        RunTurn "dsh/agent/run" (session::RunParams) -> session::RunResult;
        /// Stops the running turn and discards the queued prompts.
        CancelTurn "dsh/agent/cancel" (session::SessionRef) -> session::Discarded;
        /// Takes one message out of the queue.
        DiscardMessage "dsh/agent/discard" (session::DiscardParams) -> session::Discarded;
        /// Lists the slash commands.
        ListCommands "dsh/command/list" (session::SessionRef) -> session::CommandList;
        /// Runs a slash command.
        RunCommand "dsh/command/run" (session::CommandParams) -> session::CommandResult;
        /// Completes commands, their arguments and `@` mentions.
        Complete "dsh/complete" (session::CompleteParams) -> session::Completions;
        /// Answers a pending approval. The first answer wins.
        AnswerApproval "dsh/approval/answer" (interaction::AnswerApprovalParams) -> Empty;
        /// Answers pending questions; no answers dismisses them.
        AnswerQuestion "dsh/question/answer" (interaction::AnswerQuestionParams) -> Empty;
        /// Lists the pending hunks.
        ListReview "dsh/review/list" (review::ReviewListParams) -> review::ReviewList;
        /// Keeps or rejects hunks.
        ResolveReview "dsh/review/resolve" (review::ResolveParams) -> review::Resolved;
        /// Returns a file as it would be with every pending hunk rejected.
        ReviewOriginal "dsh/review/original" (review::OriginalParams) -> session::Text;
        /// Lists the model routes, and which of them have their key.
        ListRoutes "dsh/model/routes" (Empty) -> model::RouteList;
        /// Stores a key in the owner-only credentials file.
        SetCredential "dsh/credentials/set" (model::SetCredentialParams) -> Empty;
        /// Returns the chat renderers that plugins have registered.
        ListRenderers "dsh/chat/renderers" (Empty) -> view::RendererList;
        /// Adds tools, commands, prompt sections, model providers, listeners and chat renderers.
        Register "dsh/plugin/register" (plugin::RegisterParams) -> plugin::Registration;
        /// Undoes one registration.
        Unregister "dsh/plugin/unregister" (plugin::Registration) -> Empty;
        /// Logs an event of the plugin's own, which may show in the conversation.
        AppendEvent "dsh/session/append" (plugin::AppendParams) -> Empty;
    }
    "clientNotifications" {
        /// A piece of the reply to `dsh/plugin/model`.
        PluginChunkSent "dsh/plugin/chunk" (plugin::PluginChunk) -> ();
        /// The active file, the selection and the unsaved buffers.
        EditorStateChanged "dsh/editor/state" (editor::EditorState) -> ();
    }
    "serverNotifications" {
        /// New log entries, and the node changes that they cause.
        SessionEventsAppended "dsh/session/event" (session::EventBatch) -> ();
        /// The title, a control, the meter or the queue changed.
        SessionStateChanged "dsh/session/state" (session::StateChanged) -> ();
        /// The session was deleted or unloaded, so the subscription has ended.
        SessionClosed "dsh/session/closed" (session::SessionRef) -> ();
        /// The agent started or stopped working.
        AgentStatusChanged "dsh/agent/status" (session::StatusChanged) -> ();
        /// The pending hunks of these files changed, or moved.
        ReviewChanged "dsh/review/changed" (review::ReviewChanged) -> ();
    }
    "serverRequests" {
        /// Applies edits to an open buffer as one undo step.
        EditBuffer "dsh/buffer/edit" (editor::BufferEditParams) -> editor::BufferEditResult;
        /// Saves a buffer, without save hooks where the editor allows.
        SaveBuffer "dsh/buffer/save" (editor::BufferRef) -> editor::BufferResult;
        /// Reads a buffer from disk again. Refuses a modified one.
        ReloadBuffer "dsh/buffer/reload" (editor::BufferRef) -> editor::BufferResult;
        /// Asks for the diagnostics of the editor's language servers.
        EditorDiagnostics "dsh/editor/diagnostics" (editor::DiagnosticsParams) -> editor::DiagnosticsResult;
        /// Puts a question to the editor's language servers.
        EditorLsp "dsh/editor/lsp" (editor::EditorLspParams) -> editor::EditorLspResult;
        /// Runs a registered tool.
        CallPluginTool "dsh/plugin/tool" (plugin::PluginToolParams) -> plugin::PluginToolResult;
        /// Runs a registered command.
        CallPluginCommand "dsh/plugin/command" (plugin::PluginCommandParams) -> session::CommandResult;
        /// Passes an event to a registered listener.
        CallPluginListener "dsh/plugin/event" (plugin::ListenerParams) -> Option<plugin::ListenerResult>;
        /// Asks a registered provider for one reply.
        CallPluginModel "dsh/plugin/model" (plugin::PluginModelParams) -> Option<plugin::PluginModelResult>;
    }
}
