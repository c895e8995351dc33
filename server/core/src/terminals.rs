//! `ctx.terminals`: interactive shells that last across calls, and end with their agent.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;

use crate::agent::Agent;
use crate::process::Signal;
use crate::tools::Call;

/// What to type.
pub struct Keys {
    pub text: String,
    /// Press Enter afterwards.
    pub submit: bool,
}

/// What a terminal has shown since it was last looked at.
pub struct Shown {
    pub text: String,
    pub state: TerminalState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TerminalState {
    /// At the shell's prompt, with the status of the last command.
    Prompt(i32),
    /// A program shows what looks like a prompt of its own.
    AwaitingInput,
    Running,
    /// The shell is gone, for this reason.
    Ended(String),
}

impl fmt::Display for TerminalState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prompt(code) => write!(formatter, "at the shell prompt, exit code {code}"),
            Self::AwaitingInput => formatter.write_str("waiting for input"),
            Self::Running => formatter.write_str("still running"),
            Self::Ended(how) => write!(formatter, "ended: {how}"),
        }
    }
}

pub struct TerminalInfo {
    pub id: String,
    pub name: Option<String>,
    pub state: TerminalState,
}

/// An agent sees only its own terminals.
#[async_trait]
pub trait Terminals: Send + Sync + 'static {
    /// Starts a confined shell, and waits for its first prompt.
    async fn open(&self, call: &Call, name: Option<String>, cwd: PathBuf) -> Result<TerminalInfo>;

    /// Types, then waits for a prompt, silence or the end. Cancelling interrupts the program.
    async fn send(&self, call: &Call, id: &str, keys: Keys) -> Result<Shown>;

    /// Types, and returns the id of a job that lasts until the shell's next prompt.
    async fn send_as_job(&self, call: &Arc<Call>, id: &str, keys: Keys) -> Result<String>;

    /// Signals the program in the foreground, and waits as [`Self::send`] does.
    async fn signal(&self, call: &Call, id: &str, signal: Signal) -> Result<Shown>;

    /// Up to `count` lines, ending `offset` lines before the last.
    fn read(&self, agent: &Agent, id: &str, offset: usize, count: usize) -> Result<Shown>;

    async fn close(&self, agent: &Agent, id: &str) -> Result<()>;

    fn list(&self, agent: &Agent) -> Vec<TerminalInfo>;
}

impl Service for dyn Terminals {
    const KEY: &'static str = "terminals";
}
