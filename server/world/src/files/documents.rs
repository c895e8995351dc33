//! `ctx.documents`: the server's copy of each open buffer, and what it knows of the file under it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::fail;
use dsh_core::files::{
    Buffer, DocumentChanged, DocumentEvent, DocumentSaved, Documents, Editor, Fingerprint, Fs,
    MAX_EDIT_BYTES, Stat, char_at, path_of_uri, uri_of_path,
};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::editor::{
    ActiveEditor, DiagnosticsParams, DiagnosticsResult, EditorLspParams, EditorState, Position,
    Range,
};
use dsh_protocol::methods::{EditorDiagnostics, EditorLsp};
use parking_lot::Mutex;
use ropey::Rope;
use serde_json::Value;
use tokio::sync::Notify;

use super::disk;
use super::editor::ask;

/// The file and its buffer when the editor last loaded or saved it.
#[derive(Clone, Copy)]
pub(super) struct Base {
    pub(super) stat: Option<Stat>,
    pub(super) disk: Option<Fingerprint>,
    pub(super) buffer: Fingerprint,
    /// The buffer's revision then, if known.
    pub(super) revision: Option<u64>,
    /// A reload has shown that this is how the editor decodes the file.
    pub(super) reloaded: bool,
}

#[derive(Clone)]
pub(super) struct Document {
    pub(super) path: PathBuf,
    pub(super) buffer: Buffer,
    /// Rises with every change. Unlike the version, it never repeats after reopening.
    pub(super) revision: u64,
    /// The revision at which the editor opened it.
    pub(super) opened: u64,
    pub(super) base: Base,
    /// The editor says that it has unsaved changes. Stock clients never say.
    pub(super) dirty: bool,
    /// The agents whose edits in it are not saved yet.
    pub(super) edited_by: HashSet<String>,
    /// The file as it was when the user was last told of a conflict.
    pub(super) warned_of: Option<Option<Stat>>,
    /// What an edit should make of the text. Cleared when a change does so.
    pub(super) expected: Option<Rope>,
}

impl Document {
    pub(super) fn may_be_unsaved(&self) -> bool {
        self.dirty || self.base.revision != Some(self.revision) || !self.was_in_step()
    }

    pub(super) fn was_in_step(&self) -> bool {
        self.base.disk == Some(self.base.buffer)
    }

    pub(super) fn rebase(&mut self, base: Base) {
        self.base = base;
        if base.revision == Some(self.revision) {
            self.edited_by.clear();
        }
    }
}

#[derive(Default)]
struct State {
    editor: Option<Arc<dyn Editor>>,
    by_uri: HashMap<String, Document>,
    dirty: HashSet<String>,
    active: Option<ActiveEditor>,
    revisions: u64,
}

/// Keeps a copy of the editor's open buffers.
pub(super) struct Buffers {
    ctx: Context,
    state: Arc<Mutex<State>>,
    changed: Arc<Notify>,
}

/// The same object as `documents`, with what only `fs` needs of it.
impl Service for Buffers {
    const KEY: &'static str = "buffers";
}

impl Plugin for Buffers {
    const NAME: &'static str = "documents";
    const PROVIDES: &'static [&'static str] = &["documents", "buffers"];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let (state, changed) = Default::default();
        let buffers = Arc::new(Self { ctx: ctx.clone(), state, changed });
        ctx.provide(buffers.clone())?;
        Ok(ctx.provide::<dyn Documents>(buffers)?)
    }
}

impl Buffers {
    pub(super) fn editor(&self) -> Option<Arc<dyn Editor>> {
        self.state.lock().editor.clone()
    }

    /// Of two buffers on one file, opened through a symlink, the one with typing in it counts.
    pub(super) fn document(&self, path: &Path) -> Option<Document> {
        let state = self.state.lock();
        let on_path = state.by_uri.values().filter(|each| each.path.as_os_str() == path);
        on_path.max_by_key(|each| (each.may_be_unsaved(), each.revision)).cloned()
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> =
            self.state.lock().by_uri.values().map(|each| each.path.clone()).collect();
        paths.sort();
        paths.dedup();
        paths
    }

