use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Context, Service, event};
use dsh_protocol::editor::{DiagnosticsResult, EditorState, Position, Range};
use dsh_protocol::session::Capabilities;
use ropey::Rope;
use serde_json::Value;

/// The connection whose buffers are laid over the disk.
#[async_trait]
pub trait Editor: Send + Sync + 'static {
    fn capabilities(&self) -> &Capabilities;

    /// Whether `workspace/applyEdit` may carry change annotations.
    fn takes_annotations(&self) -> bool {
        false
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value>;
}

/// An open buffer at one moment. Cheap to take and to clone.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// As the editor spells it.
    pub uri: String,
    pub version: i32,
    pub text: Rope,
}

/// What the editor reports of a document.
pub enum DocumentEvent {
    Opened {
        version: i32,
        text: String,
    },
    /// Each change replaces a range of the text that the one before it left, or all of the text.
    Changed {
        version: i32,
        changes: Vec<(Option<Range>, String)>,
    },
    Saved,
    Closed,
}

/// The editor's open buffers, by canonical path on the local disk.
#[async_trait]
pub trait Documents: Send + Sync + 'static {
    /// Makes `editor` the owner of buffers for as long as `ctx` lives. There is one at a time.
    fn attach(&self, ctx: &Context, editor: Arc<dyn Editor>) -> Result<()>;

    /// Takes in the owner's notifications, in the order sent. Only `file:` URIs count.
    fn sync(&self, uri: &str, event: DocumentEvent);

    fn set_state(&self, state: EditorState);

    fn buffer(&self, path: &Path) -> Option<Buffer>;

    /// Whether the file's buffer holds text that was never saved. One that is merely behind the
    /// disk does not.
    fn is_unsaved(&self, path: &Path) -> bool;

    /// The file that the user is looking at, and the selection in it.
    fn active(&self) -> Option<(PathBuf, Range)>;

    /// What the editor's language servers say of a file as it is now, or of every file. `None`
    /// if the editor does not offer them.
    async fn diagnostics(
        &self,
        path: Option<&Path>,
        wait: Duration,
    ) -> Result<Option<DiagnosticsResult>>;

    /// The answer of the editor's language servers to `method`, such as `textDocument/hover`.
    /// `None` if it has none for the file.
    async fn lsp(&self, method: &str, path: &Path, position: Position) -> Result<Option<Value>>;
}

impl Service for dyn Documents {
    const KEY: &'static str = "documents";
}

/// The text of an open buffer changed, or it was opened or closed. Sent at every keystroke.
pub struct DocumentChanged {
    pub path: PathBuf,
}
event!(DocumentChanged, "documents/changed", Emit);

/// A buffer was saved, by the user or at the server's request.
pub struct DocumentSaved {
    pub path: PathBuf,
}
event!(DocumentSaved, "documents/saved", Emit);

/// The character index of an LSP position. One past the end of its line means that end.
pub fn char_at(text: &Rope, position: Position) -> usize {
    let Some(line) = text.get_line(position.line as usize) else { return text.len_chars() };
    let ending = line.chars_at(line.len_chars()).reversed();
    let ending = ending.take_while(|character| matches!(character, '\r' | '\n')).count();
    let column = (position.character as usize).min(line.len_utf16_cu() - ending);
    text.line_to_char(position.line as usize) + line.utf16_cu_to_char(column)
}

/// The LSP position of a byte offset.
pub fn position_at(text: &Rope, byte: usize) -> Position {
    let (line, index) = (text.byte_to_line(byte), text.byte_to_char(byte));
    let character = text.slice(text.line_to_char(line)..index).len_utf16_cu();
    Position { line: line as u32, character: character as u32 }
}

/// Equal for texts that differ only as editors alter a file on loading: in BOM and line ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(blake3::Hash);

impl Fingerprint {
    pub fn of(text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let hash = |text: &str| blake3::hash(text.strip_suffix('\n').unwrap_or(text).as_bytes());
        match text.contains('\r') {
            true => Self(hash(&text.replace("\r\n", "\n").replace('\r', "\n"))),
            false => Self(hash(text)),
        }
    }
}
