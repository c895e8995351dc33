//! The permission that the user has chosen for a session, as its log holds it.

use anyhow::Result;
use dsh_core::launch::Home;
use dsh_core::safety::Mode;
use dsh_core::session::{Session, SessionForked};
use dsh_protocol::events::{EventData, SessionEvent};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct ModeChosen {
    mode: Mode,
    /// Without a valid one, it counts only as far as the settings allow.
    #[serde(skip_serializing_if = "Option::is_none")]
    seal: Option<String>,
}

impl EventData for ModeChosen {
    const TYPE: &'static str = "sandbox/mode";
}

pub(super) struct Choices<'a> {
    pub(super) home: &'a Home,
    pub(super) configured: Mode,
}

impl Choices<'_> {
    pub(super) fn of(&self, session: &Session) -> Mode {
        let newest = session.newest_event::<ModeChosen>();
        newest.map_or(self.configured, |event| self.read(session.id(), &event))
    }

    fn read(&self, session: &str, event: &SessionEvent) -> Mode {
        // One that cannot be read may have been the narrowest.
        let Some(ModeChosen { mode, seal }) = event.parse() else { return Mode::ReadOnly };
        let is_own = || seal.is_some_and(|seal| self.home.has_sealed(session, mode.name(), &seal));
        if mode <= self.configured || is_own() { mode } else { self.configured }
    }

    /// A narrower choice holds even if it cannot be saved yet. A wider one is then refused.
    pub(super) fn record(&self, session: &Session, mode: Mode) -> Result<()> {
        let seal = (mode > Mode::ReadOnly).then(|| self.home.seal(session.id(), mode.name()));
        let seal = match mode > self.of(session) {
            true => session.flush().and(seal.transpose())?,
            false => seal.and_then(Result::ok),
        };
        session.append(&ModeChosen { mode, seal });
        Ok(())
    }

    /// A fork gets the newest choice, even if that came after the point where it ends.
    pub(super) fn inherit(&self, forked: &SessionForked) -> Result<()> {
        let newest = forked.parent_events.iter().rfind(|event| event.is::<ModeChosen>());
        let mode = match forked.is_damaged {
            true => Some(Mode::ReadOnly),
            false => newest.map(|event| self.read(&forked.parent, event)),
        };
        mode.map_or(Ok(()), |mode| self.record(&forked.child, mode))
    }
}
