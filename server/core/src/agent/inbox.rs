//! The one way in to an agent. Every change to its two queues is logged first.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use dsh_protocol::events::{CancelCause, InboxSpliced, InboxTarget, SpliceOutcome, TurnEndReason};
use dsh_protocol::message::{Block, Message, Source};
use dsh_protocol::model::Usage;
use dsh_protocol::session::{AgentStatus, RunResult, SendMode};
use dsh_protocol::view::Queued;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Agent, Turn};
use crate::session::Session;
use crate::text::shorten;

pub struct TurnOutcome {
    pub result: RunResult,
    /// The seq after the turn's last event.
    pub next_seq: u64,
}

/// Lets the sender of a message wait for the end of the turn that takes it.
pub struct Receipt(oneshot::Receiver<Arc<TurnOutcome>>);

impl Receipt {
    pub async fn outcome(self) -> Arc<TurnOutcome> {
        self.0.await.unwrap_or_else(|_| discarded(CancelCause::Disposed, 0))
    }
}

fn discarded(cause: CancelCause, next_seq: u64) -> Arc<TurnOutcome> {
    let reason = TurnEndReason::Aborted { reason: cause };
    let result = RunResult { reason, text: String::new(), usage: Usage::default() };
    Arc::new(TurnOutcome { result, next_seq })
}

pub(super) type Waiter = oneshot::Sender<Arc<TurnOutcome>>;

#[derive(Default)]
pub(super) struct Inbox {
    next_turn: Vec<Message>,
    next_step: Vec<Message>,
    /// Ids of queued messages that start a turn. Those that a restart found queued do not.
    waking: HashSet<String>,
    receipts: HashMap<String, Waiter>,
    pub(super) turn: Option<Arc<Turn>>,
    /// Receipts of the messages that the running turn has claimed.
    pub(super) claimed: Vec<Waiter>,
    pub(super) errands: usize,
    /// The parent of the running errands' tokens.
    pub(super) errands_cancel: CancellationToken,
    pub(super) closed: bool,
}

impl Inbox {
    /// A fork inherits no pending input.
    pub(super) fn restore(session: &Session) -> Self {
        let mut inbox = Self::default();
        let own_events = session.events_of::<InboxSpliced>(session.header.seed_length.unwrap_or(0));
        own_events
            .iter()
            .filter_map(|event| event.parse())
            .for_each(|splice| _ = inbox.apply(splice));
        inbox
    }

    fn queue(&mut self, target: InboxTarget) -> &mut Vec<Message> {
        match target {
            InboxTarget::NextTurn => &mut self.next_turn,
            InboxTarget::NextStep => &mut self.next_step,
        }
    }

    fn apply(&mut self, splice: InboxSpliced) -> Vec<Message> {
        let queue = self.queue(splice.target);
        let end = splice.start.saturating_add(splice.removed_count).min(queue.len());
        queue.splice(splice.start.min(end)..end, splice.inserted).collect()
    }

    /// Takes out a run of messages, each with its receipt.
    fn remove(
        &mut self,
        session: &Session,
        target: InboxTarget,
        run: Range<usize>,
        outcome: Option<SpliceOutcome>,
    ) -> (Vec<Message>, Vec<Waiter>) {
        if run.is_empty() {
            return Default::default();
        }
        let splice = InboxSpliced {
            target,
            start: run.start,
            removed_count: run.len(),
            inserted: Vec::new(),
            outcome,
        };
        session.append(&splice);
        let removed = self.apply(splice);
        removed.iter().for_each(|message| _ = self.waking.remove(&message.id));
        let receipts =
            removed.iter().filter_map(|message| self.receipts.remove(&message.id)).collect();
        (removed, receipts)
    }

    /// Takes all that waits for the next step.
    pub(super) fn claim_step(&mut self, session: &Session) -> Vec<Message> {
        self.claim(session, InboxTarget::NextStep, 0..self.next_step.len())
    }

    /// Takes the oldest prompt that somebody waits for. One that a crash left queued stays there.
    pub(super) fn claim_prompt(&mut self, session: &Session) -> Vec<Message> {
        let oldest = self.next_turn.iter().position(|message| self.waking.contains(&message.id));
        self.claim(session, InboxTarget::NextTurn, oldest.map_or(0..0, |index| index..index + 1))
    }

    fn claim(&mut self, session: &Session, target: InboxTarget, run: Range<usize>) -> Vec<Message> {
        let (messages, receipts) = self.remove(session, target, run, None);
        self.claimed.extend(receipts);
        messages
    }

