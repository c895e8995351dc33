//! An agent's place among subagents, and the work that it answers for between its turns.

use std::sync::Arc;

use dsh_protocol::session::AgentStatus;
use tokio_util::sync::CancellationToken;

use super::Agent;

/// Work that may outlast a turn. Until it drops, its agent counts as running.
pub struct Errand {
    agent: Arc<Agent>,
    /// Fires when the agent is cancelled or disposed. The work must then end.
    pub cancel: CancellationToken,
}

impl Agent {
    /// The agent that started this one, if it is a subagent.
    pub fn parent(&self) -> Option<&Arc<Agent>> {
        self.parent.as_ref()
    }

    /// This agent, then its ancestors.
    pub fn lineage(&self) -> impl Iterator<Item = &Agent> {
        std::iter::successors(Some(self), |agent| agent.parent.as_deref())
    }

    /// The agent that the user talks to.
    pub fn root(&self) -> &Agent {
        self.lineage().last().unwrap_or(self)
    }

    pub fn begin_errand(self: &Arc<Self>) -> Errand {
        let mut inbox = self.inbox.lock();
        inbox.errands += 1;
        self.set_status(AgentStatus::Running);
        Errand { agent: self.clone(), cancel: inbox.errands_cancel.child_token() }
    }

    /// Asks every errand to end, and leaves the turn alone.
    pub fn cancel_errands(&self) {
        std::mem::take(&mut self.inbox.lock().errands_cancel).cancel();
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.agent.inbox.lock().errands -= 1;
        // The driver alone decides to rest, since it may be between two turns.
        self.agent.wake.notify_one();
    }
}
