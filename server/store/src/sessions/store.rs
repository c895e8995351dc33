//! Provides `ctx.persistence` as one JSONL file for each session.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::fail;
use dsh_core::launch::{Home, create_private_folder};
use dsh_core::session::{Persistence, SessionFile, StoredSession};
use dsh_core::text::shorten;
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::events::SessionHeader;
use dsh_protocol::session::{ListParams, SessionList};
use tokio::task::spawn_blocking;

use super::file::{self, LogFile};
use super::index::Index;
use super::listing;
use super::parse::{self, Parsed};

pub(super) const EXTENSION: &str = ".jsonl";
const MAX_ID_BYTES: usize = 128;

pub(super) struct JsonlStore {
    root: PathBuf,
}

impl Plugin for JsonlStore {
    const NAME: &'static str = "session-store";
    const NEEDS: &'static [&'static str] = &[Home::KEY];
    const PROVIDES: &'static [&'static str] = &[<dyn Persistence>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let root = ctx.get::<Home>()?.data.join("sessions");
        Ok(ctx.provide::<dyn Persistence>(Arc::new(Self { root }))?)
    }
}

/// Where one session is kept. It exists only for an id that is safe in a path.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) id: String,
    pub(super) log: PathBuf,
    folder: PathBuf,
}

pub(super) fn is_valid_id(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

impl Place {
    pub(super) fn new(root: &Path, id: &str) -> Result<Self> {
        if !is_valid_id(id) {
            return Err(fail!(
                "INVALID_SESSION_ID",
                "{:?} is not a session id: an id has 1 to {MAX_ID_BYTES} letters, digits, `-` or `_`",
                shorten(id, MAX_ID_BYTES)
            ));
        }
        let log = root.join(format!("{id}{EXTENSION}"));
        Ok(Self { id: id.to_owned(), log, folder: root.join(id) })
    }

    /// Explains why the log could not be read, written or the like.
    pub(super) fn cannot(&self, action: &str, error: io::Error) -> anyhow::Error {
        let advice = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                "free some space and try again; all that was saved before is intact"
            }
            _ => "check that folder and its permissions, or set DSH_HOME to another",
        };
        fail!("STORAGE_FAILED", "cannot {action} {}: {error}; {advice}", self.log.display())
    }

    pub(super) fn cannot_open(&self, action: &str, error: io::Error) -> anyhow::Error {
        let id = &self.id;
        match error.kind() {
            ErrorKind::NotFound => fail!(
                "SESSION_NOT_FOUND",
                "there is no session {id}; `dsh sessions list` shows those that exist"
            ),
            ErrorKind::WouldBlock => fail!(
                "SESSION_BUSY",
                "session {id} is open in another dsh process; close it there, or work on a copy with `dsh sessions fork {id}`"
            ),
            _ => self.cannot(action, error),
        }
    }

    pub(super) fn taken(&self) -> anyhow::Error {
        fail!("SESSION_ALREADY_EXISTS", "there already is a session {}; choose another id", self.id)
    }

    fn open(self) -> Result<(StoredSession, Arc<dyn SessionFile>)> {
        let file = file::lock(&self.log).map_err(|error| self.cannot_open("write", error))?;
        let Parsed { stored, end } = parse::read(&self)?;
        match stored.damage {
            Some(damage) => Err(damage.into()),
            None => Ok((stored, Arc::new(LogFile::resume(self, file, end)))),
        }
    }

    /// The log goes last, so that a failure leaves a session that can be deleted again.
    fn delete(&self) -> Result<()> {
        let _lock = file::lock(&self.log).map_err(|error| self.cannot_open("delete", error))?;
        let folder = fs::remove_dir_all(&self.folder).or_else(|error| match error.kind() {
            ErrorKind::NotFound => Ok(()),
            _ => Err(error),
        });
        folder
            .and_then(|()| fs::remove_file(&self.log))
            .map_err(|error| self.cannot("delete", error))
    }
}

#[async_trait]
impl Persistence for JsonlStore {
    fn create(&self, header: &SessionHeader) -> Result<Arc<dyn SessionFile>> {
        let place = Place::new(&self.root, &header.id)?;
        if place.log.exists() {
            return Err(place.taken());
        }
        Ok(Arc::new(LogFile::new(place, header.clone())))
    }

    async fn open(&self, id: &str) -> Result<(StoredSession, Arc<dyn SessionFile>)> {
        let place = Place::new(&self.root, id)?;
        spawn_blocking(move || place.open()).await?
    }

    async fn read(&self, id: &str) -> Result<StoredSession> {
        let place = Place::new(&self.root, id)?;
        spawn_blocking(move || Ok(parse::read(&place)?.stored)).await?
    }

    async fn list(&self, params: ListParams) -> Result<SessionList> {
        let root = self.root.clone();
        spawn_blocking(move || listing::list(&root, &params)).await?
    }

    async fn ids(&self) -> Result<Vec<String>> {
        let root = self.root.clone();
        spawn_blocking(move || listing::ids(&root)).await?
    }

    async fn delete(&self, id: &str) -> Result<()> {
        let (root, place) = (self.root.clone(), Place::new(&self.root, id)?);
        spawn_blocking(move || place.delete().map(|()| Index::forget(&root, &place.id))).await?
    }

    fn folder(&self, id: &str) -> Result<PathBuf> {
        let place = Place::new(&self.root, id)?;
        create_private_folder(&place.folder)
            .map_err(|error| place.cannot("write beside", error))?;
        Ok(place.folder)
    }
}
