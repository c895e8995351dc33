use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Confinement, SandboxReport, SecretFile};

#[async_trait]
pub trait Subprocess: Send + Sync + 'static {
    /// Fails with `SPAWN_FAILED`, or `SANDBOX_UNAVAILABLE` if a confinement cannot be applied.
    async fn spawn(&self, spec: Spawn) -> Result<Process>;

    /// Starts nothing.
    async fn machine(&self) -> Result<Machine>;

    /// The sandbox that confined processes get. The first call tries the backends.
    async fn sandbox(&self) -> Result<SandboxReport>;

    /// The secret files that are now in the workspace, and any others that are exposed.
    async fn secret_files(&self, confinement: Confinement) -> Result<Vec<SecretFile>>;

    /// Ends all that runs confined under this [`Confinement::scope`], and removes its temporary folder.
    async fn release(&self, scope: &str);
}

impl Service for dyn Subprocess {
    const KEY: &'static str = "subprocess";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub home: Option<PathBuf>,
    /// Holds the private temporary folder of each scope, under the scope's name.
    pub temp: PathBuf,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spawn {
    /// The program is looked for on that machine's `PATH`.
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    /// Laid over that machine's environment, from which secrets have been removed.
    pub env: BTreeMap<String, String>,
    pub stdio: Stdio,
    pub confinement: Option<Confinement>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Stdio {
    /// Three pipes.
    #[default]
    Pipes,
    /// No input, and both outputs in `stdout`, in the order written.
    Merged,
    /// A terminal, written through `stdin` and read through `stdout`.
    Pty(Size),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub struct Process {
    /// Dropping a pipe closes it.
    pub stdin: Option<Writer>,
    pub stdout: Reader,
    pub stderr: Option<Reader>,
    /// When its last clone drops, the process and its group are killed.
    pub control: Arc<dyn Control>,
    /// Processes reach each other's ports if this is equal. 0 is the machine's own network.
    pub network: u64,
}

#[async_trait]
pub trait Control: Send + Sync {
    /// Signals the process group; on a terminal, the foreground group.
    async fn signal(&self, signal: Signal) -> Result<()>;

    /// Any number of callers may wait, and may stop waiting. Fails if the process is lost.
    async fn wait(&self) -> Result<Exit>;
}

impl dyn Control {
    /// Asks the process to end, and kills it if it does not.
    pub async fn stop(&self) -> Result<Exit> {
        self.signal(Signal::Term).await?;
        if let Ok(exit) = tokio::time::timeout(Duration::from_secs(3), self.wait()).await {
            return exit;
        }
        self.signal(Signal::Kill).await?;
        self.wait().await
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Signal {
    Int,
    Term,
    Kill,
    Tstp,
    Hup,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    /// Other processes of its group were still running.
    pub survivors: bool,
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal) {
            (_, Some(signal)) => write!(formatter, "killed by signal {signal}"),
            (Some(code), _) => write!(formatter, "exit code {code}"),
            _ => formatter.write_str("ended"),
        }
    }
}
