//! The messages that the model sees, derived from the events that carry a surface operation.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use dsh_protocol::events::{SessionEvent, SurfaceOp, UserMessage};
use dsh_protocol::message::Message;
use parking_lot::Mutex;
use serde::Deserialize;

/// A message read back from its log entry. It cannot be changed, and nothing else can be sent.
pub struct LoggedMessage {
    seq: u64,
    message: Message,
    pub(super) hash: blake3::Hash,
    encoded: Mutex<Option<(u64, Bytes)>>,
}

impl Deref for LoggedMessage {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl LoggedMessage {
    pub(super) fn new(seq: u64, message: Message, json: &str) -> Arc<Self> {
        Arc::new(Self {
            seq,
            message,
            hash: blake3::hash(json.as_bytes()),
            encoded: Mutex::default(),
        })
    }

    fn read(event: &SessionEvent) -> Result<Arc<Self>> {
        #[derive(Deserialize)]
        struct Carrier {
            message: Message,
        }
        let json = event.data.get();
        let message = match event.is::<UserMessage>() {
            true => serde_json::from_str(json)?,
            false => serde_json::from_str::<Carrier>(json)?.message,
        };
        Ok(Self::new(event.seq, message, json))
    }

    pub fn seq(&self) -> u64 {
        self.seq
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
    let (mut kept, mut rest) = (Vec::with_capacity(events.len()), events);
    while let Some((event, earlier)) = rest.split_last() {
        kept.push(event.clone());
        rest = match event.surface_op {
            Some(SurfaceOp::Restore { before }) => {
                earlier.get(..before as usize).unwrap_or(earlier)
            }
            _ => earlier,
        };
    }
    kept.reverse();
    kept
}

#[derive(Default)]
pub(super) struct History(pub(super) Vec<Arc<LoggedMessage>>);

impl History {
    pub(super) fn derive(events: &[Arc<SessionEvent>]) -> Result<Self> {
        let mut history = Self::default();
        for event in timeline(events) {
            if !matches!(event.surface_op, Some(SurfaceOp::Restore { .. })) {
                history
                    .apply(&event, &[])
                    .with_context(|| format!("event {} is not valid", event.seq))?;
            }
        }
        Ok(history)
    }

    /// Takes in the event that follows `earlier`. On error nothing has changed.
    pub(super) fn apply(
        &mut self,
        event: &SessionEvent,
        earlier: &[Arc<SessionEvent>],
    ) -> Result<()> {
        match event.surface_op {
            None => {}
            Some(SurfaceOp::Append) => {
                let message = LoggedMessage::read(event)?;
                self.0.extend((!message.content.is_empty()).then_some(message));
            }
            Some(SurfaceOp::Replace { start, end }) => {
                let (first, last) = (self.position(start)?, self.position(end)?);
                ensure!(first <= last, "event {start} comes after event {end} in the history");
                self.0.splice(first..=last, [LoggedMessage::read(event)?]);
            }
            Some(SurfaceOp::Restore { before }) => {
                *self = Self::derive(
                    earlier.get(..before as usize).context("cannot restore the future")?,
                )?;
            }
        }
        Ok(())
    }

    fn position(&self, seq: u64) -> Result<usize> {
        let found = self.0.iter().position(|message| message.seq == seq);
        found.with_context(|| format!("event {seq} is not in the history"))
    }
}