    /// Changes what is known of a document, unless it has been closed since.
    pub(super) fn update(&self, document: &Document, change: impl FnOnce(&mut Document)) {
        let mut state = self.state.lock();
        let current = state.by_uri.get_mut(&document.buffer.uri);
        current.filter(|current| current.opened == document.opened).map(change);
    }

    pub(super) fn announce_save(&self, path: PathBuf) {
        self.ctx.emit(&DocumentSaved { path });
    }

    /// Waits until `check` accepts the document at `uri`, or its absence. False if time runs out.
    pub(super) async fn until(
        &self,
        uri: &str,
        patience: Duration,
        check: impl Fn(Option<&Document>) -> bool,
    ) -> bool {
        let wait = async {
            loop {
                let changed = self.changed.notified();
                if check(self.state.lock().by_uri.get(uri)) {
                    return;
                }
                changed.await;
            }
        };
        tokio::time::timeout(patience, wait).await.is_ok()
    }

    /// The buffer and its file as they are now, and whether the file's text is beyond doubt.
    fn measure(&self, path: &Path, text: &str, revision: u64) -> (Base, bool) {
        let stat = disk::stat(path).ok().flatten();
        let bytes = stat.filter(|stat| stat.size <= MAX_EDIT_BYTES);
        let bytes = bytes.and_then(|_| disk::read(path, 0, MAX_EDIT_BYTES).ok());
        let file = bytes.and_then(|bytes| self.ctx.lookup::<dyn Fs>()?.decode(&bytes));
        let disk = file.as_ref().map(|file| Fingerprint::of(&file.text));
        let (buffer, revision) = (Fingerprint::of(text), Some(revision));
        let base = Base { stat, disk, buffer, revision, reloaded: false };
        (base, file.is_none_or(|file| !file.lossy))
    }

    /// Notices that the editor has loaded or saved the file.
    fn rebase_if_in_step(&self, document: &mut Document, was_saved: bool) {
        let text = document.buffer.text.to_string();
        let (base, is_exact) = self.measure(&document.path, &text, document.revision);
        if base.disk == Some(base.buffer) || was_saved && !is_exact {
            document.rebase(base);
        }
    }

    fn open(&self, state: &mut State, uri: &str, version: i32, text: &str) -> Option<PathBuf> {
        let path = disk::canonicalize(&path_of_uri(uri)?).ok()?;
        let document = Document {
            path: path.clone(),
            buffer: Buffer { uri: uri.to_owned(), version, text: Rope::from_str(text) },
            revision: state.revisions,
            opened: state.revisions,
            base: self.measure(&path, text, state.revisions).0,
            dirty: state.dirty.contains(uri),
            edited_by: HashSet::new(),
            warned_of: None,
            expected: None,
        };
        state.by_uri.insert(uri.to_owned(), document);
        Some(path)
    }

    fn take_in(&self, uri: &str, event: DocumentEvent) -> Option<PathBuf> {
        let state = &mut *self.state.lock();
        state.revisions += 1;
        match event {
            DocumentEvent::Opened { version, text } => self.open(state, uri, version, &text),
            DocumentEvent::Changed { version, changes } => {
                let document = state.by_uri.get_mut(uri)?;
                let was_untouched = document.base.revision == Some(document.revision);
                for (range, text) in changes {
                    replace(&mut document.buffer.text, range, &text);
                    document.expected.take_if(|expected| *expected == document.buffer.text);
                }
                (document.buffer.version, document.revision) = (version, state.revisions);
                // An editor that reloads by itself reports it as an ordinary change.
                if was_untouched && disk::stat(&document.path).ok() != Some(document.base.stat) {
                    self.rebase_if_in_step(document, false);
                }
                Some(document.path.clone())
            }
            DocumentEvent::Saved => {
                let document = state.by_uri.get_mut(uri)?;
                self.rebase_if_in_step(document, true);
                Some(document.path.clone())
            }
            DocumentEvent::Closed => state.by_uri.remove(uri).map(|document| document.path),
        }
    }

