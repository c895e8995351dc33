use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;

use super::{Confinement, Process};
use crate::agent::Agent;

pub struct Script {
    pub command: String,
    pub cwd: PathBuf,
    pub confinement: Option<Confinement>,
}

#[async_trait]
pub trait Shell: Send + Sync + 'static {
    /// Starts a fresh shell with no input, no pager and no colours. All output is in `stdout`.
    async fn start(&self, agent: &Agent, script: Script) -> Result<Process>;
}

impl Service for dyn Shell {
    const KEY: &'static str = "shell";
}
