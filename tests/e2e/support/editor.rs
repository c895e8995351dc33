//! An editor with buffers, versions and undo. It does its own position arithmetic.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use dsh_wire::Peer;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Client, Scene};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Serves `dsh/buffer/*` and reports its state.
    Ours,
    /// Ours, and the test serves `dsh/editor/diagnostics`.
    WithLanguages,
    /// Plain LSP.
    Stock,
}

pub struct TestEditor {
    pub client: Client,
    state: Arc<Mutex<State>>,
    workspace: PathBuf,
}

struct Buffer {
    path: PathBuf,
    text: String,
    version: i64,
    modified: bool,
    has_bom: bool,
    undo: Vec<String>,
}

struct State {
    peer: Peer,
    kind: Kind,
    buffers: BTreeMap<String, Buffer>,
    active: Value,
    formatter: Option<fn(&str) -> String>,
    /// Typed at the top of the buffer just before each of the next requests is looked at.
    racing: Vec<String>,
    requests: Vec<(String, Value)>,
}

impl Deref for TestEditor {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for TestEditor {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

impl TestEditor {
    pub async fn start(scene: &Scene, kind: Kind) -> Result<Self> {
        let mut client = Client::spawn(scene.command(), &scene.model)?;
        let methods: &[&str] = if kind == Kind::Stock {
            let window = json!({"workDoneProgress": true, "showDocument": {"support": true}});
            let params = json!({"capabilities": {"window": window}, "rootUri": scene.uri("")});
            client.request("initialize", params).await?;
            &["workspace/applyEdit", "window/workDoneProgress/create", "window/showDocument"]
        } else {
            let languages = kind == Kind::WithLanguages;
            let ours =
                json!({"version": 1, "approvals": true, "buffers": true, "languages": languages});
            client.initialize(scene, ours).await?;
            &["dsh/buffer/edit", "dsh/buffer/save", "dsh/buffer/reload"]
        };
        client.new_session().await?;
        let (buffers, active, formatter, racing, requests) = Default::default();
        let peer = client.peer.clone();
        let state = Arc::new(Mutex::new(State {
            peer,
            kind,
            buffers,
            active,
            formatter,
            racing,
            requests,
        }));
        for method in methods {
            let state = state.clone();
            client.serve(method, move |params| {
                let state = state.clone();
                async move { state.lock().await.answer(method, params).await }
            });
        }
        Ok(Self { client, state, workspace: scene.workspace.clone() })
    }

    pub async fn open(&self, name: &str) -> Result<()> {
        let path = self.workspace.join(name);
        self.open_as(name, url::Url::from_file_path(path).ok().context("not absolute")?.as_str())
            .await
    }

    /// Opens a file, or starts a new one, under this spelling of its URI.
    pub async fn open_as(&self, name: &str, uri: &str) -> Result<()> {
        let path = self.workspace.join(name);
        let (text, has_bom) = load(&path);
        let document = json!({"uri": uri, "languageId": "text", "version": 1, "text": text});
        let mut state = self.state.lock().await;
        let buffer = Buffer { path, text, version: 1, modified: false, has_bom, undo: Vec::new() };
        state.buffers.insert(uri.to_owned(), buffer);
        state.notify("textDocument/didOpen", json!({"textDocument": document})).await
    }

    /// Types at a byte offset.
    pub async fn insert(&self, name: &str, at: usize, text: &str) -> Result<()> {
        let (mut state, uri) = self.find(name).await;
        state.change(&uri, vec![(at..at, text.to_owned())], true).await
    }

    /// Types over the first occurrence of `old`.
    pub async fn replace(&self, name: &str, old: &str, new: &str) -> Result<()> {
        let (mut state, uri) = self.find(name).await;
        let at = state.buffers[&uri].text.find(old).context("no such text")?;
        state.change(&uri, vec![(at..at + old.len(), new.to_owned())], true).await
    }

    pub async fn save(&self, name: &str) -> Result<()> {
        let (mut state, uri) = self.find(name).await;
        state.save(&uri).await?;
        state.notify("textDocument/didSave", json!({"textDocument": {"uri": uri}})).await
    }

    pub async fn undo(&self, name: &str) -> Result<()> {
        let (mut state, uri) = self.find(name).await;
        let text = state.buffer(&uri)?.undo.pop().context("nothing to undo")?;
        state.set_text(&uri, text, true).await?;
        state.buffer(&uri)?.undo.pop();
        Ok(())
    }

    /// Makes a file the active one, with these bytes selected.
    pub async fn select(&self, name: &str, bytes: Range<usize>) -> Result<()> {
        let (mut state, uri) = self.find(name).await;
        state.active =
            json!({"uri": uri, "selection": range_of(&state.buffers[&uri].text, &bytes)});
        state.report().await
    }

    pub async fn buffer(&self, name: &str) -> String {
        let (state, uri) = self.find(name).await;
        state.buffers[&uri].text.clone()
    }

    /// Runs this at each save, taking 300 ms.
    pub async fn format_on_save(&self, formatter: fn(&str) -> String) {
        self.state.lock().await.formatter = Some(formatter);
    }

    /// Types `text` at the top of the buffer while the server's next request is on its way.
    pub async fn race_next_request(&self, text: &str) {
        self.state.lock().await.racing.push(text.to_owned());
    }

    /// The parameters of each request of this method so far.
    pub async fn requests(&self, method: &str) -> Vec<Value> {
        let state = self.state.lock().await;
        let matching = state.requests.iter().filter(|(name, _)| name == method);
        matching.map(|(_, params)| params.clone()).collect()
    }

    pub async fn shutdown(self) -> Result<()> {
        self.client.shutdown().await
    }

