use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;
use serde::{Deserialize, Serialize};

use super::{Process, Spawn};

/// What a process may touch. Get one from `Safety`. A path may start with `~/`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    /// Processes of one scope share a temporary folder and a loopback network. Safe in a file name.
    pub scope: String,
    /// The workspace, which is searched for secret files.
    pub roots: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Paths relative to each root that stay read-only.
    pub protected: Vec<PathBuf>,
    /// Whether git's hooks may be written like any other file.
    pub open_hooks: bool,
    /// Patterns of files that cannot be read.
    pub secrets: Vec<String>,
    /// Folders that can be neither read nor written.
    pub hidden: Vec<PathBuf>,
    /// Readable even inside a hidden folder.
    pub readable: Vec<PathBuf>,
    /// Unix sockets of the machine that may be used.
    pub sockets: Vec<PathBuf>,
    pub network: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SandboxReport {
    /// `bubblewrap`, `landlock` or `seatbelt`; `None` if none works.
    pub backend: Option<String>,
    /// Sentences: what this backend cannot enforce, and why better ones do not work.
    pub gaps: Vec<String>,
    /// Whether confined processes can serve one another on loopback.
    pub loopback: bool,
    /// Whether any [`SecretFile`] can be exposed.
    pub exposes_secrets: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretFile {
    /// For people to read.
    pub path: String,
    /// Changes when the file is replaced. A sandbox hides the files that were there at its start.
    pub identity: String,
    /// Only a check of each path hides it, which a program can evade.
    pub is_exposed: bool,
}

/// One machine's means of confinement. Only its `ctx.subprocess` provider uses it.
#[async_trait]
pub trait Sandbox: Send + Sync + 'static {
    async fn report(&self) -> SandboxReport;

    async fn secret_files(&self, confinement: Confinement) -> Result<Vec<SecretFile>>;

    /// `spec.env` is the whole environment.
    async fn spawn(&self, spec: Spawn, confinement: Confinement) -> Result<Process>;

    async fn release(&self, scope: &str);
}

impl Service for dyn Sandbox {
    const KEY: &'static str = "sandbox";
}
