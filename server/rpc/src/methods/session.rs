//! `dsh/session/*`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agents;
use dsh_core::fail;
use dsh_core::llm::Llm;
use dsh_core::session::{self, ForkOptions, Persistence, Sessions};
use dsh_protocol::Empty;
use dsh_protocol::methods::*;
use dsh_protocol::session::*;

use super::Table;
use crate::client::Client;
use crate::subscription::{PAGE_NODES, has_subscribers, within_bytes};

/// Large, since a session that is not open is read again for each page.
const PAGE_EVENTS: usize = 100_000;
const PAGE_BYTES: usize = 16 << 20;

pub(super) fn register(table: &mut Table) -> Result<()> {
    table.on::<NewSession, _>(new)?;
    table.on::<OpenSession, _>(open)?;
    table.on::<SessionEvents, _>(events)?;
    table.on::<SessionNodes, _>(nodes)?;
    table.on::<ListSessions, _>(list)?;
    table.on::<ForkSession, _>(fork)?;
    table.on::<CloseSession, _>(close)?;
    table.on::<DeleteSession, _>(delete)?;
    table.on::<ExportSession, _>(export)
}

pub(crate) async fn new(client: Arc<Client>, params: NewSessionParams) -> Result<OpenedSession> {
    let cwd = params.cwd.map(PathBuf::from).or_else(|| client.roots().into_iter().next());
    let agent = client
        .ctx
        .require::<Agents>()?
        .create_as(&cwd.map_or_else(std::env::current_dir, Ok)?, params.preset.as_deref())
        .await?;
    if let Some(model) = params.model
        && let Err(error) = agent.ctx.require::<Llm>()?.select(&agent, &model)
    {
        agent.dispose().await;
        return Err(error);
    }
    client.subscribe(agent, None).await
}

async fn open(client: Arc<Client>, params: OpenSessionParams) -> Result<OpenedSession> {
    let agent = client.ctx.require::<Agents>()?.resume(&params.session_id).await?;
    client.subscribe(agent, params.after_seq).await
}

async fn events(client: Arc<Client>, params: EventsParams) -> Result<EventPage> {
    let stored = client.read_log(&params.session_id).await?;
    let skipped = usize::try_from(params.after_seq.unwrap_or(-1).saturating_add(1)).unwrap_or(0);
    let rest = stored.events.get(skipped..).unwrap_or_default();
    if let Some(damage) = stored.damage.as_ref().filter(|_| rest.is_empty()) {
        return Err(damage.clone().into());
    }
    let events =
        within_bytes(rest.iter().take(params.limit.unwrap_or(PAGE_EVENTS)).cloned(), PAGE_BYTES);
    Ok(EventPage { has_more: events.len() < rest.len() || stored.damage.is_some(), events })
}

async fn nodes(client: Arc<Client>, params: NodesParams) -> Result<NodePage> {
    let subscription = client.subscription(&params.session_id)?;
    let page = subscription.view.lock().page(
        &subscription.agent.session,
        params.before.as_deref(),
        params.limit.unwrap_or(PAGE_NODES),
    );
    page.ok_or_else(|| {
        fail!("NODE_NOT_FOUND", "`before` must be the id of a node in the conversation")
    })
}

async fn list(client: Arc<Client>, mut params: ListParams) -> Result<SessionList> {
    // Sessions record their folder by its canonical path.
    params.cwd = params.cwd.map(|cwd| {
        std::fs::canonicalize(&cwd).map_or(cwd, |real| real.to_string_lossy().into_owned())
    });
    client.ctx.require::<dyn Persistence>()?.list(params).await
}

async fn fork(client: Arc<Client>, params: ForkParams) -> Result<OpenedSession> {
    let sessions = client.ctx.require::<Sessions>()?;
    let options = ForkOptions { boundary: params.boundary, id: params.child_session_id, cwd: None };
    let session = sessions.fork(&params.session_id, options).await?;
    client.subscribe(client.ctx.require::<Agents>()?.start(session).await?, None).await
}

async fn close(client: Arc<Client>, params: SessionRef) -> Result<Empty> {
    let subscription = client.subscription(&params.session_id)?;
    client.unsubscribe(&subscription).await;
    // A subagent that somebody has only watched goes on working for its parent.
    if !has_subscribers(&subscription.agent) && subscription.agent.parent().is_none() {
        subscription.agent.dispose().await;
    }
    Ok(Empty {})
}

async fn delete(client: Arc<Client>, params: SessionRef) -> Result<Empty> {
    client.ctx.require::<Agents>()?.delete(&params.session_id).await?;
    Ok(Empty {})
}

async fn export(client: Arc<Client>, params: ExportParams) -> Result<Text> {
    let stored = client.read_log(&params.session_id).await?;
    Ok(Text { text: session::export(&client.ctx, &stored, params.format)? })
}
