//! Brings a server's picture of the workspace up to date, just before each query. Nothing is
//! watched in between, so an unused server costs no work.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context as _, Result};
use dsh_core::files::{Actor, Fs, GlobQuery, Walk, documents_of, uri_of_path};
use dsh_wire::Peer;
use lsp_types::FileChangeType;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::config::ServerConfig;
use super::listener::Heard;

const MAX_WATCHED_FILES: usize = 50_000;
/// So many changed files are also opened: a server may take its time over a notice, but it must
/// honour an open file's text at once.
const MAX_CHANGED_OPENED: usize = 20;

pub(super) struct Mirror {
    peer: Peer,
    heard: Arc<watch::Sender<Heard>>,
    config: ServerConfig,
    open: BTreeMap<PathBuf, blake3::Hash>,
    /// `None` before the first query.
    on_disk: Option<HashMap<PathBuf, Option<SystemTime>>>,
    /// Rises with each update that changes anything.
    version: i64,
}

impl Mirror {
    pub(super) fn new(peer: Peer, heard: Arc<watch::Sender<Heard>>, config: ServerConfig) -> Self {
        Self { peer, heard, config, open: BTreeMap::new(), on_disk: None, version: 1 }
    }

    /// Returns the version under which the server knows `target`.
    pub(super) async fn update(&mut self, actor: &Actor, target: &Path) -> Result<i64> {
        let agent = actor.agent();
        let (fs, unasked) = (agent.ctx.require::<dyn Fs>()?, Actor::Context(agent.clone()));
        let walk =
            Walk { roots: agent.roots(), include: Some(self.config.glob()), ..Walk::default() };
        let found = fs
            .glob(&unasked, GlobQuery { walk, limit: MAX_WATCHED_FILES, newest_first: true })
            .await?;
        let documents = documents_of(agent);
        let is_buffer =
            |path: &PathBuf| documents.as_ref().is_some_and(|all| all.buffer(path).is_some());
        let mut wanted: BTreeSet<_> =
            found.paths.iter().filter(|path| is_buffer(path)).cloned().collect();
        let on_disk: HashMap<_, _> = found.paths.into_iter().zip(found.modified).collect();
        let mut changes = self.changes(&on_disk);
        changes.retain(|(path, kind)| *kind != FileChangeType::CHANGED || !wanted.contains(path));
        wanted.extend(changes.iter().take(MAX_CHANGED_OPENED).map(|(path, _)| path.clone()));
        wanted.remove(target);

        let mut texts = BTreeMap::new();
        for path in wanted {
            // What may not be read unasked, such as a secret file, stays closed.
            if let Ok(Some(text)) = fs.read_text(&unasked, &path).await {
                texts.insert(path, text);
            }
        }
        let text = fs.read_text(actor, target).await?.context("the file is gone")?;
        texts.insert(target.to_owned(), text);

        let differs = |(path, text): (&PathBuf, &String)| {
            self.open.get(path).is_none_or(|open| *open != digest(text))
        };
        let is_new_target = !self.heard.borrow().diagnostics.contains_key(target);
        if is_new_target
            || !changes.is_empty()
            || texts.iter().any(differs)
            || texts.len() != self.open.len()
        {
            self.send(changes, texts, target).await;
        }
        self.on_disk = Some(on_disk);
        Ok(self.version)
    }

    fn changes(
        &self,
        now: &HashMap<PathBuf, Option<SystemTime>>,
    ) -> Vec<(PathBuf, FileChangeType)> {
        let Some(before) = &self.on_disk else { return Vec::new() };
        let touched = now.iter().filter_map(|(path, time)| match before.get(path) {
            None => Some((path.clone(), FileChangeType::CREATED)),
            Some(earlier) => (earlier != time).then(|| (path.clone(), FileChangeType::CHANGED)),
        });
        let gone = before.keys().filter(|path| !now.contains_key(*path));
        touched.chain(gone.map(|path| (path.clone(), FileChangeType::DELETED))).collect()
    }

    async fn send(
        &mut self,
        changes: Vec<(PathBuf, FileChangeType)>,
        texts: BTreeMap<PathBuf, String>,
        target: &Path,
    ) {
        self.version += 1;
        self.heard.send_modify(|heard| heard.diagnostics = [(target.to_owned(), None)].into());
        if !changes.is_empty() {
            let change =
                |(path, kind): &(PathBuf, _)| json!({"uri": uri_of_path(path), "type": kind});
            let changes: Value = changes.iter().map(change).collect();
            self.notify("workspace/didChangeWatchedFiles", json!({"changes": changes})).await;
        }
        let closed: Vec<_> =
            self.open.keys().filter(|path| !texts.contains_key(*path)).cloned().collect();
        for path in closed {
            self.notify(
                "textDocument/didClose",
                json!({"textDocument": {"uri": uri_of_path(&path)}}),
            )
            .await;
            self.open.remove(&path);
        }
        // The target goes last, and even if it is unchanged: its diagnostics depend on the others.
        let (last, others): (Vec<_>, Vec<_>) =
            texts.into_iter().partition(|(path, _)| path == target);
        for (path, text) in others.into_iter().chain(last) {
            let (uri, version, digest) = (uri_of_path(&path), self.version, digest(&text));
            match self.open.get(&path) {
                Some(open) if *open == digest && path != target => continue,
                Some(_) => {
                    let document = json!({"uri": uri, "version": version});
                    // Without `forceRebuild`, clangd says nothing of an unchanged file.
                    let params = json!({"textDocument": document, "contentChanges": [{"text": text}], "forceRebuild": true});
                    self.notify("textDocument/didChange", params).await;
                }
                None => {
                    let language = self.config.language_of(&path);
                    let document = json!({"uri": uri, "languageId": language, "version": version, "text": text});
                    self.notify("textDocument/didOpen", json!({"textDocument": document})).await;
                }
            }
            self.open.insert(path, digest);
        }
    }

    /// If the server has gone, the request that follows says why.
    async fn notify(&self, method: &str, params: Value) {
        self.peer.notify(method, &params).await.ok();
    }
}

fn digest(text: &str) -> blake3::Hash {
    blake3::hash(text.as_bytes())
}
