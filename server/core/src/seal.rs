//! Ties what the user has allowed to one home and one session.

use std::io::Write;

use anyhow::Result;

use crate::launch::{Home, create_private_folder};
use crate::{fail, new_id};

const KEY_FILE: &str = "seal.key";

impl Home {
    /// Proof, to be logged with a `grant`, that the user gave it in this home and this session.
    /// A log from elsewhere cannot have one.
    pub fn seal(&self, session: &str, grant: &str) -> Result<String> {
        let path = self.data.join(KEY_FILE);
        let make = |_| {
            create_private_folder(&self.data)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.data)?;
            draft.write_all((new_id() + &new_id()).as_bytes())?;
            draft.as_file().sync_data()?;
            // Another process may be first.
            draft.persist_noclobber(&path).ok();
            std::fs::read(&path)
        };
        let key = std::fs::read(&path)
            .or_else(make)
            .map_err(|error| fail!("STORAGE_FAILED", "cannot write {}: {error}", path.display()))?;
        Ok(seal_with(&key, session, grant))
    }

    pub fn has_sealed(&self, session: &str, grant: &str, seal: &str) -> bool {
        let key = std::fs::read(self.data.join(KEY_FILE));
        key.is_ok_and(|key| seal_with(&key, session, grant) == seal)
    }
}

fn seal_with(key: &[u8], session: &str, grant: &str) -> String {
    let key = blake3::derive_key("dsh grant seal, version 1", key);
    blake3::keyed_hash(&key, format!("{session} {grant}").as_bytes()).to_hex()[..32].to_owned()
}
