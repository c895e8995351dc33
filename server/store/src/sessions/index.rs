//! A cache of each log's folder and title. The logs alone are the truth: an entry counts only
//! while its file is unchanged, and a lost or damaged cache is rebuilt as sessions are listed.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "index.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Index {
    version: u32,
    pub(super) sessions: HashMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) stamp: Stamp,
    pub(super) cwd: String,
    /// `None` until it is needed, and empty for a session that has neither title nor prompt.
    pub(super) title: Option<String>,
}

/// The time of a file's last change in milliseconds, and its length.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(pub(super) u64, pub(super) u64);

impl Index {
    pub(super) fn load(root: &Path) -> Self {
        let text = fs::read_to_string(root.join(FILE_NAME)).unwrap_or_default();
        let index = jiter::serde::from_str::<Self>(&text).ok();
        index
            .filter(|index| index.version == VERSION)
            .unwrap_or_else(|| Self { version: VERSION, sessions: HashMap::new() })
    }

    /// A deleted session's title must not linger, even where the rest cannot be saved.
    pub(super) fn forget(root: &Path, id: &str) {
        let mut index = Self::load(root);
        fs::remove_file(root.join(FILE_NAME)).ok();
        index.sessions.remove(id);
        if !index.sessions.is_empty() {
            index.save(root);
        }
    }

    pub(super) fn save(&self, root: &Path) {
        let replace = || -> Result<_> {
            let mut draft = tempfile::NamedTempFile::new_in(root)?;
            draft.write_all(&serde_json::to_vec(self)?)?;
            Ok(draft.persist(root.join(FILE_NAME))?)
        };
        if let Err(error) = replace() {
            tracing::debug!("cannot save the session index: {error:#}");
        }
    }
}
