//! Opens and closes turns. What happens inside one is up to `ctx.agentLoop`.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Service, contain};
use dsh_protocol::events::{AssistantMessage, CancelCause, Notice, TurnEndReason, TurnStart};
use dsh_protocol::message::Message;
use dsh_protocol::model::Usage;
use dsh_protocol::session::{AgentStatus, RunResult};
use dsh_protocol::view::Level;
use tokio_util::sync::CancellationToken;

use super::events::TurnEnded;
use super::inbox::Inbox;
use super::{Agent, TurnOutcome};
use crate::failure_of;

#[async_trait]
pub trait AgentLoop: Send + Sync + 'static {
    /// Runs the steps of a turn, starting with the claimed `input`. It is never dropped: on
    /// cancellation it must return. A step or a call that it leaves open is closed for it.
    async fn run_turn(
        &self,
        agent: &Arc<Agent>,
        turn: &Arc<Turn>,
        input: Vec<Message>,
    ) -> Result<TurnEndReason>;
}

impl Service for dyn AgentLoop {
    const KEY: &'static str = "agentLoop";
}

pub struct Turn {
    pub number: u32,
    pub cancel: CancellationToken,
    cause: OnceLock<CancelCause>,
    start_seq: u64,
}

impl Turn {
    pub(super) fn abort(&self, cause: CancelCause) {
        self.cause.get_or_init(|| cause);
        self.cancel.cancel();
    }

    /// The reason to end with, once the turn is cancelled.
    pub fn aborted(&self) -> Option<TurnEndReason> {
        let cause = self.cause.get().copied().unwrap_or(CancelCause::Hook);
        self.cancel.is_cancelled().then_some(TurnEndReason::Aborted { reason: cause })
    }
}

impl Agent {
    pub(super) async fn drive(self: Arc<Self>) -> Result<()> {
        loop {
            self.wake.notified().await;
            loop {
                let _exclusive = self.exclusive.lock().await;
                let _pass = self.gate.enter().await;
                let Some((turn, input)) = self.open_turn() else { break };
                let run = async {
                    self.ctx.require::<dyn AgentLoop>()?.run_turn(&self, &turn, input).await
                };
                let failed = |error| {
                    turn.aborted().unwrap_or(TurnEndReason::Error { error: failure_of(&error) })
                };
                self.end_turn(&turn, contain(run).await.unwrap_or_else(failed));
            }
        }
    }

    /// Opens a turn or goes idle, under one lock, so that no wake-up is lost.
    fn open_turn(&self) -> Option<(Arc<Turn>, Vec<Message>)> {
        let mut inbox = self.inbox.lock();
        if self.rest_unless_wanted(&inbox) {
            return None;
        }
        let number =
            self.session.newest::<TurnStart>().map_or(1, |last| last.turn.saturating_add(1));
        let start_seq = self.session.append(&TurnStart { turn: number }).seq;
        let turn = Arc::new(Turn {
            number,
            cancel: CancellationToken::new(),
            cause: OnceLock::new(),
            start_seq,
        });
        inbox.turn = Some(turn.clone());
        let mut input = inbox.claim_step(&self.session);
        input.extend(inbox.claim_prompt(&self.session));
        Some((turn, input))
    }

    fn rest_unless_wanted(&self, inbox: &Inbox) -> bool {
        let rests = !inbox.wants_turn();
        if rests && inbox.errands == 0 {
            self.set_status(AgentStatus::Idle);
        }
        rests
    }

    fn end_turn(self: &Arc<Self>, turn: &Turn, reason: TurnEndReason) {
        let receipts = {
            let mut inbox = self.inbox.lock();
            if let Err(error) = self.session.close_turn(reason.clone()) {
                tracing::error!("cannot close turn {}: {error:#}", turn.number);
            }
            inbox.turn = None;
            std::mem::take(&mut inbox.claimed)
        };
        let outcome = Arc::new(self.summarize(turn, reason));
        self.ctx.emit(&TurnEnded {
            agent: self.clone(),
            turn: turn.number,
            outcome: outcome.clone(),
        });
        // Ahead of the receipts, so that a caller who has its answer finds the agent idle.
        self.rest_unless_wanted(&self.inbox.lock());
        receipts.into_iter().for_each(|receipt| _ = receipt.send(outcome.clone()));
        // The events are with the OS already, so the next turn need not wait for the disk.
        let session = self.session.clone();
        let sync = async move {
            if let Err(error) = session.sync().await {
                session.append(&Notice {
                    level: Level::Error,
                    text: format!("This turn is not saved: {error:#}"),
                });
            }
            Ok(())
        };
        self.ctx.spawn(sync).ok();
    }

    fn summarize(&self, turn: &Turn, reason: TurnEndReason) -> TurnOutcome {
        let mut result = RunResult { reason, text: String::new(), usage: Usage::default() };
        for event in self.session.events(turn.start_seq, usize::MAX) {
            if let Some(reply) = event.parse::<AssistantMessage>() {
                result.usage += reply.usage.unwrap_or_default();
                let text = reply.message.text();
                if !text.trim().is_empty() {
                    result.text = text;
                }
            }
        }
        TurnOutcome { result, next_seq: self.session.next_seq() }
    }

    /// Only under the inbox's lock.
    pub(super) fn set_status(&self, status: AgentStatus) {
        self.activity.send_if_modified(|activity| {
            let changed = std::mem::replace(&mut activity.status, status) != status;
            activity.wakes += u64::from(changed && status == AgentStatus::Running);
            changed
        });
    }

    /// Lets the running turn write its closing events, and starts no other.
    pub(super) async fn drain(&self) {
        {
            let mut inbox = self.inbox.lock();
            inbox.closed = true;
            inbox.discard_waking(&self.session, CancelCause::Disposed);
            inbox.errands_cancel.cancel();
            inbox.turn.as_ref().inspect(|turn| turn.abort(CancelCause::Disposed));
        }
        self.idle().await;
    }
}
