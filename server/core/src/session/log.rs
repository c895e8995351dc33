use std::any::{Any, TypeId};
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use dsh_protocol::RawJson;
use dsh_protocol::events::{
    EventData, HeaderLogged, SessionEvent, SessionHeader, SurfaceOp, built_in_type,
};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;

use super::history::{History, LoggedMessage};
use super::request::LoggedHeader;
use super::{SessionFile, now_ms};
use crate::conversation::is_streaming;
use crate::fail;

pub struct Session {
    pub header: SessionHeader,
    pub(super) log: Mutex<Log>,
    length: watch::Sender<u64>,
    /// Held while the disk works, even if the caller has gone: the file stays locked that long.
    syncing: Arc<tokio::sync::Mutex<()>>,
    locals: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

pub(super) struct Log {
    events: Vec<Arc<SessionEvent>>,
    pub(super) history: History,
    pub(super) request_header: Option<Arc<LoggedHeader>>,
    /// The index of the newest event of each type.
    newest: BTreeMap<Cow<'static, str>, usize>,
    file: Option<Arc<dyn SessionFile>>,
    written: usize,
    synced: usize,
}

/// How much of a model's window the next request would fill.
#[derive(Clone, Copy, Debug)]
pub struct ContextSize {
    /// The provider's newest count plus an estimate of what came after it; else `estimated`.
    pub tokens: u64,
    /// The estimate for the header and all messages.
    pub estimated: u64,
    /// The part of `estimated` that is the system prompt and the tools.
    pub header: u64,
    /// The provider's newest count, unless the history was rewritten since.
    pub reported: Option<u64>,
}

/// State folded from the log, kept up to date at the cost of the new events only.
pub trait Projection: Default + Send + 'static {
    fn apply(&mut self, event: &SessionEvent);

    /// For a projection that does better with many events at once, as from a log just opened.
    fn apply_all(&mut self, events: &[Arc<SessionEvent>]) {
        events.iter().for_each(|event| self.apply(event));
    }
}

impl Session {
    /// A session over these events that is stored nowhere.
    pub fn new(header: SessionHeader, events: Vec<Arc<SessionEvent>>) -> Result<Self> {
        let mut newest = BTreeMap::new();
        for (index, event) in events.iter().enumerate().rev() {
            if !newest.contains_key(&event.kind) {
                newest.insert(event.kind.clone(), index);
            }
        }
        let damaged = |error: anyhow::Error| {
            fail!(
                "SESSION_DAMAGED",
                "session {0} is damaged: {error:#}. The log is left as it is; `dsh sessions fork {0}` copies the turns before that event into a new session",
                header.id
            )
        };
        let history = History::derive(&events).map_err(damaged)?;
        let logged =
            newest.get(HeaderLogged::TYPE).map(|index| LoggedHeader::read(&events[*index]));
        let request_header = logged.transpose().map_err(damaged)?.flatten();
        let length = watch::Sender::new(events.len() as u64);
        let log =
            Log { events, history, request_header, newest, file: None, written: 0, synced: 0 };
        let (syncing, locals) = Default::default();
        Ok(Self { header, log: Mutex::new(log), length, syncing, locals })
    }

    /// Stores the session in `file`, which already holds the first `written` events.
    pub(super) fn attach(&self, file: Arc<dyn SessionFile>, written: usize) {
        let mut log = self.log.lock();
        (log.file, log.written, log.synced) = (Some(file), written, written);
    }

    /// Syncs and lets go of the file and its lock.
    pub async fn detach(&self) -> Result<()> {
        let synced = self.sync().await;
        self.log.lock().file = None;
        synced
    }

    pub fn id(&self) -> &str {
        &self.header.id
    }

    pub fn cwd(&self) -> &Path {
        Path::new(&self.header.cwd)
    }

    /// Logs an event that the model does not see.
    pub fn append<E: EventData>(&self, data: &E) -> Arc<SessionEvent> {
        self.commit(E::TYPE.into(), E::IGNORABLE, data, None).expect("event data is plain JSON")
    }

    /// Logs an event that changes what the model sees. Unless `op` is a restore, the data is a
    /// `UserMessage` or has a `message` field.
    pub fn append_to_history<E: EventData>(
        &self,
        data: &E,
        op: SurfaceOp,
    ) -> Result<Arc<SessionEvent>> {
        self.commit(E::TYPE.into(), E::IGNORABLE, data, Some(op))
    }

    /// Logs an ignorable event whose type is known only at run time. The model does not see it.
    pub fn append_foreign(&self, kind: String, data: &Value) -> Result<Arc<SessionEvent>> {
        ensure!(built_in_type(&kind).is_none(), "`{kind}` events are written by dsh alone");
        self.commit(kind.into(), true, data, None)
    }

