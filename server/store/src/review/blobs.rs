//! Contents too large for the log, named by their digest. They go with the session's folder.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::session::Persistence;
use parking_lot::Mutex;

use super::platform;

const FOLDER: &str = "review";

pub(super) fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().as_str().to_owned()
}

pub(super) struct Blobs {
    session: String,
    persistence: Option<Arc<dyn Persistence>>,
    /// For a session that is stored nowhere.
    memory: Mutex<HashMap<String, Vec<u8>>>,
}

impl Blobs {
    pub(super) fn of(agent: &Agent) -> Self {
        let (session, persistence) = (agent.id().to_owned(), agent.ctx.lookup());
        Self { session, persistence, memory: Mutex::default() }
    }

    fn folder_of(&self, session: &str) -> Result<Option<PathBuf>> {
        self.persistence.as_ref().map(|store| Ok(store.folder(session)?.join(FOLDER))).transpose()
    }

    pub(super) fn put(&self, bytes: &[u8]) -> Result<String> {
        let name = digest(bytes);
        match self.folder_of(&self.session)? {
            None => _ = self.memory.lock().insert(name.clone(), bytes.to_vec()),
            Some(folder) if folder.join(&name).exists() => {}
            Some(folder) => write(&folder, &name, bytes)
                .with_context(|| format!("cannot write in {}", folder.display()))?,
        }
        Ok(name)
    }

    pub(super) fn get(&self, name: &str) -> Result<Vec<u8>> {
        blake3::Hash::from_hex(name).context("the log names no stored copy")?;
        let bytes = match self.folder_of(&self.session)? {
            Some(folder) => std::fs::read(folder.join(name)).ok(),
            None => self.memory.lock().get(name).cloned(),
        };
        let bytes = bytes.context("its stored copy is missing")?;
        ensure!(digest(&bytes) == name, "its stored copy is damaged");
        Ok(bytes)
    }

    /// Gives a fork its own links to its parent's blobs, once, so that it outlives the parent.
    pub(super) fn inherit(&self, parent: &str) -> Result<()> {
        let Some(own) = self.folder_of(&self.session)?.filter(|own| !own.exists()) else {
            return Ok(());
        };
        create(&own)?;
        let inherited = self.folder_of(parent)?.and_then(|folder| folder.read_dir().ok());
        for entry in inherited.into_iter().flatten().flatten() {
            let (from, to) = (entry.path(), own.join(entry.file_name()));
            std::fs::hard_link(&from, &to).or_else(|_| std::fs::copy(&from, &to).map(drop))?;
        }
        Ok(())
    }
}

fn create(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    platform::set_mode(folder, 0o700)
}

/// Temporary files are owner-only.
fn write(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    create(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.persist(folder.join(name))?;
    Ok(())
}