    fn discard(
        &mut self,
        session: &Session,
        cause: CancelCause,
        unwanted: impl Fn(&Message) -> bool,
    ) -> Vec<Message> {
        let mut taken = Vec::new();
        for target in [InboxTarget::NextStep, InboxTarget::NextTurn] {
            while let Some(index) = self.queue(target).iter().position(&unwanted) {
                let (messages, receipts) =
                    self.remove(session, target, index..index + 1, Some(SpliceOutcome::Canceled));
                taken.extend(messages);
                receipts
                    .into_iter()
                    .for_each(|receipt| _ = receipt.send(discarded(cause, session.next_seq())));
            }
        }
        taken
    }

    /// Answers all who wait for a turn that has not begun.
    pub(super) fn discard_waking(&mut self, session: &Session, cause: CancelCause) {
        let waking = self.waking.clone();
        self.discard(session, cause, |message| waking.contains(&message.id));
    }

    pub(super) fn is_busy(&self) -> bool {
        self.turn.is_some() || self.errands > 0
    }

    pub(super) fn wants_turn(&self) -> bool {
        !self.closed && !self.waking.is_empty()
    }
}

impl Agent {
    /// Queues a message. See [`SendMode`] for when it reaches the model.
    pub fn send(&self, mut message: Message, mode: SendMode) -> Receipt {
        for block in message.content.iter_mut().filter(|_| message.source == Source::User) {
            if let Block::Text { text } = block {
                *text = self.without_keys(text);
            }
        }
        let (waiter, receipt) = oneshot::channel();
        let mut inbox = self.inbox.lock();
        if inbox.closed {
            return Receipt(receipt);
        }
        inbox.receipts.insert(message.id.clone(), waiter);
        if mode != SendMode::Inject {
            inbox.waking.insert(message.id.clone());
            self.set_status(AgentStatus::Running);
            self.wake.notify_one();
        }
        let target =
            if mode == SendMode::Followup { InboxTarget::NextTurn } else { InboxTarget::NextStep };
        let start = inbox.queue(target).len();
        let splice = InboxSpliced {
            target,
            start,
            removed_count: 0,
            inserted: vec![message],
            outcome: None,
        };
        self.session.append(&splice);
        inbox.apply(splice);
        Receipt(receipt)
    }

    pub fn followup(&self, message: Message) -> Receipt {
        self.send(message, SendMode::Followup)
    }

    pub fn steer(&self, message: Message) -> Receipt {
        self.send(message, SendMode::Steer)
    }

    pub fn inject(&self, message: Message) {
        self.send(message, SendMode::Inject);
    }

    /// Stops the running turn and all errands, and discards queued input. What plugins injected
    /// stays queued: it reports facts, such as a rejected edit, that still hold. Returns the user's
    /// discarded messages.
    pub fn cancel(&self, cause: CancelCause) -> Vec<Message> {
        let mut inbox = self.inbox.lock();
        let prompts = inbox.discard(&self.session, cause, |message| message.source == Source::User);
        inbox.discard_waking(&self.session, cause);
        inbox.turn.as_ref().inspect(|turn| turn.abort(cause));
        std::mem::take(&mut inbox.errands_cancel).cancel();
        prompts
    }

    /// Takes the matching messages out of the queues.
    pub fn discard(&self, unwanted: impl Fn(&Message) -> bool) -> Vec<Message> {
        self.inbox.lock().discard(&self.session, CancelCause::User, unwanted)
    }

    /// For the loop: takes all that waits for the next step.
    pub fn claim_step_input(&self) -> Vec<Message> {
        self.inbox.lock().claim_step(&self.session)
    }

    pub fn has_step_input(&self) -> bool {
        !self.inbox.lock().next_step.is_empty()
    }

    /// The user's messages that wait, in the order in which they will be taken.
    pub fn queued(&self) -> Vec<Queued> {
        let inbox = self.inbox.lock();
        let mode_of = |message: &Message| {
            if inbox.waking.contains(&message.id) { SendMode::Steer } else { SendMode::Inject }
        };
        let next_step = inbox.next_step.iter().map(|message| (message, mode_of(message)));
        let all =
            next_step.chain(inbox.next_turn.iter().map(|message| (message, SendMode::Followup)));
        let queued =
            all.filter(|(message, _)| message.source == Source::User).map(|(message, mode)| {
                Queued {
                    message_id: message.id.clone(),
                    text: shorten(&message.text(), 2000).into_owned(),
                    mode,
                }
            });
        queued.collect()
    }
}
