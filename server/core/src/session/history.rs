//! The messages that the model sees, derived from the events that carry a surface operation.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Deref, RangeInclusive};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use dsh_protocol::events::{SessionEvent, SurfaceOp, UserMessage};
use dsh_protocol::message::{Message, Role};
use dsh_protocol::model::Usage;
use parking_lot::Mutex;
use serde::Deserialize;

use super::{expect_allocations, in_parts};
use crate::compaction::message_tokens;

const MESSAGES_PER_THREAD: usize = 500;

/// A message read back from its log entry. It cannot be changed, and nothing else can be sent.
pub struct LoggedMessage {
    event: Arc<SessionEvent>,
    message: Message,
    tokens: u64,
    /// For a reply: the size of the context that ended with it, by the provider's count.
    reported: Option<u64>,
    hash: OnceLock<blake3::Hash>,
    encoded: Mutex<Option<(u64, Bytes)>>,
}

impl Deref for LoggedMessage {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl LoggedMessage {
    pub(super) fn read(event: &Arc<SessionEvent>) -> Result<Arc<Self>> {
        #[derive(Deserialize)]
        struct Carrier {
            message: Message,
            usage: Option<Usage>,
        }
        let Carrier { mut message, usage } = match event.is::<UserMessage>() {
            true => Carrier { message: event.data.parse()?, usage: None },
            false => event.data.parse()?,
        };
        message.content.shrink_to_fit();
        let usage = usage.filter(|_| message.role == Role::Assistant);
        Ok(Arc::new(Self {
            event: event.clone(),
            tokens: message_tokens(&message),
            message,
            reported: usage.map(|usage| usage.context_tokens()),
            hash: OnceLock::new(),
            encoded: Mutex::default(),
        }))
    }

    /// Of the logged bytes. A session that is only looked at never needs it.
    pub(super) fn hash(&self) -> &blake3::Hash {
        self.hash.get_or_init(|| blake3::hash(self.event.data.get().as_bytes()))
    }

    pub fn seq(&self) -> u64 {
        self.event.seq
    }

    /// An estimate.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// The message in a provider's format, kept so that each step encodes only what it adds.
    /// `format` must cover all that `encode` depends on beside the message.
    pub fn encoded(&self, format: impl Hash, encode: impl FnOnce(&Message) -> Bytes) -> Bytes {
        let mut hasher = DefaultHasher::new();
        format.hash(&mut hasher);
        let mut cached = self.encoded.lock();
        cached.take_if(|(key, _)| *key != hasher.finish());
        cached.get_or_insert_with(|| (hasher.finish(), encode(&self.message))).1.clone()
    }
}

/// The events that still count, leaving out those that a `restore` went back over.
pub fn timeline(events: &[Arc<SessionEvent>]) -> Vec<Arc<SessionEvent>> {
    let mut kept: Vec<_> = timeline_backwards(events).cloned().collect();
    kept.reverse();
    kept
}

/// The [`timeline`], newest first.
pub fn timeline_backwards(
    mut rest: &[Arc<SessionEvent>],
) -> impl Iterator<Item = &Arc<SessionEvent>> {
    std::iter::from_fn(move || {
        let event = rest.split_off_last()?;
        if let Some(SurfaceOp::Restore { before }) = event.surface_op {
            rest = rest.get(..before as usize).unwrap_or(rest);
        }
        Some(event)
    })
}

#[derive(Default)]
pub(super) struct History {
    pub(super) messages: Vec<Arc<LoggedMessage>>,
    /// The sum of the messages' estimates.
    pub(super) tokens: u64,
    pub(super) anchor: Option<Anchor>,
}

/// The provider's newest count, for as long as the history has only grown since.
#[derive(Clone, Copy)]
pub(super) struct Anchor {
    pub(super) reported: u64,
    /// `History::tokens` at that point.
    pub(super) estimated: u64,
}

impl History {
    /// Parses only the messages that no later event has replaced.
    pub(super) fn derive(events: &[Arc<SessionEvent>]) -> Result<Self> {
        let invalid = |event: &SessionEvent| format!("event {} is not valid", event.seq);
        let changes: Vec<_> =
            timeline_backwards(events).filter(|event| event.surface_op.is_some()).collect();
        let (mut surface, mut rewritten_at) = (Vec::<&Arc<SessionEvent>>::new(), 0);
        for event in changes.into_iter().rev() {
            match event.surface_op {
                Some(SurfaceOp::Append) => surface.push(event),
                Some(SurfaceOp::Replace { start, end }) => {
                    let span = span(&surface, |event| event.seq, start, end);
                    surface.splice(span.with_context(|| invalid(event))?, [event]);
                    rewritten_at = event.seq;
                }
                _ => {}
            }
        }
        let read =
            |event: &&Arc<SessionEvent>| LoggedMessage::read(event).with_context(|| invalid(event));
        let parts = in_parts(surface.len(), MESSAGES_PER_THREAD, |part| {
            let events = &surface[part];
            expect_allocations(events.iter().map(|event| 2 * event.data.get().len()).sum());
            events.iter().map(read).collect::<Vec<_>>()
        });
        let mut history = Self::default();
        for (message, event) in parts.into_iter().flatten().zip(surface) {
            history.push(message?);
            history.anchor.take_if(|_| event.seq <= rewritten_at);
        }
        Ok(history)
    }

    /// Takes in the event that follows `earlier`. On error nothing has changed.
    pub(super) fn apply(
        &mut self,
        event: &Arc<SessionEvent>,
        earlier: &[Arc<SessionEvent>],
    ) -> Result<()> {
        match event.surface_op {
            None => {}
            Some(SurfaceOp::Append) => self.push(LoggedMessage::read(event)?),
            Some(SurfaceOp::Replace { start, end }) => {
                let span = span(&self.messages, |message| message.seq(), start, end)?;
                let message = LoggedMessage::read(event)?;
                ensure!(!message.content.is_empty(), "an empty message cannot replace others");
                self.tokens += message.tokens;
                let replaced = self.messages.splice(span, [message]);
                self.tokens -= replaced.map(|message| message.tokens).sum::<u64>();
                self.anchor = None;
            }
            Some(SurfaceOp::Restore { before }) => {
                *self = Self::derive(
                    earlier.get(..before as usize).context("cannot restore the future")?,
                )?;
            }
        }
        Ok(())
    }

    fn push(&mut self, message: Arc<LoggedMessage>) {
        if message.content.is_empty() {
            return;
        }
        self.tokens += message.tokens;
        let anchor = message.reported.map(|reported| Anchor { reported, estimated: self.tokens });
        self.anchor = anchor.or(self.anchor);
        self.messages.push(message);
    }
}

/// The positions from the item with seq `start` through the one with seq `end`.
fn span<T>(
    items: &[T],
    seq_of: impl Fn(&T) -> u64,
    start: u64,
    end: u64,
) -> Result<RangeInclusive<usize>> {
    let position = |seq| {
        let found = items.iter().position(|item| seq_of(item) == seq);
        found.with_context(|| format!("event {seq} is not in the history"))
    };
    let (first, last) = (position(start)?, position(end)?);
    ensure!(first <= last, "event {start} comes after event {end} in the history");
    Ok(first..=last)
}