    async fn find(&self, name: &str) -> (tokio::sync::MutexGuard<'_, State>, String) {
        let (state, path) = (self.state.lock().await, self.workspace.join(name));
        let found = state.buffers.iter().find(|(_, buffer)| buffer.path == path);
        let uri = found.expect("the file is open").0.clone();
        (state, uri)
    }
}

impl State {
    fn buffer(&mut self, uri: &str) -> Result<&mut Buffer> {
        self.buffers.get_mut(uri).with_context(|| format!("{uri} is not open"))
    }

    async fn notify(&self, method: &str, params: Value) -> Result<()> {
        Ok(self.peer.notify(method, &params).await?)
    }

    async fn report(&self) -> Result<()> {
        if self.kind == Kind::Stock {
            return Ok(());
        }
        let dirty = self.buffers.iter().filter(|(_, buffer)| buffer.modified).map(|(uri, _)| uri);
        self.notify(
            "dsh/editor/state",
            json!({"active": self.active, "dirty": Vec::from_iter(dirty)}),
        )
        .await
    }

    /// One undo step.
    async fn change(
        &mut self,
        uri: &str,
        edits: Vec<(Range<usize>, String)>,
        modified: bool,
    ) -> Result<()> {
        let buffer = self.buffer(uri)?;
        buffer.undo.push(buffer.text.clone());
        let mut changes = Vec::new();
        for (bytes, text) in edits.into_iter().rev() {
            changes.push(json!({"range": range_of(&buffer.text, &bytes), "text": text}));
            buffer.text.replace_range(bytes, &text);
        }
        (buffer.version, buffer.modified) = (buffer.version + 1, modified);
        let document = json!({"uri": uri, "version": buffer.version});
        self.notify(
            "textDocument/didChange",
            json!({"textDocument": document, "contentChanges": changes}),
        )
        .await?;
        self.report().await
    }

    async fn set_text(&mut self, uri: &str, text: String, modified: bool) -> Result<()> {
        let all = 0..self.buffer(uri)?.text.len();
        self.change(uri, vec![(all, text)], modified).await
    }

    async fn save(&mut self, uri: &str) -> Result<()> {
        if let Some(format) = self.formatter {
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            let text = format(&self.buffer(uri)?.text);
            self.set_text(uri, text, true).await?;
        }
        let buffer = self.buffer(uri)?;
        std::fs::write(
            &buffer.path,
            [if buffer.has_bom { "\u{feff}" } else { "" }, &buffer.text].concat(),
        )?;
        buffer.modified = false;
        self.report().await
    }

    async fn answer(&mut self, method: &str, params: Value) -> Result<Value> {
        self.requests.push((method.to_owned(), params.clone()));
        let (document, edits) = match &params["edit"]["documentChanges"][0] {
            Value::Null => (&params, &params["edits"]),
            change => (&change["textDocument"], &change["edits"]),
        };
        let Some(uri) = document["uri"].as_str().filter(|_| !method.starts_with("window/")) else {
            return Ok(json!({"success": true}));
        };
        if let Some(text) = self.racing.pop() {
            self.change(uri, vec![(0..0, text)], true).await?;
        }
        let buffer = self.buffer(uri)?;
        let (was_modified, mut saved) = (buffer.modified, false);
        let splices =
            (document["version"] == buffer.version).then(|| splices_of(&buffer.text, edits));
        let reason = match (method, splices.flatten()) {
            (_, None) => Some("stale"),
            ("dsh/buffer/reload", _) if was_modified => Some("it is modified"),
            ("dsh/buffer/reload", _) => {
                let text = load(&buffer.path).0;
                self.set_text(uri, text, false).await.map(|()| None)?
            }
            ("dsh/buffer/save", _) => self.save(uri).await.map(|()| None)?,
            (_, Some(splices)) => {
                self.change(uri, splices, true).await?;
                saved = params["save"] == "ifClean" && !was_modified;
                if saved {
                    self.save(uri).await?;
                }
                None
            }
        };
        let (ok, version) = (reason.is_none(), self.buffer(uri)?.version);
        Ok(json!({"ok": ok, "applied": ok, "saved": saved, "version": version, "reason": reason}))
    }
}

/// As editors do, hides a BOM and gives every line the end of the first.
fn load(path: &std::path::Path) -> (String, bool) {
    let text = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    let is_dos = text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    let plain = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    (if is_dos { plain.replace('\n', "\r\n") } else { plain }, text.starts_with('\u{feff}'))
}

/// `None` if an `oldText` differs.
fn splices_of(text: &str, edits: &Value) -> Option<Vec<(Range<usize>, String)>> {
    let splice = |edit: &Value| {
        let bytes =
            offset_of(text, &edit["range"]["start"])?..offset_of(text, &edit["range"]["end"])?;
        let matches = edit["oldText"].as_str().is_none_or(|old| *old == text[bytes.clone()]);
        matches.then_some((bytes, edit["newText"].as_str()?.to_owned()))
    };
    edits.as_array().into_iter().flatten().map(splice).collect()
}

fn range_of(text: &str, bytes: &Range<usize>) -> Value {
    json!({"start": position_of(text, bytes.start), "end": position_of(text, bytes.end)})
}

fn position_of(text: &str, offset: usize) -> Value {
    let lines: Vec<_> = text[..offset].split('\n').collect();
    json!({"line": lines.len() - 1, "character": lines[lines.len() - 1].encode_utf16().count()})
}

fn offset_of(text: &str, position: &Value) -> Option<usize> {
    let above = text.split_inclusive('\n').take(position["line"].as_u64()? as usize);
    let start: usize = above.map(str::len).sum();
    let units = text[start..].encode_utf16().take(position["character"].as_u64()? as usize);
    Some(start + String::from_utf16(&Vec::from_iter(units)).ok()?.len())
}
