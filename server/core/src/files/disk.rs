use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;
use serde::{Deserialize, Serialize};

/// One machine's bytes. It knows nothing of editors or of policy. Arguments and
/// results are plain data, so a provider can forward them. Dropping a search stops it.
#[async_trait]
pub trait Disk: Send + Sync + 'static {
    /// Whether this is the disk that the editor's buffers come from.
    fn is_local(&self) -> bool;

    /// Follows every symlink in an absolute path, or one that starts with `~`. It need not exist.
    async fn canonicalize(&self, path: &Path) -> Result<PathBuf>;

    async fn stat(&self, path: &Path) -> Result<Option<Stat>>;

    /// Up to `limit` bytes of a regular file, from `offset`. Fewer means that the file ended.
    async fn read(&self, path: &Path, offset: u64, limit: u64) -> Result<Vec<u8>>;

    /// Replaces or creates a file atomically, with its folders. Returns false, having changed
    /// nothing, if the file is not as `options` expects.
    async fn write(&self, path: &Path, bytes: Vec<u8>, options: WriteOptions) -> Result<bool>;

    /// Removes a file, if there is one.
    async fn remove(&self, path: &Path) -> Result<()>;

    /// A folder's entries, by name.
    async fn list(&self, path: &Path) -> Result<Vec<FolderEntry>>;

    async fn glob(&self, query: GlobQuery) -> Result<Globbed>;

    async fn grep(&self, query: GrepQuery) -> Result<Grepped>;
}

impl Service for dyn Disk {
    const KEY: &'static str = "disk";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    File,
    Folder,
    /// A device, pipe or socket.
    Other,
}

/// Two equal values mean that the file has not changed in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub kind: FileKind,
    pub size: u64,
    /// Unix permission bits.
    pub mode: u32,
    /// A digest of the file's identity and times.
    pub stamp: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WriteOptions {
    /// The file as it must still be; `None` if there must be none.
    pub expected: Option<Stat>,
    /// Default: the file's own mode, or the umask's for a new one.
    pub mode: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FolderEntry {
    pub name: String,
    pub kind: FileKind,
}

/// The files that a search visits: hidden ones too, but none that is ignored or inside `.git`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Walk {
    /// Canonical files or folders.
    pub roots: Vec<PathBuf>,
    /// Only files that match this glob: by name if it has no `/`, else by the path below the root.
    /// Commas separate several, and one that starts with `!` leaves files out.
    pub include: Option<String>,
    /// The workspace's folders, which bound the ignore files that count. `ctx.fs` fills it in.
    #[serde(default)]
    pub workspace: Vec<PathBuf>,
    /// Text that stands in for these files, whether or not they exist. `ctx.fs` fills it in.
    pub unsaved: Vec<(PathBuf, String)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GlobQuery {
    pub walk: Walk,
    pub limit: usize,
    /// Keep the most recently changed files, which costs a `stat` each. Else the walk ends at
    /// `limit`, and the order is arbitrary.
    pub newest_first: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Globbed {
    pub paths: Vec<PathBuf>,
    /// When each of them last changed, if `newest_first`.
    pub modified: Vec<Option<SystemTime>>,
    /// How many files matched, if `newest_first`.
    pub total: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GrepQuery {
    pub walk: Walk,
    /// A regular expression, matched within each line.
    pub pattern: String,
    /// The search ends once about this many lines have matched.
    pub limit: usize,
    /// A longer line is cut down to the part around its match.
    pub line_bytes: usize,
    /// The label of the encoding of files with no BOM, if not UTF-8. `ctx.fs` fills it in.
    pub encoding: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grepped {
    /// By path.
    pub files: Vec<FileMatches>,
    /// Whether the search ended at its limit.
    pub stopped: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileMatches {
    pub path: PathBuf,
    /// Each line's number, from 1, and its text.
    pub lines: Vec<(u64, String)>,
}