    fn editor_with_languages(&self) -> Option<Arc<dyn Editor>> {
        self.editor().filter(|editor| editor.capabilities().languages)
    }

    fn uri_and_version(&self, path: &Path) -> (String, Option<i32>) {
        let open = self.buffer(path).map(|buffer| (buffer.uri, Some(buffer.version)));
        open.unwrap_or_else(|| (uri_of_path(path), None))
    }
}

fn replace(rope: &mut Rope, range: Option<Range>, text: &str) {
    let Some(range) = range else { return *rope = Rope::from_str(text) };
    let start = char_at(rope, range.start);
    if range.end > range.start {
        rope.remove(start..char_at(rope, range.end));
    }
    rope.insert(start, text);
}

#[async_trait]
impl Documents for Buffers {
    fn attach(&self, ctx: &Context, editor: Arc<dyn Editor>) -> Result<()> {
        let mut state = self.state.lock();
        if state.editor.is_some() {
            return Err(fail!("EDITOR_ATTACHED", "another connection already owns the buffers"));
        }
        let (shared, changed) = (self.state.clone(), self.changed.clone());
        ctx.defer(async move {
            *shared.lock() = State::default();
            changed.notify_waiters();
        })?;
        state.editor = Some(editor);
        Ok(())
    }

    fn sync(&self, uri: &str, event: DocumentEvent) {
        let is_save = matches!(event, DocumentEvent::Saved);
        match self.take_in(uri, event) {
            Some(path) if is_save => self.announce_save(path),
            Some(path) => {
                self.changed.notify_waiters();
                self.ctx.emit(&DocumentChanged { path });
            }
            None => {}
        }
    }

    fn set_state(&self, new: EditorState) {
        let state = &mut *self.state.lock();
        (state.active, state.dirty) = (new.active, new.dirty.into_iter().collect());
        for (uri, document) in &mut state.by_uri {
            let was_dirty = std::mem::replace(&mut document.dirty, state.dirty.contains(uri));
            if was_dirty && !document.dirty {
                self.rebase_if_in_step(document, false);
            }
        }
    }

    fn buffer(&self, path: &Path) -> Option<Buffer> {
        self.document(path).map(|document| document.buffer)
    }

    fn is_unsaved(&self, path: &Path) -> bool {
        self.document(path).filter(Document::may_be_unsaved).is_some_and(|document| {
            document.dirty
                || Fingerprint::of(&document.buffer.text.to_string()) != document.base.buffer
        })
    }

    fn active(&self) -> Option<(PathBuf, Range)> {
        let active = self.state.lock().active.clone()?;
        Some((disk::canonicalize(&path_of_uri(&active.uri)?).ok()?, active.selection))
    }

    async fn diagnostics(
        &self,
        path: Option<&Path>,
        wait: Duration,
    ) -> Result<Option<DiagnosticsResult>> {
        let Some(editor) = self.editor_with_languages() else { return Ok(None) };
        let (uri, version) = path.map(|path| self.uri_and_version(path)).unzip();
        let wait_ms = wait.as_millis() as u64;
        let params = DiagnosticsParams { uri, version: version.flatten(), wait_ms };
        ask::<EditorDiagnostics>(&*editor, &params).await.map(Some)
    }

    async fn lsp(&self, method: &str, path: &Path, position: Position) -> Result<Option<Value>> {
        let Some(editor) = self.editor_with_languages() else { return Ok(None) };
        let (method, uri) = (method.to_owned(), self.uri_and_version(path).0);
        let answer = ask::<EditorLsp>(&*editor, &EditorLspParams { method, uri, position }).await?;
        Ok(answer.handled.then_some(answer.result))
    }
}
