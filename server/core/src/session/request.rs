//! Model requests. Their fields are private, so one can be built only from the log.

use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use dsh_protocol::RawJson;
use dsh_protocol::events::{
    EventData, HeaderLogged, HeaderReason, RequestSent, SessionEvent, UserMessage,
};
use dsh_protocol::message::Message;
use dsh_protocol::model::{Purpose, RequestHeader};
use parking_lot::Mutex;

use super::history::History;
use super::{LoggedMessage, Session};
use crate::compaction::header_tokens;
use crate::fail;

pub(super) struct LoggedHeader {
    header: RequestHeader,
    hash: blake3::Hash,
    pub(super) tokens: u64,
}

impl LoggedHeader {
    fn new(header: RequestHeader, hash: blake3::Hash) -> Arc<Self> {
        Arc::new(Self { tokens: header_tokens(&header), header, hash })
    }

    pub(super) fn read(event: &SessionEvent) -> Result<Option<Arc<Self>>> {
        if !event.is::<HeaderLogged>() {
            return Ok(None);
        }
        // Most sessions of a process have the same prompt and tools, so they share one copy.
        static NEWEST: Mutex<Weak<LoggedHeader>> = Mutex::new(Weak::new());
        let hash = blake3::hash(event.data.get().as_bytes());
        if let Some(same) = NEWEST.lock().upgrade().filter(|newest| newest.hash == hash) {
            return Ok(Some(same));
        }
        let HeaderLogged { header, .. } = event.data.parse().map_err(|error| {
            fail!("SESSION_DAMAGED", "event {} is not valid: {error}", event.seq)
        })?;
        let logged = Self::new(header, hash);
        *NEWEST.lock() = Arc::downgrade(&logged);
        Ok(Some(logged))
    }
}

#[derive(Clone)]
pub struct Request {
    header: Arc<LoggedHeader>,
    messages: Arc<[Arc<LoggedMessage>]>,
    purpose: Purpose,
    /// The digest that the log holds for this request, or that it had when it was built.
    promised: String,
}

impl Request {
    fn new(header: Arc<LoggedHeader>, messages: &[Arc<LoggedMessage>], purpose: Purpose) -> Self {
        let promised = digest(&header, messages);
        Self { header, messages: messages.into(), purpose, promised }
    }

    /// A request beside the conversation: logged messages, then one instruction about them.
    pub fn side(
        purpose: Purpose,
        header: RequestHeader,
        logged: &[Arc<LoggedMessage>],
        instruction: Message,
    ) -> Result<Self> {
        anyhow::ensure!(purpose != Purpose::Turn, "a turn's request comes from `Session::request`");
        let hash = blake3::hash(&serde_json::to_vec(&header)?);
        let unlogged = SessionEvent {
            seq: u64::MAX,
            time: 0,
            kind: UserMessage::TYPE.into(),
            data: RawJson::of(&instruction)?,
            ignorable: false,
            surface_op: None,
        };
        let messages = [logged, &[LoggedMessage::read(&Arc::new(unlogged))?]].concat();
        Ok(Self::new(LoggedHeader::new(header, hash), &messages, purpose))
    }

    pub fn header(&self) -> &RequestHeader {
        &self.header.header
    }

    pub fn messages(&self) -> &[Arc<LoggedMessage>] {
        &self.messages
    }

    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// Fails unless what is about to be `dispatched` is exactly this request.
    pub fn check(&self, dispatched: &Request) -> Result<()> {
        if digest(&dispatched.header, &dispatched.messages) != self.promised {
            return Err(fail!(
                "REQUEST_NOT_LOGGED",
                "a plugin swapped the model request for one that the log does not hold"
            ));
        }
        Ok(())
    }
}

/// Covers the logged bytes of the header and of each message, in order.
fn digest(header: &LoggedHeader, messages: &[Arc<LoggedMessage>]) -> String {
    let hashes = std::iter::once(&header.hash).chain(messages.iter().map(|message| message.hash()));
    let joined: Vec<[u8; 32]> = hashes.map(|hash| *hash.as_bytes()).collect();
    blake3::hash(joined.as_flattened()).to_hex()[..32].to_owned()
}

impl Session {
    /// Logs `header` if it is new, builds the request from the log, logs its digest and flushes.
    pub fn request(&self, header: RequestHeader, turn: u32, step: u32) -> Result<Request> {
        let logged = self.log.lock().request_header.clone();
        if logged.as_ref().is_none_or(|logged| logged.header != header) {
            let reason =
                if logged.is_some() { HeaderReason::Change } else { HeaderReason::Initial };
            self.append(&HeaderLogged { header, reason });
        }
        let request = {
            let log = self.log.lock();
            Request::new(
                log.request_header.clone().context("no header is logged")?,
                &log.history.messages,
                Purpose::Turn,
            )
        };
        self.append(&RequestSent { turn, step, digest: request.promised.clone() });
        self.flush()?;
        Ok(request)
    }

    /// The header of the newest request.
    pub fn request_header<R>(&self, read: impl FnOnce(&RequestHeader) -> R) -> Option<R> {
        let logged = self.log.lock().request_header.clone()?;
        Some(read(&logged.header))
    }
}

/// Rebuilds every request of a log and compares it with its logged digest. Returns their number.
pub fn rebuild_requests(
    events: &[Arc<SessionEvent>],
    mut visit: impl FnMut(Request),
) -> Result<usize> {
    let (mut history, mut header, mut count) = (History::default(), None, 0);
    for (index, event) in events.iter().enumerate() {
        history
            .apply(event, &events[..index])
            .with_context(|| format!("event {index} is not valid"))?;
        header = LoggedHeader::read(event)?.or(header);
        if let Some(sent) = event.parse::<RequestSent>() {
            let request =
                header.clone().map(|header| Request::new(header, &history.messages, Purpose::Turn));
            visit(request.filter(|request| request.promised == sent.digest).ok_or_else(|| {
                fail!(
                    "REQUEST_MISMATCH",
                    "the log no longer rebuilds the request at event {index} (turn {}, step {})",
                    sent.turn,
                    sent.step
                )
            })?);
            count += 1;
        }
    }
    Ok(count)
}
