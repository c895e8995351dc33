//! `ctx.agents`: the live agents, by session id.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use dsh_kernel::{Context, Link, NoConfig, Plugin, Service};
use dsh_protocol::events::ModelSelected;
use dsh_protocol::session::AgentStatus;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::events::AgentCreated;
use super::gate::{Gate, Pass};
use super::inbox::Inbox;
use super::{Activity, Agent};
use crate::fail;
use crate::files::{Disk, FileKind};
use crate::launch::Stopping;
use crate::presets::{DEFAULT, PresetSelected, Presets, preset_of};
use crate::session::{Session, Sessions};

pub struct Agents {
    ctx: Context,
    sessions: Arc<Sessions>,
    live: Arc<Mutex<HashMap<String, Arc<Agent>>>>,
    /// Two clients that open one session at once must get one agent. A client that opens again what
    /// a deletion has just closed must not take its lock.
    resuming: tokio::sync::Mutex<()>,
    gate: Gate,
}

/// Where a starting agent gets its preset.
enum Origin<'a> {
    /// The named one; without a name, the session's own.
    Preset(Option<&'a str>),
    Parent(&'a Arc<Agent>),
}

impl Origin<'_> {
    fn parent(&self) -> Option<&Arc<Agent>> {
        match self {
            Self::Parent(parent) => Some(parent),
            Self::Preset(_) => None,
        }
    }
}

impl Service for Agents {
    const KEY: &'static str = "agents";
}

impl Plugin for Agents {
    const NAME: &'static str = "agents";
    const NEEDS: &'static [&'static str] = &[Sessions::KEY];
    const PROVIDES: &'static [&'static str] = &[Self::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let (live, resuming) = Default::default();
        let agents = Arc::new(Self {
            ctx: ctx.clone(),
            sessions: ctx.get()?,
            live,
            resuming,
            gate: Gate::new(),
        });
        ctx.provide(agents.clone())?;
        // Turns must end while the tools and the store that they use are still there.
        Ok(ctx.on_parallel(move |_: Arc<Stopping>| {
            let all = agents.all();
            async move {
                join_all(all.iter().map(|agent| agent.dispose())).await;
                Ok(())
            }
        })?)
    }
}

impl Agents {
    pub fn get(&self, id: &str) -> Result<Arc<Agent>> {
        let agent = self.live.lock().get(id).cloned();
        agent.ok_or_else(|| {
            fail!("SESSION_NOT_FOUND", "session {id} is not open; open it with `dsh/session/open`")
        })
    }

    pub fn all(&self) -> Vec<Arc<Agent>> {
        self.live.lock().values().cloned().collect()
    }

    /// Waits until no turn runs, and lets none start until the pass drops.
    pub async fn pause(&self) -> Pass {
        self.gate.close().await
    }

    pub async fn create(&self, cwd: &Path) -> Result<Arc<Agent>> {
        self.create_as(cwd, None).await
    }

    /// With this preset, or else the configured one.
    pub async fn create_as(&self, cwd: &Path, preset: Option<&str>) -> Result<Arc<Agent>> {
        let session = self.sessions.create(&self.existing_folder(cwd).await?)?;
        self.start_from(Origin::Preset(preset), session).await
    }

    /// An empty session with the folder and the model of `agent`.
    pub async fn create_like(&self, agent: &Agent, preset: &str) -> Result<Arc<Agent>> {
        let fresh = self.create_as(agent.session.cwd(), Some(preset)).await?;
        agent.session.newest::<ModelSelected>().inspect(|choice| _ = fresh.session.append(choice));
        Ok(fresh)
    }

    /// A subagent, which shares its parent's preset and roots and never outlives it.
    pub async fn create_child(&self, parent: &Arc<Agent>, id: String) -> Result<Arc<Agent>> {
        let session = self.sessions.create_delegated(&parent.session, id)?;
        if let Some(selected) = parent.session.newest::<PresetSelected>() {
            session.append(&selected);
        }
        self.start_from(Origin::Parent(parent), session).await
    }

    /// A context for a preset's rows. No reload takes it from the agents that use it.
    pub fn preset_scope(&self, name: &str) -> Result<Context> {
        Ok(self.ctx.child(format!("the preset {name}"))?.scoped())
    }

