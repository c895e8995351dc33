//! Checks that a stored session is whole.

use std::sync::Arc;

use anyhow::Result;
use dsh_protocol::events::built_in_type;
use dsh_protocol::message::Source;

use super::history::History;
use super::request::LoggedHeader;
use super::{LoggedMessage, StoredSession, rebuild_requests};
use crate::fail;

/// Fails unless the log is undamaged, rebuilds each request that it records, and answers each
/// tool call in those requests exactly once. Returns the number of requests.
pub fn verify(stored: &StoredSession) -> Result<usize> {
    if let Some(damage) = &stored.damage {
        return Err(damage.clone().into());
    }
    check_types(stored)?;
    let (mut checked, mut outcome) = (Checked::default(), Ok(()));
    let requests = rebuild_requests(&stored.events, |request| {
        if outcome.is_ok() {
            outcome = checked.extend(request.messages());
        }
    })?;
    outcome.map(|()| requests)
}

/// Fails if the log holds an event that this build neither knows nor may skip.
pub(super) fn check_types(stored: &StoredSession) -> Result<()> {
    let mut needed = stored.events.iter().filter(|event| !event.ignorable);
    match needed.find(|event| built_in_type(&event.kind).is_none()) {
        None => Ok(()),
        Some(unknown) => Err(fail!(
            "UNKNOWN_EVENT_TYPE",
            "session {} holds `{}` events, which this dsh does not know; upgrade dsh",
            stored.header.id,
            unknown.kind
        )),
    }
}

/// How many events from the start of a log make a valid history.
pub(super) fn valid_length(stored: &StoredSession) -> usize {
    let (mut history, events) = (History::default(), &stored.events);
    let is_invalid = |index: &usize| {
        let event = &events[*index];
        history.apply(event, &events[..*index]).is_err() || LoggedHeader::read(event).is_err()
    };
    (0..events.len()).find(is_invalid).unwrap_or(events.len())
}

/// The seqs of the previous request's messages, which the next one mostly repeats.
#[derive(Default)]
struct Checked(Vec<u64>);

impl Checked {
    fn extend(&mut self, messages: &[Arc<LoggedMessage>]) -> Result<()> {
        let seqs: Vec<_> = messages.iter().map(|message| message.seq()).collect();
        let known = if seqs.starts_with(&self.0) { self.0.len() } else { 0 };
        self.0 = seqs;
        let unpaired = |what: &str, id: &str, seq: u64| {
            fail!("UNPAIRED_CALL", "a request held {what} `{id}`, near event {seq}")
        };
        let mut open: Vec<(&str, u64)> = Vec::new();
        for message in &messages[known..] {
            if let Source::Tool { call_id } = &message.source {
                let index = open.iter().position(|(id, _)| id == call_id);
                let stray =
                    || unpaired("a result that no open call awaits:", call_id, message.seq());
                open.swap_remove(index.ok_or_else(stray)?);
            } else if open.is_empty() {
                open.extend(message.tool_calls().map(|call| (call.id.as_str(), message.seq())));
            } else {
                break;
            }
        }
        open.first().map_or(Ok(()), |(id, seq)| Err(unpaired("no result for the call", id, *seq)))
    }
}
