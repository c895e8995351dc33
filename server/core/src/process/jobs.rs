use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::agent::Agent;

/// Work that goes on beside the turn, and ends with its agent.
pub struct NewJob {
    /// Ids are `<kind>-N`.
    pub kind: &'static str,
    /// The command, or what else tells this job from others.
    pub label: String,
    /// The [`super::Process::network`] in which its ports are.
    pub network: Option<u64>,
    /// Ends with a few words on how it ended, such as `exit code 1`.
    pub run: Box<dyn FnOnce(JobLink) -> BoxFuture<'static, Result<String>> + Send>,
}

pub struct JobLink {
    /// Adds to the job's unread output.
    pub print: Arc<dyn Fn(&str) + Send + Sync>,
    /// When this fires the job must stop its work and return.
    pub cancel: CancellationToken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobState {
    Running,
    Stopping,
    Completed(String),
    Killed,
    Failed(String),
}

impl JobState {
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Running | Self::Stopping)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => formatter.write_str("running"),
            Self::Stopping => formatter.write_str("stopping"),
            Self::Completed(how) => write!(formatter, "completed, {how}"),
            Self::Killed => formatter.write_str("killed"),
            Self::Failed(why) => write!(formatter, "failed: {why}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct JobInfo {
    pub id: String,
    pub label: String,
    pub network: Option<u64>,
    pub state: JobState,
}

/// An agent sees only its own jobs.
#[async_trait]
pub trait Jobs: Send + Sync + 'static {
    /// Fails as [`Self::start`] would. For work that begins before it becomes a job.
    fn check_room(&self, agent: &Agent) -> Result<()>;

    /// Returns the job's id. The agent is told when a job ends that it has not collected.
    fn start(&self, agent: &Arc<Agent>, job: NewJob) -> Result<String>;

    /// Takes the unread output, after waiting up to `wait` for the job to end.
    async fn read(&self, agent: &Agent, id: &str, wait: Duration) -> Result<(String, JobState)>;

    /// Returns when the job has ended.
    async fn kill(&self, agent: &Agent, id: &str) -> Result<JobState>;

    fn list(&self, agent: &Agent) -> Vec<JobInfo>;
}

impl Service for dyn Jobs {
    const KEY: &'static str = "jobs";
}
