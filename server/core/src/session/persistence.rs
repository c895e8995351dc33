//! `ctx.persistence`: where session logs are kept.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;
use dsh_protocol::Failure;
use dsh_protocol::events::{SessionEvent, SessionHeader};
use dsh_protocol::session::{ListParams, SessionList};

pub struct StoredSession {
    pub header: SessionHeader,
    /// Gapless from 0, up to any damage.
    pub events: Vec<Arc<SessionEvent>>,
    /// Where and how the log is damaged. A torn last line is not damage.
    pub damage: Option<Failure>,
}

/// The exclusive right to extend one log. Dropping it releases the lock.
pub trait SessionFile: Send + Sync {
    /// Hands all the events to the operating system, or none.
    fn append(&self, events: &[Arc<SessionEvent>]) -> Result<()>;
    /// Blocks until all that was appended is on the disk.
    fn sync(&self) -> Result<()>;
}

#[async_trait]
pub trait Persistence: Send + Sync + 'static {
    /// Nothing is stored before the first append. Fails with `SESSION_ALREADY_EXISTS`.
    fn create(&self, header: &SessionHeader) -> Result<Arc<dyn SessionFile>>;

    /// Locks and reads a log. Fails with `SESSION_NOT_FOUND`, `SESSION_BUSY` or its damage.
    async fn open(&self, id: &str) -> Result<(StoredSession, Arc<dyn SessionFile>)>;

    /// Reads a log without locking or changing it.
    async fn read(&self, id: &str) -> Result<StoredSession>;

    /// Leaves out sessions that never had a prompt or a title, and those that cannot be read.
    async fn list(&self, params: ListParams) -> Result<SessionList>;

    /// Every stored session, newest first, with none left out.
    async fn ids(&self) -> Result<Vec<String>>;

    /// Removes the log and its folder. Fails with `SESSION_BUSY` while a process has it open.
    async fn delete(&self, id: &str) -> Result<()>;

    /// An owner-only folder, made on demand, for files that go with the session.
    fn folder(&self, id: &str) -> Result<PathBuf>;
}

impl Service for dyn Persistence {
    const KEY: &'static str = "persistence";
}
