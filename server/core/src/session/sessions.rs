//! `ctx.sessions`: creates, loads and forks session logs.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};

use anyhow::Result;
use dsh_kernel::{Context, NoConfig, Plugin, Service, event};
use dsh_protocol::events::{
    CommandRun, LOG_VERSION, ModelSelected, Notice, SessionEvent, SessionHeader, TurnEnd,
    TurnEndReason, TurnStart,
};
use dsh_protocol::view::Level;
use parking_lot::Mutex;

use super::unsaved::Unsaved;
use super::verify::{check_types, valid_length};
use super::{Persistence, Session, StoredSession, now_ms};
use crate::fail;

/// Without a `persistence` row, sessions live in memory only.
pub struct Sessions {
    ctx: Context,
    loaded: Mutex<HashMap<String, Weak<Session>>>,
    unsaved: Unsaved,
}

pub struct SessionDeleted {
    pub id: String,
}
event!(SessionDeleted, "session/deleted", Emit);

/// A copy of the session `parent` has been stored. Whoever keeps files beside a log copies them.
pub struct SessionForked {
    pub parent: String,
    pub child: Arc<Session>,
    /// All of the parent's events that can be read, copied or not.
    pub parent_events: Vec<Arc<SessionEvent>>,
    /// Damage hides the parent's later events.
    pub is_damaged: bool,
    /// The copy works in another folder.
    pub has_moved: bool,
}
event!(SessionForked, "session/forked", Parallel);

#[derive(Default)]
pub struct ForkOptions {
    /// The seq of the last event to copy. By default, the newest point that lies between turns.
    pub boundary: Option<i64>,
    pub id: Option<String>,
    /// By default, the folder of the source.
    pub cwd: Option<String>,
}

impl Service for Sessions {
    const KEY: &'static str = "sessions";
}

impl Plugin for Sessions {
    const NAME: &'static str = "sessions";
    const PROVIDES: &'static [&'static str] = &[Self::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        Ok(ctx.provide(Arc::new(Self {
            ctx: ctx.clone(),
            loaded: Mutex::default(),
            unsaved: Unsaved::default(),
        }))?)
    }
}

impl Sessions {
    pub fn create(&self, cwd: &Path) -> Result<Arc<Session>> {
        let cwd = cwd.to_str().filter(|_| cwd.is_absolute()).ok_or_else(|| {
            fail!(
                "INVALID_CWD",
                "a session's folder must be an absolute path in Unicode, not {}",
                cwd.display()
            )
        })?;
        self.store(new_header(None, cwd), Vec::new())
    }

    /// An empty session for a subagent of `parent`. Its id must start with the parent's.
    pub fn create_delegated(&self, parent: &Session, id: String) -> Result<Arc<Session>> {
        let (header, delegated_by) =
            (new_header(Some(id), &parent.header.cwd), Some(parent.id().to_owned()));
        self.store(SessionHeader { delegated_by, ..header }, Vec::new())
    }

    /// Locks a stored session, and closes the turn that a crash left open.
    pub async fn load(&self, id: &str) -> Result<Arc<Session>> {
        self.unsaved.save(id).await?;
        let (stored, file) = self.persistence(id)?.open(id).await?;
        check_types(&stored)?;
        let written = stored.events.len();
        let session = Session::new(stored.header, stored.events)?;
        session.attach(file, written);
        session.close_turn(TurnEndReason::Interrupted)?;
        Ok(self.track(session))
    }

    /// The log as it stands, loaded here or not. Nothing is locked or repaired.
    pub async fn read(&self, id: &str) -> Result<StoredSession> {
        let loaded = self.loaded.lock().get(id).and_then(Weak::upgrade);
        match loaded {
            Some(session) => Ok(StoredSession {
                header: session.header.clone(),
                events: session.all_events(),
                damage: None,
            }),
            None => self.persistence(id)?.read(id).await,
        }
    }

