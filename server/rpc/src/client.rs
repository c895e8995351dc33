//! What the server knows of one connection.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use dsh_core::agent::{Agent, Agents};
use dsh_core::fail;
use dsh_core::session::{Sessions, StoredSession};
use dsh_kernel::Context;
use dsh_protocol::methods::Method;
use dsh_protocol::session::{Capabilities, OpenedSession};
use dsh_wire::Peer;
use parking_lot::Mutex;

use crate::plugins::PluginState;
use crate::subscription::Subscription;

pub(crate) struct Client {
    /// A connection is a plugin instance: what it registers here is undone when it closes.
    pub(crate) ctx: Context,
    pub(crate) peer: Peer,
    pub(crate) plugin: PluginState,
    /// Set by `initialize`.
    pub(crate) capabilities: OnceLock<Capabilities>,
    roots: Mutex<Vec<PathBuf>>,
    subscriptions: Mutex<HashMap<String, Arc<Subscription>>>,
    /// Those whose events must wait until the answer that opened them is queued.
    unstarted: Mutex<Vec<Arc<Subscription>>>,
    reading_log: tokio::sync::Mutex<()>,
}

impl Client {
    pub(crate) fn new(parent: &Context, peer: Peer) -> Result<Arc<Self>> {
        Self::with_plugin_state(parent, peer, PluginState::default())
    }

    pub(crate) fn with_plugin_state(
        parent: &Context,
        peer: Peer,
        plugin: PluginState,
    ) -> Result<Arc<Self>> {
        let (capabilities, roots, subscriptions, unstarted, reading_log) = Default::default();
        Ok(Arc::new(Self {
            ctx: parent.child(parent.owner())?,
            peer,
            plugin,
            capabilities,
            roots,
            subscriptions,
            unstarted,
            reading_log,
        }))
    }

    pub(crate) async fn notify<M: Method>(&self, params: &M::Params) -> Result<()> {
        Ok(self.peer.notify(M::NAME, params).await?)
    }

    pub(crate) fn agent(&self, session_id: &str) -> Result<Arc<Agent>> {
        self.ctx.require::<Agents>()?.get(session_id)
    }

    /// One at a time, and only as fast as the answers are read, so that a flood costs no memory.
    pub(crate) async fn read_log(&self, session_id: &str) -> Result<StoredSession> {
        let _alone = self.reading_log.lock().await;
        self.peer.has_room().await;
        self.ctx.require::<Sessions>()?.read(session_id).await
    }

    /// The editor's workspace folders.
    pub(crate) fn roots(&self) -> Vec<PathBuf> {
        self.roots.lock().clone()
    }

    pub(crate) fn set_roots(&self, roots: Vec<PathBuf>) {
        *self.roots.lock() = roots;
        self.subscriptions().iter().for_each(|subscription| self.share_roots(&subscription.agent));
    }

    /// A session of some other project gains no access to this editor's folders.
    fn share_roots(&self, agent: &Agent) {
        let (mut roots, cwd) = (self.roots(), agent.session.cwd());
        if roots.iter().any(|root| cwd.starts_with(root)) {
            roots.retain(|root| root != cwd);
            agent.set_other_roots(roots);
        }
    }

    /// Only from an inline request, or before [`Self::start_subscriptions`].
    pub(crate) async fn subscribe(
        &self,
        agent: Arc<Agent>,
        after_seq: Option<i64>,
    ) -> Result<OpenedSession> {
        self.share_roots(&agent);
        let (subscription, opened) = Subscription::open(self, agent, after_seq)?;
        self.unstarted.lock().push(subscription.clone());
        // The old one goes last, so that a pending approval always has somebody to answer it.
        let replaced = self.subscriptions.lock().insert(opened.session_id.clone(), subscription);
        if let Some(replaced) = replaced {
            replaced.end().await;
        }
        Ok(opened)
    }

    pub(crate) fn start_subscriptions(self: &Arc<Self>) {
        let unstarted = std::mem::take(&mut *self.unstarted.lock());
        unstarted.into_iter().for_each(|subscription| subscription.start(self.clone()));
    }

    pub(crate) fn subscription(&self, session_id: &str) -> Result<Arc<Subscription>> {
        let found = self.subscriptions.lock().get(session_id).cloned();
        found.ok_or_else(|| {
            fail!(
                "SESSION_NOT_FOUND",
                "session {session_id} is not open here; open it with `dsh/session/open`"
            )
        })
    }

    pub(crate) fn subscriptions(&self) -> Vec<Arc<Subscription>> {
        self.subscriptions.lock().values().cloned().collect()
    }

    pub(crate) async fn unsubscribe(&self, subscription: &Arc<Subscription>) {
        self.subscriptions.lock().retain(|_, other| !Arc::ptr_eq(other, subscription));
        subscription.end().await;
    }
}
