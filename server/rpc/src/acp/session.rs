//! Starting, resuming, listing and closing sessions.

use std::path::PathBuf;
use std::sync::Arc;

use agent_client_protocol_schema::v1::*;
use anyhow::Result;
use dsh_core::agent::{Agent, Agents};
use dsh_core::mcp::{self, Mcp};
use dsh_core::session::Persistence;
use dsh_protocol::session::ListParams;

use super::feed::Feed;
use super::{Link, controls};

pub(super) async fn new(link: Arc<Link>, request: NewSessionRequest) -> Result<NewSessionResponse> {
    let agent = link.ctx.require::<Agents>()?.create(&request.cwd).await?;
    join(&link, &agent, request.mcp_servers).await?;
    let response = NewSessionResponse::new(agent.id().to_owned()).modes(controls::modes(&agent));
    Ok(response.config_options(controls::options(&agent).await?))
}

pub(super) async fn load(
    link: Arc<Link>,
    request: LoadSessionRequest,
) -> Result<LoadSessionResponse> {
    let agent = link.ctx.require::<Agents>()?.resume(&request.session_id.0).await?;
    join(&link, &agent, request.mcp_servers).await?.replay().await?;
    Ok(LoadSessionResponse::new()
        .modes(controls::modes(&agent))
        .config_options(controls::options(&agent).await?))
}

pub(super) async fn resume(
    link: Arc<Link>,
    request: ResumeSessionRequest,
) -> Result<ResumeSessionResponse> {
    let agent = link.ctx.require::<Agents>()?.resume(&request.session_id.0).await?;
    join(&link, &agent, request.mcp_servers).await?;
    Ok(ResumeSessionResponse::new()
        .modes(controls::modes(&agent))
        .config_options(controls::options(&agent).await?))
}

async fn join(link: &Link, agent: &Arc<Agent>, servers: Vec<McpServer>) -> Result<Arc<Feed>> {
    if !servers.is_empty() {
        agent
            .ctx
            .require::<dyn Mcp>()?
            .add(agent, servers.into_iter().filter_map(mcp_server).collect())
            .await?;
    }
    let feed = Feed::new(&link.ctx, link.peer.clone(), agent.clone())?;
    link.unstarted.lock().push(feed.clone());
    let replaced = link.feeds.lock().insert(agent.id().to_owned(), feed.clone());
    if let Some(replaced) = replaced {
        replaced.ctx.dispose().await;
    }
    Ok(feed)
}

fn mcp_server(server: McpServer) -> Option<(String, mcp::McpServer)> {
    match server {
        McpServer::Stdio(McpServerStdio { name, command, args, env, .. }) => {
            let env = env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Some((
                name,
                mcp::McpServer {
                    command: Some(command.display().to_string()),
                    args,
                    env,
                    ..Default::default()
                },
            ))
        }
        McpServer::Http(McpServerHttp { name, url, headers, .. }) => {
            let headers = headers.into_iter().map(|header| (header.name, header.value)).collect();
            Some((name, mcp::McpServer { url: Some(url), headers, ..Default::default() }))
        }
        _ => None,
    }
}

pub(super) async fn list(
    link: Arc<Link>,
    request: ListSessionsRequest,
) -> Result<ListSessionsResponse> {
    let cwd = request.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd).display().to_string());
    let page = link
        .ctx
        .require::<dyn Persistence>()?
        .list(ListParams { cwd, cursor: request.cursor, ..ListParams::default() })
        .await?;
    let sessions = page.sessions.into_iter().map(|session| {
        let updated = jiff::Timestamp::from_millisecond(session.updated_at as i64)
            .ok()
            .map(|time| time.to_string());
        SessionInfo::new(session.session_id, PathBuf::from(session.cwd))
            .title(session.title)
            .updated_at(updated)
    });
    Ok(ListSessionsResponse::new(sessions.collect()).next_cursor(page.cursor))
}

pub(super) async fn close(
    link: Arc<Link>,
    request: CloseSessionRequest,
) -> Result<CloseSessionResponse> {
    let feed = link.feed(&request.session_id)?;
    link.feeds.lock().remove(feed.agent.id());
    feed.agent.dispose().await;
    Ok(CloseSessionResponse::new())
}
