//! `ctx.safety`: what an agent may do unasked, and how it gets leave for more.

mod paths;
mod workspace_file;

pub use paths::{SecretPaths, git_setting};
pub use workspace_file::{WorkspaceFile, workspace_file};

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Context, Service, event};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::process::Confinement;
use crate::tools::Call;

/// A permission preset, narrowest first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    ReadOnly,
    #[default]
    WorkspaceWrite,
    DangerFullAccess,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::ReadOnly, Self::WorkspaceWrite, Self::DangerFullAccess];

    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::WorkspaceWrite => "workspace-write",
            Self::DangerFullAccess => "danger-full-access",
        }
    }
}

// What one command asks for beyond its session's mode. Doc comments here would reach the model.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Grant {
    WorkspaceWrite,
    Network,
    DangerFullAccess,
}

#[derive(Clone, Debug, Default)]
pub struct CommandRequest {
    /// All that would run, as the user will see it.
    pub command: String,
    /// Where it would run, if not in the session's folder.
    pub cwd: Option<PathBuf>,
    pub grant: Option<Grant>,
    pub justification: Option<String>,
}

/// A ceiling that a plugin puts on an agent's mode.
#[derive(Clone, Debug)]
pub struct Limit {
    pub mode: Mode,
    /// If set, more is refused with this sentence, and the user is not asked.
    pub refusal: Option<String>,
}

pub type Limiter = Arc<dyn Fn(&Agent) -> Option<Limit> + Send + Sync>;

/// Takes a canonical path. Cheap enough for every file of a search.
pub type SecretTest = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

#[async_trait]
pub trait Safety: Send + Sync + 'static {
    /// The user's choice, under every limit.
    fn mode(&self, agent: &Agent) -> Mode;

    /// Limits the agents that see `ctx`, for as long as it lives. Nothing can widen a mode.
    fn narrow(&self, ctx: &Context, name: &str, limiter: Limiter) -> Result<()>;

    /// Says how to confine a command, after asking the user if it wants a grant or no sandbox
    /// works. `None` is no sandbox. A refusal is an error for the model to read.
    async fn admit(&self, call: &Call, request: CommandRequest) -> Result<Option<Confinement>>;

    /// For a tool that no sandbox confines, such as one of another process. Under `read-only`, a
    /// call that may change something needs approval.
    async fn admit_outside(&self, call: &Call) -> Result<()>;

    /// Tells the files that must not reach the model or a snapshot unasked.
    fn secrets(&self, agent: &Agent) -> SecretTest;

    /// A folder for long output, which the agent may read. `None` if sessions are not stored.
    fn spill_folder(&self, agent: &Agent) -> Option<PathBuf>;

    /// Whether programs that this folder names may start unasked. See `/trust`.
    fn is_trusted(&self, folder: &Path) -> bool;
}

impl Service for dyn Safety {
    const KEY: &'static str = "safety";
}

/// The user trusted a folder, or took that back.
pub struct TrustChanged {
    pub folder: PathBuf,
}
event!(TrustChanged, "safety/trust-changed", Emit);

/// The user is changing a session's mode. A listener ends what would keep the old rights, or
/// refuses the change with an error.
pub struct ModeChanging {
    pub agent: Arc<Agent>,
    pub from: Mode,
    pub to: Mode,
}
event!(ModeChanging, "safety/mode-changing", Parallel);
