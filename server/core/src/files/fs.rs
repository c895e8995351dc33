use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Service, event};

use super::{Excerpt, GlobQuery, Globbed, GrepQuery, Grepped, Splice, Window};
use crate::agent::Agent;
use crate::tools::Call;

/// A longer file can be read in windows, but not changed.
pub const MAX_EDIT_BYTES: u64 = 64 << 20;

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

/// A file as the user sees it: decoded, with no BOM, and with its own line ends.
#[derive(Clone, Debug)]
pub struct FileText {
    pub text: Arc<str>,
    /// The version of its buffer, if it is open.
    pub version: Option<i32>,
    /// Some bytes did not decode, and stand as U+FFFD.
    pub lossy: bool,
}

/// What to do to a file. Texts are taken as they are, line ends too.
#[derive(Clone, Debug)]
pub enum Change {
    Keep,
    /// In order and disjoint.
    Splice(Vec<Splice>),
    /// Creates the file, or replaces all of its text.
    Write(String),
    Delete,
}

/// Decides a change from the newest text; `None` if there is no file. It runs again whenever the
/// text has moved before its change could land, and only its last answer counts.
pub type Plan<'a> = dyn FnMut(Option<&FileText>) -> Result<Change> + Send + 'a;

#[derive(Clone, Debug, Default)]
pub struct Changed {
    /// The text just before and just after; `None` where there is no file.
    pub before: Option<Arc<str>>,
    pub after: Option<Arc<str>>,
    /// Unified diff hunks from `before` to `after`.
    pub diff: String,
    /// The first line that differs, from 1.
    pub line: u64,
    /// Sentences for the model on where the change is: unsaved, reformatted, in conflict.
    pub notes: Vec<String>,
}

/// A file's exact content.
pub struct RawFile {
    pub bytes: Vec<u8>,
    /// Unix permission bits. Default: the file's own, or the umask's.
    pub mode: Option<u32>,
}

/// Says whether a file's bytes, or its absence, are as the caller expects.
pub type Expect<'a> = dyn Fn(Option<&[u8]>) -> bool + Send + Sync + 'a;

/// Paths are canonical, as `resolve` gives them.
#[async_trait]
pub trait Fs: Send + Sync + 'static {
    /// The canonical path, whether or not the file exists. Relative to the session's folder.
    async fn resolve(&self, agent: &Agent, path: &str) -> Result<PathBuf>;

    /// The buffer's text if the file is open, else the disk's; `None` if there is no such file.
    async fn read_text(&self, actor: &Actor, path: &Path) -> Result<Option<String>>;

    /// Fails if the file is longer than `limit`.
    async fn read_bytes(&self, actor: &Actor, path: &Path, limit: u64) -> Result<Vec<u8>>;

    /// Like `read_text`, with the buffer's version. Both fail with `FS_BINARY`, `FS_TOO_LARGE` or
    /// `FS_NOT_A_FILE` for what is not editable text.
    async fn load(&self, actor: &Actor, path: &Path) -> Result<Option<FileText>>;

    /// Lines of a file of any size, for the model to see.
    async fn read_lines(&self, actor: &Actor, path: &Path, window: Window) -> Result<Excerpt>;

    /// Makes a checked change under the file's lock, in the buffer if the file is open.
    async fn change(&self, actor: &Actor, path: &Path, plan: &mut Plan<'_>) -> Result<Changed>;

    /// Puts exact bytes on disk, or removes the file, and reloads its buffer. Returns false, having
    /// changed nothing, if `expect` says no or the buffer is unsaved. Sends no [`FileChanged`].
    async fn restore(
        &self,
        actor: &Actor,
        path: &Path,
        expect: &Expect<'_>,
        content: Option<RawFile>,
    ) -> Result<bool>;

    /// The text that reading a file with these bytes would give; `None` if they are binary.
    fn decode(&self, bytes: &[u8]) -> Option<FileText>;

    /// Sees files that were never saved.
    async fn glob(&self, actor: &Actor, query: GlobQuery) -> Result<Globbed>;

    /// Sees unsaved text, and leaves out secret files.
    async fn grep(&self, actor: &Actor, query: GrepQuery) -> Result<Grepped>;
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

/// The model was shown lines of a file.
pub struct FileObserved {
    pub actor: Actor,
    pub path: PathBuf,
    /// All of the file, unless it is too long to have been loaded.
    pub text: Option<Arc<str>>,
    /// From 0.
    pub lines: Range<u64>,
}
event!(FileObserved, "fs/observed", Emit);

/// Asked each time that a change is planned. An error refuses it.
pub struct FsIntent {
    pub actor: Actor,
    pub path: PathBuf,
    pub current: Option<Arc<str>>,
    /// `Keep` if planning failed.
    pub change: Arc<Change>,
}
event!(FsIntent, "fs/intent", Waterfall -> ());

/// A file was changed through `ctx.fs`. Dispatched through the agent's context, under the file's
/// lock, so a listener must not wait for `ctx.fs` on that path.
pub struct FileChanged {
    pub actor: Actor,
    pub path: PathBuf,
    /// The text just before and just after; `None` where there is no file.
    pub before: Option<Arc<str>>,
    pub after: Option<Arc<str>>,
}
event!(FileChanged, "fs/changed", Parallel);
