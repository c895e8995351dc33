//! The Agent Client Protocol on stdio, with the official types over our own connection loop.

mod controls;
mod feed;
mod prompt;
mod session;
mod unsaved;
mod updates;

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::*;
use anyhow::Result;
use dsh_core::launch::Launch;
use dsh_core::{fail, failure_of};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::events::CancelCause;
use dsh_wire::{Connection, Framing, Handler, Outcome, Peer, Reply, RpcError};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use feed::Feed;

/// ACP's code for "authentication required".
const AUTH_REQUIRED: i64 = -32000;

pub(crate) struct AcpServer;

impl Plugin for AcpServer {
    const NAME: &'static str = "acp-server";
    const NEEDS: &'static [&'static str] = &[Launch::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        crate::stdio::serve_stdio(
            ctx,
            |_| Framing::Lines,
            |ctx, connection: Connection| async move {
                let (feeds, unstarted) = Default::default();
                let link = Link {
                    ctx: ctx.child("an ACP client")?,
                    peer: connection.peer(),
                    feeds,
                    unstarted,
                };
                Ok(connection.serve(Methods(Arc::new(link))).await?)
            },
        )
    }
}

/// The connection to the editor.
struct Link {
    ctx: Context,
    peer: Peer,
    feeds: Mutex<HashMap<String, Arc<Feed>>>,
    /// Those whose updates must wait until the answer that names their session is queued.
    unstarted: Mutex<Vec<Arc<Feed>>>,
}

impl Link {
    fn feed(&self, session: &SessionId) -> Result<Arc<Feed>> {
        let found = self.feeds.lock().get(&*session.0).cloned();
        found.ok_or_else(|| {
            fail!("SESSION_NOT_FOUND", "session {session} is not open; load it first")
        })
    }
}

async fn initialize(link: Arc<Link>, request: InitializeRequest) -> Result<InitializeResponse> {
    if request.client_capabilities.fs.read_text_file
        && request.client_capabilities.fs.write_text_file
    {
        unsaved::follow(&link.ctx, link.peer.clone())?;
    }
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .resume(SessionResumeCapabilities::new())
        .close(SessionCloseCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    let response = InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities);
    Ok(response.agent_info(Implementation::new("dsh", env!("CARGO_PKG_VERSION"))))
}

struct Methods(Arc<Link>);

impl Methods {
    fn call<P: DeserializeOwned, R: Serialize, F>(
        &self,
        params: Value,
        method: fn(Arc<Link>, P) -> F,
    ) -> BoxFuture<'static, Outcome>
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let params = match serde_path_to_error::deserialize(params) {
            Ok(params) => params,
            Err(error) => {
                return ready(Err(RpcError::new(
                    RpcError::INVALID_PARAMS,
                    "INVALID_PARAMS",
                    error.to_string(),
                )))
                .boxed();
            }
        };
        let refuse = |error| {
            let failure = failure_of(&error);
            let code = if failure.code == "MISSING_CREDENTIAL" {
                AUTH_REQUIRED
            } else {
                RpcError::INTERNAL
            };
            RpcError::new(code, &failure.code, failure.message)
        };
        method(self.0.clone(), params)
            .map(move |result| {
                serde_json::value::to_raw_value(&result.map_err(refuse)?)
                    .map_err(RpcError::internal)
            })
            .boxed()
    }
}

impl Handler for Methods {
    fn request(&mut self, method: &str, params: Value) -> Reply {
        match method {
            "initialize" => Reply::Inline(self.call(params, initialize)),
            "session/new" => Reply::Inline(self.call(params, session::new)),
            "session/load" => Reply::Inline(self.call(params, session::load)),
            "session/resume" => Reply::Inline(self.call(params, session::resume)),
            "session/list" => Reply::Concurrent(self.call(params, session::list)),
            "session/close" => Reply::Concurrent(self.call(params, session::close)),
            "session/prompt" => Reply::Concurrent(self.call(params, prompt::prompt)),
            "session/set_mode" => Reply::Concurrent(self.call(params, controls::set_mode)),
            "session/set_config_option" => {
                Reply::Concurrent(self.call(params, controls::set_option))
            }
            _ => Reply::Inline(ready(Err(RpcError::method_not_found(method))).boxed()),
        }
    }

    async fn notification(&mut self, method: &str, params: Value) {
        if method == "session/cancel"
            && let Ok(cancel) = serde_json::from_value::<CancelNotification>(params)
            && let Ok(feed) = self.0.feed(&cancel.session_id)
        {
            feed.agent.cancel(CancelCause::User);
        }
    }

    fn answered(&mut self) {
        std::mem::take(&mut *self.0.unstarted.lock()).into_iter().for_each(Feed::start);
    }
}
