//! Sends one session to the editor as it happens, and brings back the answers to approvals.

use std::sync::Arc;

use agent_client_protocol_schema::v1::*;
use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::commands::Commands;
use dsh_core::conversation::{Conversation, View, is_streaming};
use dsh_core::interaction::{Approval, Verdict};
use dsh_kernel::Context;
use dsh_protocol::interaction::ApprovalOutcome;
use dsh_protocol::session::CommandInfo;
use dsh_protocol::view::{ApprovalNode, NodeData, SessionState, ViewOp};
use dsh_wire::Peer;
use serde::Deserialize;

use super::controls;
use super::updates::{Told, permission_request};

/// ACP has no way to act on what these return.
const NEED_OUR_CLIENTS: &[&str] = &["delete", "fork", "new", "resume"];

pub(super) struct Feed {
    pub(super) agent: Arc<Agent>,
    pub(super) ctx: Context,
    peer: Peer,
    progress: tokio::sync::Mutex<Progress>,
}

struct Progress {
    view: View,
    told: Told,
    state: SessionState,
    commands: Vec<CommandInfo>,
}

impl Feed {
    pub(super) fn new(parent: &Context, peer: Peer, agent: Arc<Agent>) -> Result<Arc<Self>> {
        let (ctx, conversation) = (agent.adopt(parent)?, agent.ctx.require::<Conversation>()?);
        agent.attend(&ctx)?;
        let (view, state) = (conversation.view_of(&agent), conversation.state(&agent));
        let progress = Progress { view, told: Told::default(), state, commands: Vec::new() };
        Ok(Arc::new(Self { agent, ctx, peer, progress: progress.into() }))
    }

    pub(super) fn start(self: Arc<Self>) {
        let ctx = self.ctx.clone();
        let pump = async move {
            // It fails only once the connection has closed.
            while let Ok(next_seq) = self.flush().await {
                self.agent.session.reached(next_seq).await;
            }
            Ok(())
        };
        ctx.spawn(pump).ok();
    }

    pub(super) async fn update(&self, update: SessionUpdate) -> Result<()> {
        Ok(self
            .peer
            .notify("session/update", &SessionNotification::new(self.agent.id().to_owned(), update))
            .await?)
    }

    /// Sends the conversation so far, the user's messages too.
    pub(super) async fn replay(&self) -> Result<()> {
        let Progress { view, told, .. } = &mut *self.progress.lock().await;
        view.complete(&self.agent.session.all_events());
        for node in view.nodes().iter() {
            if let Some(update) = Told::replayed(node).or_else(|| told.news_of(node)) {
                self.update(update).await?;
            }
        }
        Ok(())
    }

    /// Sends all that is new, and returns the seq of the next event.
    pub(super) async fn flush(&self) -> Result<u64> {
        let (progress, session) = (&mut *self.progress.lock().await, &self.agent.session);
        let events = session.events(progress.view.next_seq(), usize::MAX);
        for change in progress.view.advance(session, &events) {
            let node = match &change {
                ViewOp::Upsert { node } => Some(node),
                ViewOp::Append { id, .. } => progress.view.nodes().get(id),
                ViewOp::Remove { id } => {
                    progress.told.forget(id);
                    None
                }
            };
            let Some(node) = node else { continue };
            if node.kind == ApprovalNode::KIND {
                self.ask(&progress.view, ApprovalNode::deserialize(&node.data)?)?;
            } else if let Some(update) = progress.told.news_of(node) {
                self.update(update).await?;
            }
        }
        if progress.commands.is_empty() || !events.iter().all(|event| is_streaming(event)) {
            self.send_state(progress).await?;
        }
        Ok(progress.view.next_seq())
    }

    async fn send_state(&self, progress: &mut Progress) -> Result<()> {
        let agent = &self.agent;
        let mut commands = agent.ctx.require::<Commands>()?.list(agent);
        commands.retain(|info| !NEED_OUR_CLIENTS.contains(&info.name.as_str()));
        if commands != progress.commands {
            let available = |info: &CommandInfo| {
                let input = (!info.usage.is_empty()).then(|| {
                    AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(&info.usage))
                });
                AvailableCommand::new(&info.name, &info.description).input(input)
            };
            self.update(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(
                commands.iter().map(available).collect(),
            )))
            .await?;
            progress.commands = commands;
        }
        let now = agent.ctx.require::<Conversation>()?.state(agent);
        let before = std::mem::replace(&mut progress.state, now.clone());
        if now.title != before.title {
            self.update(SessionUpdate::SessionInfoUpdate(
                SessionInfoUpdate::new().title(now.title),
            ))
            .await?;
        }
        if now.controls != before.controls {
            self.update(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(
                controls::options(agent).await?,
            )))
            .await?;
            if let Some(modes) = controls::modes(agent) {
                self.update(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(
                    modes.current_mode_id,
                )))
                .await?;
            }
        }
        if now.meter != before.meter
            && let Some(meter) = now.meter
            && let Some(window) = meter.context_window
        {
            let cost = meter.cost_usd.map(|dollars| Cost::new(dollars, "USD"));
            self.update(SessionUpdate::UsageUpdate(
                UsageUpdate::new(meter.context_tokens, window).cost(cost),
            ))
            .await?;
        }
        Ok(())
    }

    fn ask(&self, view: &View, approval: ApprovalNode) -> Result<()> {
        if approval.outcome.is_some() {
            return Ok(());
        }
        let (peer, agent) = (self.peer.clone(), self.agent.clone());
        let request = permission_request(agent.id(), view.nodes(), &approval);
        Ok(self.ctx.spawn(async move {
            let answer = peer
                .request::<RequestPermissionResponse>("session/request_permission", &request)
                .await;
            let chosen = match answer.map(|answer| answer.outcome) {
                Ok(RequestPermissionOutcome::Selected(chosen)) => {
                    serde_json::from_value(chosen.option_id.to_string().into()).ok()
                }
                _ => None,
            };
            let verdict =
                Verdict { outcome: chosen.unwrap_or(ApprovalOutcome::Rejected), comment: None };
            // It fails if the turn was cancelled meanwhile.
            agent
                .ctx
                .require::<dyn Approval>()?
                .answer(&agent, &approval.approval_id, verdict)
                .ok();
            Ok(())
        })?)
    }
}
