//! `ctx.goals`: an objective that the agent pursues across turns, within a budget of rounds.

use anyhow::Result;
use dsh_kernel::Service;
use serde::{Deserialize, Serialize};

use crate::agent::Agent;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Goal {
    pub objective: String,
    pub status: GoalStatus,
    /// How many rounds have started. A round is a turn that the goal starts.
    pub round: u32,
    pub max_rounds: u32,
    /// Why it is no longer active.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GoalStatus {
    Active,
    Paused,
    Blocked,
    Complete,
}

pub trait Goals: Send + Sync + 'static {
    /// A goal that a restart, a fork or a rewind finds active counts as paused.
    fn get(&self, agent: &Agent) -> Option<Goal>;

    /// An active goal with the configured budget, not yet set.
    fn draft(&self, objective: &str) -> Result<Goal>;

    /// Logs the session's one goal, or that it has none. An active goal queues its next round.
    fn set(&self, agent: &Agent, goal: Option<Goal>);
}

impl Service for dyn Goals {
    const KEY: &'static str = "goals";
}
