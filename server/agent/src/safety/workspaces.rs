//! What the user has decided about each workspace: one JSON file each, in dsh's own folder.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};

use super::rules::Rule;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Workspace {
    version: u32,
    folder: PathBuf,
    #[serde(default)]
    pub(super) trusted: bool,
    #[serde(default)]
    pub(super) rules: Vec<Rule>,
}

/// Read at each use, so that several servers agree.
pub(super) struct Workspaces {
    store: PathBuf,
}

impl Workspaces {
    pub(super) fn new(store: PathBuf) -> Self {
        Self { store }
    }

    fn file_of(&self, folder: &Path) -> PathBuf {
        let digest = blake3::hash(folder.as_os_str().as_encoded_bytes()).to_hex();
        self.store.join(format!("{}.json", &digest[..32]))
    }

    pub(super) fn load(&self, folder: &Path) -> Result<Workspace> {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let file = self.file_of(&folder);
        let mut advice = "repair or delete it";
        let read = || match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Workspace { version: VERSION, folder, trusted: false, rules: Vec::new() })
            }
            text => {
                let json: serde_json::Value =
                    serde_json::from_str(text?.trim_start_matches('\u{feff}'))?;
                let is_later = json["version"].as_u64() > Some(VERSION.into());
                advice = if is_later { "upgrade dsh" } else { advice };
                ensure!(json["version"] == VERSION, "another version of dsh wrote it");
                Ok(serde_json::from_value(json)?)
            }
        };
        read().with_context(|| format!("cannot read {}; {advice}", file.display()))
    }

    pub(super) fn change<T>(
        &self,
        folder: &Path,
        change: impl FnOnce(&mut Workspace) -> T,
    ) -> Result<T> {
        let save = || {
            fs::create_dir_all(&self.store)?;
            let lock = File::create(self.store.join("lock"))?;
            lock.lock()?;
            let mut workspace = self.load(folder)?;
            let result = change(&mut workspace);
            let mut draft = tempfile::NamedTempFile::new_in(&self.store)?;
            draft.write_all(&serde_json::to_vec_pretty(&workspace)?)?;
            draft.as_file().sync_data()?;
            draft.persist(self.file_of(&workspace.folder))?;
            anyhow::Ok(result)
        };
        save().with_context(|| format!("cannot save that in {}", self.store.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_and_a_later_one_is_left_alone() -> Result<()> {
        let store = tempfile::tempdir()?;
        let workspaces = Workspaces::new(store.path().to_owned());
        let (folder, fixture) = (Path::new("/srv/app"), include_str!("workspace-v1.json"));
        let file = store.path().join("05ddf75751b732f0f2926c2aafa4f998.json");
        assert_eq!(workspaces.file_of(folder), file);
        fs::write(&file, fixture)?;

        let workspace = workspaces.load(folder)?;
        let rules: Vec<_> = workspace.rules.iter().map(Rule::to_string).collect();
        assert!(workspace.trusted);
        assert_eq!(
            rules,
            ["npm install … (with the network)", "read /srv/app/.env", "change /srv/notes.md"]
        );

        let later = fixture.replace("\"version\": 1", "\"version\": 2");
        fs::write(&file, &later)?;
        assert!(workspaces.change(folder, |workspace| workspace.rules.clear()).is_err());
        assert_eq!(fs::read_to_string(&file)?, later);
        Ok(())
    }
}
