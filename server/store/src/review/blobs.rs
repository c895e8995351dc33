//! Contents too large for the log, named by their digest. They go with the session's folder.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::credentials::Credentials;
use dsh_core::session::Persistence;
use memchr::memmem;
use parking_lot::Mutex;

use super::platform;

const FOLDER: &str = "review";

pub(super) fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().as_str().to_owned()
}

pub(super) struct Blobs {
    session: String,
    persistence: Option<Arc<dyn Persistence>>,
    credentials: Option<Arc<dyn Credentials>>,
    /// For a session that is stored nowhere.
    memory: Mutex<HashMap<String, Vec<u8>>>,
}

impl Blobs {
    pub(super) fn of(agent: &Agent) -> Self {
        let (session, persistence) = (agent.id().to_owned(), agent.ctx.lookup());
        Self { session, persistence, credentials: agent.ctx.lookup(), memory: Mutex::default() }
    }

    fn folder(&self) -> Result<Option<PathBuf>> {
        Ok(self.session_folder()?.map(|folder| folder.join(FOLDER)))
    }

    pub(super) fn session_folder(&self) -> Result<Option<PathBuf>> {
        self.persistence.as_ref().map(|store| store.folder(&self.session)).transpose()
    }

    /// Writes an owner-only file that holds no key.
    pub(super) fn save_as(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let write = || {
            let folder = path.parent().unwrap_or(path);
            create(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&self.masked(bytes))?;
            anyhow::Ok(draft.persist(path)?)
        };
        write().map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Each key in use, with the mask that is stored in its place.
    fn keys(&self) -> impl Iterator<Item = (String, String)> {
        let pair = |store: &dyn Credentials, name: String| {
            let key = store.get(&name).ok()?.filter(|key| store.redact(key) != *key)?;
            Some((key, format!("[stored key {name}]")))
        };
        self.credentials.iter().flat_map(move |store| {
            store.names().into_iter().filter_map(move |name| pair(&**store, name))
        })
    }

    pub(super) fn masked<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let held = self.keys().filter(|(key, _)| memmem::find(bytes, key.as_bytes()).is_some());
        held.fold(bytes.into(), |bytes, (key, mask)| replace(&bytes, &key, &mask).into())
    }

    pub(super) fn put(&self, bytes: &[u8]) -> Result<String> {
        let name = digest(bytes);
        match self.folder()? {
            None => _ = self.memory.lock().insert(name.clone(), bytes.to_vec()),
            Some(folder) if folder.join(&name).exists() => {}
            Some(folder) => self.save_as(&folder.join(&name), bytes)?,
        }
        Ok(name)
    }

    pub(super) fn get(&self, name: &str) -> Result<Vec<u8>> {
        blake3::Hash::from_hex(name).context("the log names no stored copy")?;
        let bytes = match self.folder()? {
            Some(folder) => std::fs::read(folder.join(name)).ok(),
            None => self.memory.lock().get(name).cloned(),
        };
        let mut bytes = bytes.context("its stored copy is missing")?;
        if digest(&bytes) != name {
            bytes = self.keys().fold(bytes, |bytes, (key, mask)| replace(&bytes, &mask, &key));
            ensure!(
                digest(&bytes) == name,
                "its stored copy is damaged, or held a key that has since changed"
            );
        }
        Ok(bytes)
    }
}

/// Gives a fork its own links to its parent's blobs, so that it outlives the parent.
pub(super) fn inherit(store: &dyn Persistence, parent: &str, child: &str) -> Result<()> {
    let Ok(inherited) = store.folder(parent)?.join(FOLDER).read_dir() else { return Ok(()) };
    let own = store.folder(child)?.join(FOLDER);
    create(&own)?;
    for entry in inherited.flatten() {
        let (from, to) = (entry.path(), own.join(entry.file_name()));
        std::fs::hard_link(&from, &to).or_else(|_| std::fs::copy(&from, &to).map(drop))?;
    }
    Ok(())
}

fn replace(mut bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(bytes.len());
    while let Some(at) = memmem::find(bytes, old.as_bytes()) {
        replaced.extend([&bytes[..at], new.as_bytes()].concat());
        bytes = &bytes[at + old.len()..];
    }
    replaced.extend(bytes);
    replaced
}

fn create(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    platform::set_mode(folder, 0o700)
}