    /// The canonical path, on whichever machine the work happens.
    pub async fn existing_folder(&self, path: &Path) -> Result<PathBuf> {
        let Some(disk) = self.ctx.lookup::<dyn Disk>().filter(|_| path.is_absolute()) else {
            return Ok(path.to_owned());
        };
        let real = disk.canonicalize(path).await?;
        match disk.stat(&real).await? {
            Some(stat) if stat.kind == FileKind::Folder => Ok(real),
            _ => Err(fail!("INVALID_CWD", "there is no folder {} to work in", path.display())),
        }
    }

    /// The live agent of a session, loading the session if there is none.
    pub async fn resume(&self, id: &str) -> Result<Arc<Agent>> {
        let _alone = self.resuming.lock().await;
        if let Ok(agent) = self.get(id) {
            if !agent.inbox.lock().closed {
                return Ok(agent);
            }
            agent.dispose().await;
        }
        self.start(self.sessions.load(id).await?).await
    }

    /// Stops a session's agent, and removes all that is stored of it.
    pub async fn delete(&self, id: &str) -> Result<()> {
        let _alone = self.resuming.lock().await;
        for agent in self.all() {
            if agent.parent.is_none() && agent.session.header.delegated_by.as_deref() == Some(id) {
                agent.dispose().await;
            }
        }
        if let Ok(agent) = self.get(id) {
            agent.dispose().await;
            if agent.session.next_seq() == 0 {
                return Ok(());
            }
        }
        self.sessions.delete(id).await
    }

    pub async fn start(&self, session: Arc<Session>) -> Result<Arc<Agent>> {
        self.start_from(Origin::Preset(None), session).await
    }

    async fn start_from(&self, origin: Origin<'_>, session: Arc<Session>) -> Result<Arc<Agent>> {
        let owner = origin.parent().map_or(&self.ctx, |parent| &parent.ctx);
        let life = owner.child(format!("agent {}", session.id()))?.beside(&self.ctx);
        let started = self.bring_to_life(&life, origin, session).await;
        if started.is_err() {
            life.dispose().await;
        }
        started
    }

    /// Effects unwind newest first: drain, stop the driver, unwind the scope, release, unregister.
    async fn bring_to_life(
        &self,
        life: &Context,
        origin: Origin<'_>,
        session: Arc<Session>,
    ) -> Result<Arc<Agent>> {
        let (live, sessions, released) =
            (self.live.clone(), self.sessions.clone(), session.clone());
        life.defer(async move {
            if let Err(error) = sessions.unload(&released).await {
                tracing::error!("session {} is not wholly saved yet: {error:#}", released.id());
            }
            live.lock().remove(released.id());
        })?;
        let link = Link::default();
        let agent = Arc::new(Agent {
            ctx: life.child(life.owner())?.scoped().linked(&link),
            life: life.clone(),
            parent: origin.parent().cloned(),
            preset: Mutex::default(),
            link,
            inbox: Mutex::new(Inbox::restore(&session)),
            session,
            wake: Default::default(),
            activity: watch::Sender::new(Activity { status: AgentStatus::Idle, wakes: 0 }),
            exclusive: Arc::default(),
            gate: self.gate.clone(),
            other_roots: Mutex::default(),
            audience: watch::Sender::new(0),
        });
        let leaving = agent.clone();
        agent.ctx.defer(async move { *leaving.preset.lock() = None })?;
        match (origin, self.ctx.lookup::<dyn Presets>()) {
            (Origin::Parent(parent), _) => agent.join(parent.preset.lock().clone()),
            (Origin::Preset(name), Some(presets)) => presets.select(&agent, name).await?,
            (Origin::Preset(name), None) => {
                let name = name.map_or_else(|| preset_of(&agent.session), str::to_owned);
                if name != DEFAULT {
                    return Err(fail!(
                        "UNKNOWN_PRESET",
                        "the preset `{name}` needs the row `presets`; enable that row"
                    ));
                }
            }
        }
        self.live.lock().insert(agent.id().to_owned(), agent.clone());
        agent.ctx.parallel(AgentCreated { agent: agent.clone() }).await?;
        life.spawn(agent.clone().drive())?;
        let draining = agent.clone();
        life.defer(async move { draining.drain().await })?;
        Ok(agent)
    }
}
