//! Feeds one session to one client. It has its own cursor, so a slow client holds up nobody.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::{Activity, Agent};
use dsh_core::conversation::{Conversation, View, is_streaming};
use dsh_core::launch::ConfigChecked;
use dsh_core::review::ReviewChanged;
use dsh_kernel::{Context, Registry};
use dsh_protocol::events::SessionEvent;
use dsh_protocol::methods::{
    self, AgentStatusChanged, SessionClosed, SessionEventsAppended, SessionStateChanged,
};
use dsh_protocol::review;
use dsh_protocol::session::{
    AgentStatus, EventBatch, OpenedSession, SessionRef, StateChanged, StatusChanged,
};
use dsh_protocol::view::SessionState;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::client::Client;

pub(crate) const PAGE_NODES: usize = 100;
const BATCH_EVENTS: usize = 512;
const BATCH_BYTES: usize = 1 << 20;

pub(crate) struct Subscription {
    pub(crate) agent: Arc<Agent>,
    pub(crate) view: Mutex<View>,
    ctx: Context,
    /// The seq of the next event to send.
    cursor: watch::Sender<u64>,
    opened_with: (Activity, SessionState),
    changed_uris: Arc<(Mutex<BTreeSet<String>>, Notify)>,
    /// The state may have changed with no event, as when a key or a setting picks another model.
    pub(crate) restate: Arc<Notify>,
}

/// One entry for each subscription to a session, from any client.
#[derive(Default)]
struct Subscribers(Registry<()>);

pub(crate) fn has_subscribers(agent: &Agent) -> bool {
    agent.session.local::<Subscribers>().0.count() > 0
}

impl Subscription {
    pub(crate) fn open(
        client: &Client,
        agent: Arc<Agent>,
        after_seq: Option<i64>,
    ) -> Result<(Arc<Self>, OpenedSession)> {
        let ctx = client.ctx.child("a subscription")?.beside(&agent.ctx);
        agent.session.local::<Subscribers>().0.insert(&ctx, dsh_core::new_id(), ())?;
        if client.capabilities.get().is_some_and(|capabilities| capabilities.approvals) {
            agent.attend(&ctx)?;
        }
        let changed_uris = Arc::<(Mutex<BTreeSet<String>>, Notify)>::default();
        let collected = changed_uris.clone();
        ctx.on(move |changed: &ReviewChanged| {
            collected.0.lock().extend(changed.uris.iter().cloned());
            collected.1.notify_one();
        })?;

        let restate = Arc::<Notify>::default();
        let reloaded = restate.clone();
        ctx.on(move |_: &ConfigChecked| reloaded.notify_one())?;

        let (conversation, activity) = (ctx.require::<Conversation>()?, *agent.activity().borrow());
        let mut view = conversation.view_of(&agent);
        let (page, last_seq) = (
            view.page(&agent.session, None, PAGE_NODES).unwrap_or_default(),
            view.next_seq() as i64 - 1,
        );
        let opened = OpenedSession {
            session_id: agent.id().to_owned(),
            header: agent.session.header.clone(),
            status: activity.status,
            last_seq,
            nodes: page.nodes,
            has_more: page.has_more,
            state: conversation.state(&agent),
        };
        let cursor =
            watch::Sender::new((after_seq.unwrap_or(last_seq).clamp(-1, last_seq) + 1) as u64);
        let opened_with = (activity, opened.state.clone());
        Ok((
            Arc::new(Self {
                agent,
                view: Mutex::new(view),
                ctx,
                cursor,
                opened_with,
                changed_uris,
                restate,
            }),
            opened,
        ))
    }

    pub(crate) fn start(self: Arc<Self>, client: Arc<Client>) {
        let ctx = self.ctx.clone();
        let pump = async move {
            // The only failure is a closed connection, which its front door deals with.
            if self.pump(&client).await.is_ok() {
                client
                    .notify::<SessionClosed>(&SessionRef { session_id: self.agent.id().to_owned() })
                    .await
                    .ok();
                client.unsubscribe(&self).await;
            }
            Ok(())
        };
        ctx.spawn(pump).ok();
    }

    pub(crate) async fn end(&self) {
        self.ctx.dispose().await;
    }

    /// Returns once every event before `seq` is queued for the client.
    pub(crate) async fn sent_up_to(&self, seq: u64) {
        let mut cursor = self.cursor.subscribe();
        tokio::select! {
            _ = cursor.wait_for(|cursor| *cursor >= seq) => {}
            () = self.ctx.disposing() => {}
        }
    }

    /// Runs until the agent is gone and all its events are sent.
    async fn pump(&self, client: &Client) -> Result<()> {
        let (session, session_id) = (&self.agent.session, || self.agent.id().to_owned());
        let tell = async |status| {
            client
                .notify::<AgentStatusChanged>(&StatusChanged { session_id: session_id(), status })
                .await
        };
        let (mut told, mut state) = self.opened_with.clone();
        let (mut activity, mut cursor) = (self.agent.activity(), *self.cursor.borrow());
        let mut state_may_differ = false;
        loop {
            // Read before the events, so that `idle` follows all the events that led to it.
            let now = *activity.borrow_and_update();
            if told.status == AgentStatus::Idle && now.wakes != told.wakes {
                tell(AgentStatus::Running).await?;
                told.status = AgentStatus::Running;
            }
            told.wakes = now.wakes;

            let events = self.next_batch(cursor);
            cursor += events.len() as u64;
            state_may_differ |= !events.iter().all(|event| is_streaming(event));
            if !events.is_empty() {
                let view = self.view.lock().advance(session, &events);
                client
                    .notify::<SessionEventsAppended>(&EventBatch {
                        session_id: session_id(),
                        events,
                        view,
                    })
                    .await?;
            }
            if std::mem::take(&mut state_may_differ)
                && let Some(conversation) = self.ctx.lookup::<Conversation>()
            {
                let before = std::mem::replace(&mut state, conversation.state(&self.agent));
                if before != state {
                    client
                        .notify::<SessionStateChanged>(&StateChanged {
                            session_id: session_id(),
                            state: state.clone(),
                        })
                        .await?;
                }
            }
            let uris: Vec<_> =
                std::mem::take(&mut *self.changed_uris.0.lock()).into_iter().collect();
            if !uris.is_empty() {
                client
                    .notify::<methods::ReviewChanged>(&review::ReviewChanged {
                        session_id: session_id(),
                        uris,
                    })
                    .await?;
            }
            if now.status == AgentStatus::Idle
                && told.status == AgentStatus::Running
                && cursor == session.next_seq()
            {
                tell(AgentStatus::Idle).await?;
                told.status = AgentStatus::Idle;
            }
            self.cursor.send_replace(cursor);

            tokio::select! {
                biased;
                () = session.reached(cursor) => {}
                _ = activity.changed() => {}
                () = self.changed_uris.1.notified() => {}
                () = self.restate.notified() => state_may_differ = true,
                () = self.agent.ctx.disposing() => return Ok(()),
            }
        }
    }

    fn next_batch(&self, from: u64) -> Vec<Arc<SessionEvent>> {
        within_bytes(self.agent.session.events(from, BATCH_EVENTS), BATCH_BYTES)
    }
}

/// The first events, up to and including the one that passes `limit`.
pub(crate) fn within_bytes(
    events: impl IntoIterator<Item = Arc<SessionEvent>>,
    limit: usize,
) -> Vec<Arc<SessionEvent>> {
    let mut bytes = 0;
    let fits = |event: &Arc<SessionEvent>| {
        let had_room = bytes < limit;
        bytes += event.data.get().len();
        had_room
    };
    events.into_iter().take_while(fits).collect()
}
