//! The editor's unsaved files. ACP does not announce them, so each file that a tool names is
//! asked for, and counts as an open buffer while it differs from the disk.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use agent_client_protocol_schema::v1::{
    ReadTextFileRequest, ReadTextFileResponse, WriteTextFileRequest,
};
use anyhow::{Context as _, Result};
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::files::{
    DocumentEvent, Documents, Editor, Fingerprint, Fs, char_at, documents_of, path_of_uri,
    uri_of_path,
};
use dsh_core::tools::Execute;
use dsh_kernel::Context;
use dsh_protocol::editor::{
    BufferEditParams, BufferEditResult, BufferRef, BufferResult, EditorState,
};
use dsh_protocol::methods::{EditBuffer, Method};
use dsh_protocol::session::Capabilities;
use dsh_wire::Peer;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// Asking for a larger file would move all of it for each window that is read.
const MAX_BYTES: u64 = 4 << 20;

struct Unsaved {
    peer: Peer,
    documents: Arc<dyn Documents>,
    capabilities: Capabilities,
    /// Each file that counts as open, with the agent in whose name the editor is asked.
    open: Mutex<HashMap<PathBuf, Arc<Agent>>>,
    /// What each file has held on disk since the editor last agreed with it. An editor that answers
    /// with one of these has yet to reload, and holds no typing.
    versions_on_disk: Mutex<HashMap<PathBuf, HashSet<Fingerprint>>>,
    version: AtomicI32,
}

pub(super) fn follow(ctx: &Context, peer: Peer) -> Result<()> {
    let (documents, capabilities) = (
        ctx.require::<dyn Documents>()?,
        Capabilities { buffers: true, ..Capabilities::default() },
    );
    let unsaved = Arc::new(Unsaved {
        peer,
        documents,
        capabilities,
        open: Mutex::default(),
        versions_on_disk: Mutex::default(),
        version: 0.into(),
    });
    unsaved.documents.attach(ctx, unsaved.clone())?;
    // Outside the listeners that save buffers around a command.
    Ok(ctx.with_priority(-30).wrap(move |event: Execute, next| {
        let unsaved = unsaved.clone();
        async move {
            let agent = &event.call.agent;
            let named = event.call.arguments["file_path"].as_str();
            let paths = match named.filter(|_| documents_of(agent).is_some()) {
                Some(named) => {
                    Vec::from_iter(agent.ctx.require::<dyn Fs>()?.resolve(agent, named).await)
                }
                None => unsaved.open.lock().keys().cloned().collect(),
            };
            try_join_all(paths.iter().map(|path| unsaved.refresh(agent, path))).await?;
            next.run(event).await
        }
    })?)
}

impl Unsaved {
    async fn refresh(&self, agent: &Arc<Agent>, path: &Path) -> Result<()> {
        let (uri, text) = (uri_of_path(path), self.unsaved_text(agent, path).await?);
        let version = self.version.fetch_add(1, Ordering::Relaxed) + 1;
        let mut open = self.open.lock();
        match (text, self.documents.buffer(path)) {
            (None, None) => return Ok(()),
            (None, Some(_)) => {
                open.remove(path);
                self.documents.sync(&uri, DocumentEvent::Closed);
            }
            (Some(text), None) => {
                open.insert(path.to_owned(), agent.clone());
                self.documents.sync(&uri, DocumentEvent::Opened { version, text });
            }
            (Some(text), Some(known)) if known.text == text => return Ok(()),
            (Some(text), Some(_)) => self
                .documents
                .sync(&uri, DocumentEvent::Changed { version, changes: vec![(None, text)] }),
        }
        self.documents.set_state(EditorState {
            active: None,
            dirty: open.keys().map(|path| uri_of_path(path)).collect(),
        });
        Ok(())
    }

    /// `None` unless the editor's text differs from the disk's by more than editors hide.
    async fn unsaved_text(&self, agent: &Agent, path: &Path) -> Result<Option<String>> {
        let Some(bytes) = path
            .metadata()
            .ok()
            .filter(|file| file.is_file() && file.len() <= MAX_BYTES)
            .and_then(|_| std::fs::read(path).ok())
        else {
            return Ok(None);
        };
        let request = ReadTextFileRequest::new(agent.root().id().to_owned(), path);
        let answer = tokio::time::timeout(
            ANSWER_TIMEOUT,
            self.peer.request::<ReadTextFileResponse>("fs/read_text_file", &request),
        );
        // Editors refuse files outside their project, which they then hold no buffer for.
        let Ok(answer) = answer.await.context("the editor did not say what the file holds")? else {
            return Ok(None);
        };
        let (on_disk, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let (on_disk, in_editor) = (Fingerprint::of(&on_disk), Fingerprint::of(&answer.content));
        let mut all = self.versions_on_disk.lock();
        let versions = all.entry(path.to_owned()).or_default();
        let is_behind = in_editor != on_disk && versions.contains(&in_editor);
        if !is_behind {
            versions.clear();
        }
        let is_clean = malformed || is_behind || in_editor == on_disk;
        versions.extend(is_clean.then_some(on_disk));
        Ok((!is_clean).then_some(answer.content))
    }

    /// ACP writes whole files with no version, so the text is compared once more just before.
    async fn edit(&self, params: BufferEditParams) -> Result<BufferEditResult> {
        let (path, agent) = self.opened(&params.uri)?;
        self.refresh(&agent, &path).await?;
        let buffer = self.documents.buffer(&path);
        let version = buffer.as_ref().map_or(params.version, |buffer| buffer.version);
        let Some(mut text) = buffer.filter(|_| version == params.version).map(|buffer| buffer.text)
        else {
            return Ok(BufferEditResult {
                applied: false,
                version,
                saved: false,
                reason: Some("stale".to_owned()),
            });
        };
        for edit in params.edits.iter().rev() {
            let (start, end) = (char_at(&text, edit.range.start), char_at(&text, edit.range.end));
            text.remove(start..end);
            text.insert(start, &edit.new_text);
        }
        let request =
            WriteTextFileRequest::new(agent.root().id().to_owned(), &path, text.to_string());
        self.peer.request::<Value>("fs/write_text_file", &request).await?;
        let version = self.version.fetch_add(1, Ordering::Relaxed) + 1;
        // Some editors save as part of the write.
        let saved = std::fs::read(&path).is_ok_and(|bytes| bytes == request.content.as_bytes());
        self.documents.sync(
            &params.uri,
            DocumentEvent::Changed { version, changes: vec![(None, request.content)] },
        );
        if saved {
            self.documents.sync(&params.uri, DocumentEvent::Saved);
        }
        Ok(BufferEditResult { applied: true, version, saved, reason: None })
    }

    fn opened(&self, uri: &str) -> Result<(PathBuf, Arc<Agent>)> {
        let path = path_of_uri(uri).context("the buffer has no path")?;
        let agent = self.open.lock().get(&path).cloned().context("the buffer has closed")?;
        Ok((path, agent))
    }
}

#[async_trait]
impl Editor for Unsaved {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value> {
        if method == EditBuffer::NAME {
            return Ok(json!(self.edit(serde_json::from_value(params)?).await?));
        }
        let BufferRef { version, .. } = serde_json::from_value(params)?;
        Ok(json!(BufferResult {
            ok: false,
            version,
            reason: Some("over ACP, only the user can save or reload a buffer".to_owned())
        }))
    }
}
