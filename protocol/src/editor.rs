//! What the server and an editor ask of each other. Positions count UTF-16 code units, as in LSP.

use serde_json::Value;

use crate::{wire_enums, wire_structs};

wire_structs! {
    #[derive(Copy, Eq, PartialOrd, Ord, Default)]
    pub struct Position {
        pub line: u32,
        pub character: u32,
    }

    #[derive(Copy, Eq, Default)]
    pub struct Range {
        pub start: Position,
        pub end: Position,
    }

    /// Sent whenever a part changes, and before a prompt.
    #[derive(Default)]
    pub struct EditorState {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub active: Option<ActiveEditor>,
        /// The URIs of buffers with unsaved changes.
        #[serde(default)]
        pub dirty: Vec<String>,
    }

    pub struct ActiveEditor {
        pub uri: String,
        /// Empty when nothing is selected.
        #[serde(default)]
        pub selection: Range,
    }

    /// The client checks each `oldText`, then applies all edits as one undo step, or none. If the
    /// buffer has passed `version`, it refuses, or moves the edits across changes that touched
    /// none of their lines. Its `didChange` for them must follow promptly.
    pub struct BufferEditParams {
        pub uri: String,
        pub version: i32,
        /// In document order and disjoint; every range refers to the text before the request.
        pub edits: Vec<BufferEdit>,
        pub save: SavePolicy,
    }

    /// Both texts have the buffer's own line ends.
    pub struct BufferEdit {
        pub range: Range,
        pub old_text: String,
        pub new_text: String,
    }

    pub struct BufferEditResult {
        pub applied: bool,
        /// The buffer's version afterwards, after any save hook too.
        pub version: i32,
        #[serde(default)]
        pub saved: bool,
        /// `stale` when the version or an `oldText` differed; else a sentence.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }

    pub struct BufferRef {
        pub uri: String,
        pub version: i32,
    }

    pub struct BufferResult {
        pub ok: bool,
        pub version: i32,
        /// `stale` when the version differed; else a sentence.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }

    pub struct DiagnosticsParams {
        /// Default: every file that has diagnostics.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub uri: Option<String>,
        /// The buffer version that the diagnostics must describe.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub version: Option<i32>,
        /// How long to wait for a language server to publish them.
        pub wait_ms: u64,
    }

    pub struct DiagnosticsResult {
        /// False unless a language server is known to have seen that version; an empty list then
        /// means unknown, not clean.
        pub fresh: bool,
        pub diagnostics: Vec<Diagnostic>,
    }

    pub struct Diagnostic {
        pub uri: String,
        pub range: Range,
        /// As in LSP: 1 error, 2 warning, 3 information, 4 hint.
        pub severity: u8,
        pub message: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub source: Option<String>,
    }

    /// An LSP request for the editor's own language servers.
    pub struct EditorLspParams {
        /// `textDocument/` and `definition`, `references`, `implementation`, `hover` or
        /// `documentSymbol`.
        pub method: String,
        pub uri: String,
        pub position: Position,
    }

    pub struct EditorLspResult {
        /// False when no server of the editor's covers the file.
        pub handled: bool,
        /// The method's result, as LSP shapes it.
        #[serde(default)]
        pub result: Value,
    }
}

wire_enums! {
    #[derive(Copy, Eq)]
    pub enum SavePolicy {
        /// Save afterwards, without save hooks, if the buffer had no unsaved changes before.
        #[serde(rename = "ifClean")]
        IfClean,
        Never,
    }
}