    /// A new session with the events of `source`, up to any damage.
    pub async fn fork(&self, source: &str, options: ForkOptions) -> Result<Arc<Session>> {
        let ForkOptions { boundary, id, cwd } = options;
        let stored = self.read(source).await?;
        let valid = valid_length(&stored);
        let is_cut_short =
            boundary.is_none() && (stored.damage.is_some() || valid < stored.events.len());
        let StoredSession { header, events: parent_events, damage } = stored;
        let mut events = parent_events[..valid].to_vec();
        if let Some(boundary) = boundary {
            let last = events.len() as i64 - 1;
            if !(-1..=last).contains(&boundary) {
                return Err(fail!(
                    "INVALID_BOUNDARY",
                    "the boundary must be an event's seq, at most {last}"
                ));
            }
            events.truncate((boundary + 1) as usize);
        }
        let edge =
            events.iter().rposition(|event| event.is::<TurnStart>() || event.is::<TurnEnd>());
        if let Some(start) = edge.filter(|index| events[*index].is::<TurnStart>()) {
            if boundary.is_some() {
                return Err(fail!(
                    "OPEN_TURN",
                    "the boundary lies inside a turn; choose the seq of a `turn/end`"
                ));
            }
            events.truncate(start);
        }
        // The command that asks for the copy ends in the original alone.
        events.pop_if(|event| boundary.is_none() && event.is::<CommandRun>());
        let (parent_session, seed_length) = (Some(header.id), Some(events.len() as u64));
        let has_moved = cwd.as_ref().is_some_and(|cwd| *cwd != header.cwd);
        let header = new_header(id, &cwd.unwrap_or(header.cwd));
        let choice = parent_events[events.len()..].iter().rev().find_map(|event| event.parse());
        let child = self.store(SessionHeader { parent_session, seed_length, ..header }, events)?;
        choice.inspect(|choice: &ModelSelected| _ = child.append(choice));
        let (parent, is_damaged) = (source.to_owned(), damage.is_some());
        let forked =
            SessionForked { parent, child: child.clone(), parent_events, is_damaged, has_moved };
        self.ctx.parallel(forked).await?;
        if is_cut_short {
            let text = format!(
                "Session {source} is damaged at event {valid}. This copy lacks the turn of that event and all that came later, so check its model and permission."
            );
            child.append(&Notice { level: Level::Warning, text });
        }
        Ok(child)
    }

    /// Syncs a session and releases its lock: now, or else once its events can be written.
    pub async fn unload(&self, session: &Arc<Session>) -> Result<()> {
        self.loaded.lock().remove(session.id());
        session.flush().inspect_err(|_| _ = self.unsaved.keep(&self.ctx, session))?;
        session.detach().await
    }

    /// The sessions of its subagents go with it.
    pub async fn delete(&self, id: &str) -> Result<()> {
        let persistence = self.persistence(id)?;
        self.unsaved.release(id).await.ok();
        persistence.delete(id).await?;
        self.ctx.emit(&SessionDeleted { id: id.to_owned() });
        let mut others = persistence.ids().await?;
        others.retain(|other| other.starts_with(id));
        for other in &others {
            let owner = persistence.read(other).await.map(|stored| stored.header.delegated_by);
            if owner.is_ok_and(|owner| owner.as_deref() == Some(id)) {
                Box::pin(self.delete(other)).await?;
            }
        }
        Ok(())
    }

    fn store(&self, header: SessionHeader, events: Vec<Arc<SessionEvent>>) -> Result<Arc<Session>> {
        if self.loaded.lock().get(&header.id).is_some_and(|session| session.strong_count() > 0) {
            return Err(fail!(
                "SESSION_ALREADY_EXISTS",
                "there already is a session {}",
                header.id
            ));
        }
        let session = Session::new(header, events)?;
        if let Some(persistence) = self.ctx.lookup::<dyn Persistence>() {
            session.attach(persistence.create(&session.header)?, 0);
            session.flush()?;
        }
        Ok(self.track(session))
    }

    fn track(&self, session: Session) -> Arc<Session> {
        let session = Arc::new(session);
        self.loaded.lock().insert(session.id().to_owned(), Arc::downgrade(&session));
        session
    }

    fn persistence(&self, id: &str) -> Result<Arc<dyn Persistence>> {
        self.ctx.lookup().ok_or_else(|| {
            fail!("SESSION_NOT_FOUND", "there is no session {id}: this profile stores none")
        })
    }
}

fn new_header(id: Option<String>, cwd: &str) -> SessionHeader {
    SessionHeader {
        version: LOG_VERSION,
        id: id.unwrap_or_else(crate::new_id),
        created_at: now_ms(),
        cwd: cwd.to_owned(),
        parent_session: None,
        seed_length: None,
        delegated_by: None,
    }
}