    fn commit(
        &self,
        kind: Cow<'static, str>,
        ignorable: bool,
        data: &impl Serialize,
        surface_op: Option<SurfaceOp>,
    ) -> Result<Arc<SessionEvent>> {
        let data = RawJson::of(data)?;
        let log = &mut *self.log.lock();
        let index = log.events.len();
        let event = Arc::new(SessionEvent {
            seq: index as u64,
            time: now_ms(),
            kind,
            data,
            ignorable,
            surface_op,
        });
        log.history.apply(&event, &log.events)?;
        if let Some(header) = LoggedHeader::read(&event)? {
            log.request_header = Some(header);
        }
        log.events.push(event.clone());
        log.newest.insert(event.kind.clone(), index);
        // What cannot be written now stays pending, and `flush` reports why. Trying the whole
        // backlog again for each streamed piece would take quadratic time.
        if log.written == index || !is_streaming(&event) {
            log.write().ok();
        }
        self.length.send_replace(index as u64 + 1);
        Ok(event)
    }

    /// Fails unless every event has reached the operating system.
    pub fn flush(&self) -> Result<()> {
        self.log.lock().write()
    }

    /// Fails unless every event has reached the disk.
    pub async fn sync(&self) -> Result<()> {
        let alone = self.syncing.clone().lock_owned().await;
        let (file, written) = {
            let mut log = self.log.lock();
            log.write()?;
            (log.file.clone().filter(|_| log.synced < log.written), log.written)
        };
        if let Some(file) = file {
            let sync = move || {
                let synced = file.sync();
                drop((file, alone));
                synced
            };
            tokio::task::spawn_blocking(sync).await??;
            let mut log = self.log.lock();
            log.synced = log.synced.max(written);
        }
        Ok(())
    }

    /// The seq that the next event will have.
    pub fn next_seq(&self) -> u64 {
        *self.length.borrow()
    }

    /// Returns once the event `seq` exists. With [`Self::events`], this is a cursor.
    pub async fn reached(&self, seq: u64) {
        self.length.subscribe().wait_for(|length| *length > seq).await.ok();
    }

    /// Up to `limit` events, from seq `from` on.
    pub fn events(&self, from: u64, limit: usize) -> Vec<Arc<SessionEvent>> {
        let log = self.log.lock();
        log.events.get(from as usize..).unwrap_or_default().iter().take(limit).cloned().collect()
    }

    /// The events of type `E` from seq `from` on, whether or not a rewind went back over them.
    pub fn events_of<E: EventData>(&self, from: u64) -> Vec<Arc<SessionEvent>> {
        let log = self.log.lock();
        let end = log.newest.get(E::TYPE).map_or(0, |newest| newest + 1);
        let events = log.events.get(from as usize..end).unwrap_or_default();
        events.iter().filter(|event| event.is::<E>()).cloned().collect()
    }

    /// Spares a copy of a long log. The session is locked meanwhile, so `read` must not use it.
    pub(crate) fn with_events<R>(&self, read: impl FnOnce(&[Arc<SessionEvent>]) -> R) -> R {
        read(&self.log.lock().events)
    }

    pub fn all_events(&self) -> Vec<Arc<SessionEvent>> {
        self.events(0, usize::MAX)
    }

    /// The newest event of type `E`, whether or not a rewind went back over it.
    pub fn newest_event<E: EventData>(&self) -> Option<Arc<SessionEvent>> {
        let log = self.log.lock();
        log.newest.get(E::TYPE).map(|index| log.events[*index].clone())
    }

    pub fn newest<E: EventData>(&self) -> Option<E> {
        self.newest_event::<E>()?.parse()
    }

    /// The messages that the model would see now.
    pub fn history(&self) -> Vec<Arc<LoggedMessage>> {
        self.log.lock().history.messages.clone()
    }

    /// Takes constant time.
    pub fn context_size(&self) -> ContextSize {
        let log = self.log.lock();
        let header = log.request_header.as_ref().map_or(0, |header| header.tokens);
        let (messages, anchor) = (log.history.tokens, log.history.anchor);
        let estimated = header + messages;
        let anchored =
            anchor.map(|anchor| anchor.reported.saturating_add(messages - anchor.estimated));
        // Some servers cut a prompt short in silence, and count only what they kept.
        let tokens = anchored.map_or(estimated, |anchored| anchored.max(estimated / 2));
        ContextSize { tokens, estimated, header, reported: anchor.map(|anchor| anchor.reported) }
    }

    /// The newest message from `plugin` that the model still sees.
    pub fn newest_from(&self, plugin: &str) -> Option<Arc<LoggedMessage>> {
        use dsh_protocol::message::Source::Plugin;
        let log = self.log.lock();
        let mut newest_first = log.history.messages.iter().rev();
        newest_first
            .find(|each| matches!(&each.source, Plugin { plugin: name } if name == plugin))
            .cloned()
    }

    /// A plugin's own memory for this session, made on first use and never stored.
    pub fn local<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut locals = self.locals.lock();
        let local = locals.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        local.clone().downcast().expect("locals are keyed by their type")
    }

    pub fn project<P: Projection, R>(&self, read: impl FnOnce(&P) -> R) -> R {
        let cell = self.local::<Mutex<(P, usize)>>();
        let (projection, next) = &mut *cell.lock();
        self.with_events(|events| {
            projection.apply_all(&events[*next..]);
            *next = events.len();
        });
        read(projection)
    }
}

impl Log {
    fn write(&mut self) -> Result<()> {
        if let Some(file) = self.file.as_ref().filter(|_| self.written < self.events.len()) {
            file.append(&self.events[self.written..])?;
            self.written = self.events.len();
        }
        Ok(())
    }
}
