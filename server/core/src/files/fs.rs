use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Service, event};

use crate::agent::Agent;
use crate::tools::Call;

/// On whose behalf a file is touched.
#[derive(Clone)]
pub enum Actor {
    /// The model, in a tool call. Policy may ask the user.
    Tool(Arc<Call>),
    /// A plugin that gathers text for the model unasked, such as a mention. Policy never asks.
    Context(Arc<Agent>),
    /// The user, rejecting or rewinding. Nothing reaches the model, and policy does not apply.
    User(Arc<Agent>),
}

impl Actor {
    pub fn agent(&self) -> &Arc<Agent> {
        match self {
            Self::Tool(call) => &call.agent,
            Self::Context(agent) | Self::User(agent) => agent,
        }
    }
}

#[async_trait]
pub trait Fs: Send + Sync + 'static {
    /// The canonical path, whether or not the file exists. Relative to the session's folder.
    async fn resolve(&self, agent: &Agent, path: &str) -> Result<PathBuf>;

    /// The buffer's text if the file is open, else the disk's; `None` if there is no such file.
    async fn read_text(&self, actor: &Actor, path: &Path) -> Result<Option<String>>;

    /// Fails if the file is longer than `limit`.
    async fn read_bytes(&self, actor: &Actor, path: &Path, limit: u64) -> Result<Vec<u8>>;
}

impl Service for dyn Fs {
    const KEY: &'static str = "fs";
}

/// Asked before a file is read or written. An error refuses it.
pub struct FsAccess {
    pub actor: Actor,
    /// Canonical.
    pub path: PathBuf,
    /// For a write, the change as unified diff hunks; `None` for a read.
    pub diff: Option<String>,
}
event!(FsAccess, "fs/access", Waterfall -> ());

/// A file was changed through `ctx.fs`. Dispatched through the agent's context, under the file's lock.
pub struct FileChanged {
    pub actor: Actor,
    pub path: PathBuf,
    /// The text just before and just after; `None` where there is no file.
    pub before: Option<Arc<str>>,
    pub after: Option<Arc<str>>,
}
event!(FileChanged, "fs/changed", Parallel);
