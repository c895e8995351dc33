//! A live agent: one session, one inbox, one scope, and at most one running turn.

mod driver;
pub mod events;
mod family;
mod gate;
mod inbox;
mod registry;
mod turns;

pub use driver::{AgentLoop, Turn};
pub use family::Errand;
pub use gate::Pass;
pub use inbox::{Receipt, TurnOutcome};
pub use registry::Agents;
pub use turns::PastTurn;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use dsh_kernel::{Context, Link};
use dsh_protocol::events::Notice;
use dsh_protocol::session::AgentStatus;
use dsh_protocol::view::Level;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard, watch};

use crate::credentials::Credentials;
use crate::fail;
use crate::presets::Mounted;
use crate::session::Session;

pub struct Agent {
    pub session: Arc<Session>,
    /// Registrations made here are seen by this agent alone, and go with it. Look services up and
    /// dispatch events here, so that the agent's own realms and listeners apply.
    pub ctx: Context,
    /// Owns `ctx`, the driver and the session's lock.
    life: Context,
    parent: Option<Arc<Agent>>,
    preset: Mutex<Option<Arc<Mounted>>>,
    /// From `ctx` to the preset's context.
    link: Link,
    inbox: Mutex<inbox::Inbox>,
    wake: Notify,
    activity: watch::Sender<Activity>,
    /// Held during a turn, and by whatever must not overlap one.
    exclusive: Arc<tokio::sync::Mutex<()>>,
    gate: gate::Gate,
    other_roots: Mutex<Vec<PathBuf>>,
    audience: watch::Sender<usize>,
}

/// The status, and how often the agent has woken, so that a watcher misses no short run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    pub status: AgentStatus,
    pub wakes: u64,
}

#[derive(Default)]
struct Warned(Mutex<HashSet<String>>);

impl Agent {
    pub fn id(&self) -> &str {
        self.session.id()
    }

    pub fn activity(&self) -> watch::Receiver<Activity> {
        self.activity.subscribe()
    }

    pub fn status(&self) -> AgentStatus {
        self.activity.borrow().status
    }

    /// Returns once no turn runs or waits, and no [`Errand`] is left.
    pub async fn idle(&self) {
        self.activity().wait_for(|activity| activity.status == AgentStatus::Idle).await.ok();
    }

    /// Holds back new turns until the guard drops. Fails while one runs, or an errand does.
    pub async fn hold(&self) -> Result<OwnedMutexGuard<()>> {
        if self.inbox.lock().is_busy() {
            return Err(fail!("AGENT_BUSY", "the agent is working; wait for it, or stop it first"));
        }
        Ok(self.exclusive.clone().lock_owned().await)
    }

    /// The workspace: the session's folder, then the editor's other folders.
    pub fn roots(&self) -> Vec<PathBuf> {
        [&[self.session.cwd().to_owned()], &self.root().other_roots.lock()[..]].concat()
    }

    pub fn set_other_roots(&self, roots: Vec<PathBuf>) {
        *self.other_roots.lock() = roots;
    }

    /// Counts a person who can answer approvals and questions, for as long as `ctx` lives.
    /// A subagent never has one.
    pub fn attend(&self, ctx: &Context) -> Result<()> {
        if self.parent.is_some() {
            return Ok(());
        }
        let audience = self.audience.clone();
        ctx.defer(async move { audience.send_modify(|people| *people -= 1) })?;
        self.audience.send_modify(|people| *people += 1);
        Ok(())
    }

    pub fn audience(&self) -> watch::Receiver<usize> {
        self.audience.subscribe()
    }

    /// Makes `ctx` see this preset in place of the last; `None` is the profile as it stands.
    pub fn join(&self, preset: Option<Arc<Mounted>>) {
        self.link.set(preset.as_ref().map(|preset| preset.ctx().clone()));
        *self.preset.lock() = preset;
    }

    /// A context in this agent's scope that goes with `owner` or with the agent, whichever is first.
    pub fn adopt(&self, owner: &Context) -> Result<Context> {
        let adopted = owner.child(owner.owner())?.beside(&self.ctx);
        let (agent, ending) = (self.ctx.clone(), adopted.clone());
        adopted.spawn(async move {
            agent.disposing().await;
            ending.dispose().await;
            Ok(())
        })?;
        Ok(adopted)
    }

    /// What the user typed or pasted, with every known key masked.
    pub(crate) fn without_keys(&self, text: &str) -> String {
        let credentials = self.ctx.lookup::<dyn Credentials>();
        credentials.map_or_else(|| text.to_owned(), |credentials| credentials.redact(text))
    }

    /// Shows the user a Markdown warning, unless this process has already shown it in the session.
    pub fn warn_once(&self, text: &str) {
        if self.session.local::<Warned>().0.lock().insert(text.to_owned()) {
            self.session.append(&Notice { level: Level::Warning, text: text.to_owned() });
        }
    }

    /// Cancels and drains the turn, unwinds the scope, unregisters, and releases the session.
    pub async fn dispose(&self) {
        self.life.dispose().await;
    }
}
