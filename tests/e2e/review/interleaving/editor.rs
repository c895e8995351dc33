//! An editor whose messages, both ways, wait until the test delivers them.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use dsh_core::files::{DocumentEvent, Documents, Editor, uri_of_path};
use dsh_protocol::editor::{self, BufferEdit, EditorState, Position};
use dsh_protocol::session::Capabilities;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::support::{Result, Value, json};

type Request = (String, Value, oneshot::Sender<Value>);

/// The server's end of the connection.
pub struct Wire {
    capabilities: Capabilities,
    pub requests: Mutex<VecDeque<Request>>,
}

impl Wire {
    pub fn new() -> Self {
        let capabilities = Capabilities { version: 1, buffers: true, ..Capabilities::default() };
        Self { capabilities, requests: Mutex::default() }
    }
}

#[async_trait]
impl Editor for Wire {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value> {
        let (answer, answered) = oneshot::channel();
        self.requests.lock().push_back((method.to_owned(), params, answer));
        Ok(answered.await?)
    }
}

enum Message {
    Document(DocumentEvent),
    State { modified: bool },
    Answer(oneshot::Sender<Value>, Value),
}

pub struct SlowEditor {
    pub path: PathBuf,
    pub text: String,
    version: i32,
    modified: bool,
    outbox: VecDeque<Message>,
}

/// Never lets a reader see half of the text.
pub fn write_whole(path: &Path, text: &str) -> Result<()> {
    let draft = path.with_extension("draft");
    std::fs::write(&draft, text)?;
    Ok(std::fs::rename(draft, path)?)
}

impl SlowEditor {
    pub fn open(path: PathBuf, text: String, documents: &dyn Documents) -> Result<Self> {
        write_whole(&path, &text)?;
        documents
            .sync(&uri_of_path(&path), DocumentEvent::Opened { version: 1, text: text.clone() });
        Ok(Self { path, text, version: 1, modified: false, outbox: VecDeque::new() })
    }

    /// Hands the server the oldest message, if there is one.
    pub fn deliver(&mut self, documents: &dyn Documents) -> bool {
        let uri = uri_of_path(&self.path);
        match self.outbox.pop_front() {
            None => return false,
            Some(Message::Document(event)) => documents.sync(&uri, event),
            Some(Message::State { modified }) => {
                documents.set_state(EditorState {
                    active: None,
                    dirty: Vec::from_iter(modified.then_some(uri)),
                });
            }
            Some(Message::Answer(sender, answer)) => _ = sender.send(answer),
        }
        true
    }

    pub fn splice(&mut self, splices: Vec<(Range<usize>, String)>, modified: bool) {
        let mut changes = Vec::new();
        for (bytes, text) in splices.into_iter().rev() {
            let range =
                editor::Range { start: self.position(bytes.start), end: self.position(bytes.end) };
            self.text.replace_range(bytes, &text);
            changes.push((Some(range), text));
        }
        self.version += 1;
        self.outbox.push_back(Message::Document(DocumentEvent::Changed {
            version: self.version,
            changes,
        }));
        self.set_modified(modified);
    }

    fn set_modified(&mut self, modified: bool) {
        if std::mem::replace(&mut self.modified, modified) != modified {
            self.outbox.push_back(Message::State { modified });
        }
    }

    pub fn save(&mut self) -> Result<()> {
        write_whole(&self.path, &self.text)?;
        self.outbox.push_back(Message::Document(DocumentEvent::Saved));
        self.set_modified(false);
        Ok(())
    }

    /// With `answer_first`, the answer leaves before the changes that the request caused.
    pub fn serve(&mut self, (method, params, sender): Request, answer_first: bool) -> Result<()> {
        let (start, was_modified, mut saved) = (self.outbox.len(), self.modified, false);
        let reason = match method.as_str() {
            _ if params["version"] != self.version => Some("stale"),
            "dsh/buffer/reload" if was_modified => Some("it is modified"),
            "dsh/buffer/reload" => {
                self.splice(
                    vec![(0..self.text.len(), std::fs::read_to_string(&self.path)?)],
                    false,
                );
                None
            }
            "dsh/buffer/save" => self.save().map(|()| None)?,
            _ => {
                let edits: Vec<BufferEdit> = serde_json::from_value(params["edits"].clone())?;
                let splice = |edit: BufferEdit| {
                    let bytes = self.bytes(edit.range);
                    assert_eq!(self.text[bytes.clone()], edit.old_text, "an edit is misplaced");
                    (bytes, edit.new_text)
                };
                self.splice(edits.into_iter().map(splice).collect(), true);
                saved = params["save"] == "ifClean" && !was_modified;
                saved.then(|| self.save()).transpose().map(|_| None)?
            }
        };
        let (ok, version) = (reason.is_none(), self.version);
        let answer =
            json!({"ok": ok, "applied": ok, "saved": saved, "version": version, "reason": reason});
        let place = if answer_first { start } else { self.outbox.len() };
        self.outbox.insert(place, Message::Answer(sender, answer));
        Ok(())
    }

    pub fn bytes(&self, range: editor::Range) -> Range<usize> {
        let offset = |position: Position| {
            let above = self.text.split_inclusive('\n').take(position.line as usize);
            let start: usize = above.map(str::len).sum();
            let units = self.text[start..].encode_utf16().take(position.character as usize);
            start + String::from_utf16(&Vec::from_iter(units)).expect("a character is split").len()
        };
        offset(range.start)..offset(range.end)
    }

    fn position(&self, offset: usize) -> Position {
        let before = &self.text[..offset];
        let character =
            before.rsplit('\n').next().unwrap_or_default().encode_utf16().count() as u32;
        Position { line: before.matches('\n').count() as u32, character }
    }
}
