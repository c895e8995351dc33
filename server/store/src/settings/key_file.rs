//! `credentials.yaml`: `version: 1`, and names with their values under `keys`.
//!
//! No error quotes the file, since any part of it may be a key.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use dsh_core::fail;
use dsh_core::launch::create_private_folder;
use dsh_kernel::config_file::{Slip, read_text};
use dsh_kernel::yaml;
use serde_json::{Value, json};

const VERSION: u64 = 1;

type Keys = BTreeMap<String, String>;

pub(super) struct KeyFile {
    pub(super) path: PathBuf,
}

impl KeyFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path }
    }

    pub(super) fn read(&self) -> Result<Keys> {
        let Some(text) = read_text(&self.path)? else { return Ok(Keys::new()) };
        parse(&text).map_err(|error| {
            let path = self.path.display();
            fail!(
                "INVALID_CREDENTIAL",
                "{path} {error}; correct it, or delete it and run `dsh login PROVIDER`"
            )
        })
    }

    pub(super) fn ensure_private(&self) -> Result<()> {
        #[cfg(unix)]
        if let Ok(metadata) = std::fs::metadata(&self.path)
            && std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 != 0
        {
            let path = self.path.display();
            return Err(fail!(
                "INVALID_CREDENTIAL",
                "other users have access to {path}; run `chmod 600` on it"
            ));
        }
        Ok(())
    }

    /// Replaces the file atomically, under a lock, so that two logins keep both keys.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Keys) -> T) -> Result<T> {
        let cannot_write = || format!("cannot write {}", self.path.display());
        let _lock = self.lock().with_context(cannot_write)?;
        let mut keys = self.read()?;
        let outcome = change(&mut keys);
        self.write(&keys).with_context(cannot_write)?;
        Ok(outcome)
    }

    fn lock(&self) -> Result<File> {
        create_private_folder(folder_of(&self.path))?;
        let lock = File::create(self.path.with_extension("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    fn write(&self, keys: &Keys) -> Result<()> {
        let target = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        // A temporary file is readable by its owner alone.
        let mut file = tempfile::NamedTempFile::new_in(folder_of(&target))?;
        file.write_all(yaml::to_string(&json!({"version": VERSION, "keys": keys}))?.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(target)?;
        Ok(())
    }
}

pub(super) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn parse(text: &str) -> Result<Keys> {
    let document = yaml::parse(text).map_err(|error| {
        match (error.downcast_ref::<Slip>(), yaml::line_of_error(&error)) {
            (Some(slip), _) => anyhow!("is not valid YAML: {slip}"),
            (None, Some(line)) => anyhow!("is not valid YAML at line {line}"),
            (None, None) => anyhow!("is not valid YAML"),
        }
    })?;
    if document.is_null() {
        return Ok(Keys::new());
    }
    let version = &document["version"];
    match version.as_u64().or_else(|| version.as_str()?.parse().ok()) {
        Some(VERSION) => {}
        Some(other) => bail!("has version {other}, which needs another release of dsh"),
        None => bail!("lacks the line `version: {VERSION}`"),
    }
    let mut fields = document.as_object().into_iter().flat_map(|fields| fields.keys());
    ensure!(
        fields.all(|field| field == "version" || field == "keys"),
        "has an entry that is not indented under `keys:`"
    );
    let entries = match &document["keys"] {
        Value::Null => return Ok(Keys::new()),
        Value::Object(entries) => entries,
        _ => bail!("needs `NAME: key` lines under `keys:`"),
    };
    let mut keys = Keys::new();
    for (number, (name, key)) in (1..).zip(entries) {
        ensure!(is_name(name), "has no valid name in entry {number} of `keys`");
        match key {
            Value::Null => {}
            Value::String(key) if key.trim().is_empty() => {}
            Value::String(key) => _ = keys.insert(name.clone(), key.trim().to_owned()),
            _ => bail!("needs quotes around the key in entry {number} of `keys`"),
        }
    }
    Ok(keys)
}
