//! One server: connecting, learning what it offers, and connecting again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use dsh_core::credentials::Credentials;
use dsh_core::fail;
use dsh_core::host::{Host, LastWords, log_stderr};
use dsh_core::mcp::McpServer;
use dsh_core::process::Spawn;
use dsh_kernel::Context;
use rmcp::model::{ClientConfig, Implementation, Prompt, Resource, Tool};
use rmcp::service::{ClientInitializeError, NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

const RECONNECTS: u32 = 10;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// The first `npx` or `uvx` run downloads the server.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Spec {
    pub(super) name: String,
    pub(super) server: McpServer,
}

impl Spec {
    /// A URL may hold a token, and errors quote it.
    fn without_url(&self, text: String) -> String {
        let url = self.server.url.as_deref().and_then(|url| url::Url::parse(url).ok());
        url.map_or(text.clone(), |url| text.replace(url.as_str(), "its URL"))
    }
}

#[derive(Clone)]
pub(super) enum State {
    Starting,
    Ready(Peer<RoleClient>),
    Down(String),
}

/// It outlasts a lost connection, so that the model's tools stay the same meanwhile.
#[derive(Default, PartialEq)]
pub(super) struct Offer {
    pub(super) tools: Vec<Tool>,
    pub(super) prompts: Vec<Prompt>,
    pub(super) resources: Vec<Resource>,
}

/// Stops when the last session lets go of it.
pub(super) struct Server {
    pub(super) spec: Spec,
    pub(super) started: Instant,
    pub(super) offers: watch::Receiver<Arc<Offer>>,
    states: watch::Receiver<State>,
    _stop: DropGuard,
}

impl Server {
    pub(super) fn start(parent: &Context, spec: Spec) -> Result<Arc<Self>> {
        let ((state, states), (offer, offers)) =
            (watch::channel(State::Starting), watch::channel(Arc::default()));
        let (ctx, stop) =
            (parent.child(format!("MCP server {}", spec.name))?, CancellationToken::new());
        let (keeper, stopped) =
            (Keeper { ctx: ctx.clone(), spec: spec.clone(), state, offer }, stop.clone());
        ctx.spawn(async move {
            stopped.run_until_cancelled(keeper.keep_connected()).await;
            keeper.ctx.dispose().await;
            Ok(())
        })?;
        Ok(Arc::new(Self {
            spec,
            started: Instant::now(),
            offers,
            states,
            _stop: stop.drop_guard(),
        }))
    }

    pub(super) fn state(&self) -> State {
        self.states.borrow().clone()
    }

    pub(super) fn offer(&self) -> Arc<Offer> {
        self.offers.borrow().clone()
    }

    pub(super) async fn settled(&self) {
        self.states.clone().wait_for(|state| !matches!(state, State::Starting)).await.ok();
    }

    /// One request, within the server's time limit.
    pub(super) async fn ask<T, F>(&self, request: impl FnOnce(Peer<RoleClient>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, ServiceError>>,
    {
        let (name, limit_ms) = (&self.spec.name, self.spec.server.timeout_ms.unwrap_or(60_000));
        let State::Ready(peer) = self.state() else {
            return Err(fail!(
                "MCP_DOWN",
                "the MCP server `{name}` is not connected; /mcp tells the user why"
            ));
        };
        let answer = timeout(Duration::from_millis(limit_ms), request(peer)).await;
        let answer = answer.map_err(|_| {
            fail!("TOOL_TIMEOUT", "the MCP server `{name}` did not answer within {limit_ms} ms")
        })?;
        answer.map_err(|error| {
            fail!(
                "MCP_FAILED",
                "the MCP server `{name}` failed: {}",
                self.spec.without_url(error.to_string())
            )
        })
    }
}

struct Keeper {
    ctx: Context,
    spec: Spec,
    state: watch::Sender<State>,
    offer: watch::Sender<Arc<Offer>>,
}

impl Keeper {
    async fn keep_connected(&self) {
        let mut failures = 0;
        while failures <= RECONNECTS
            && let Ok(attempt) = self.ctx.child("a connection")
        {
            let (since, mut last_words) = (Instant::now(), None);
            let Err(error) = self.serve(&attempt, &mut last_words).await;
            let said =
                if let Some(words) = last_words { words.text().await } else { String::new() };
            let cause = self.spec.without_url(format!("{error:#}{said}"));
            let cause = self
                .ctx
                .lookup::<dyn Credentials>()
                .map_or(cause.clone(), |keys| keys.redact(&cause));
            self.state.send_replace(State::Down(cause));
            attempt.dispose().await;
            failures = if since.elapsed() > CONNECT_TIMEOUT * 2 { 1 } else { failures + 1 };
            tokio::time::sleep((FIRST_DELAY * (1 << (failures - 1))).min(LONGEST_DELAY)).await;
        }
        self.offer.send_replace(Arc::default());
    }

    async fn serve(
        &self,
        ctx: &Context,
        last_words: &mut Option<Arc<LastWords>>,
    ) -> Result<std::convert::Infallible> {
        let changed = Arc::new(Notify::new());
        let connecting =
            timeout(CONNECT_TIMEOUT, self.connect(ctx, Listener(changed.clone()), last_words));
        let service = connecting.await.context("it did not answer `initialize`")??;
        let (peer, mut ended) = (service.peer().clone(), std::pin::pin!(service.waiting()));
        loop {
            let offer = timeout(CONNECT_TIMEOUT, list(&peer))
                .await
                .context("it did not list its tools")??;
            self.offer.send_if_modified(|old| {
                **old != offer && {
                    *old = Arc::new(offer);
                    true
                }
            });
            self.state.send_replace(State::Ready(peer.clone()));
            tokio::select! {
                () = changed.notified() => {}
                _ = &mut ended => bail!("it closed the connection"),
            }
        }
    }

    async fn connect(
        &self,
        ctx: &Context,
        listener: Listener,
        last_words: &mut Option<Arc<LastWords>>,
    ) -> Result<RunningService<RoleClient, Listener>> {
        let McpServer { command, args, env, cwd, url, headers, .. } = self.spec.server.clone();
        if let Some(url) = url {
            let header =
                |(name, value): (&String, &String)| anyhow::Ok((name.parse()?, value.parse()?));
            let headers = headers
                .iter()
                .map(header)
                .collect::<Result<_>>()
                .context("a header is not valid")?;
            let client = dsh_core::http::client_for(&url)?.build()?;
            let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
            return listener
                .serve(StreamableHttpClientTransport::with_client(client, config))
                .await
                .map_err(failed_start);
        }
        let spec = Spawn {
            argv: command.into_iter().chain(args).collect(),
            cwd: cwd.unwrap_or_default(),
            env,
            ..Spawn::default()
        };
        let process = ctx.get::<Host>()?.processes.spawn(spec).await?;
        ctx.defer(async move { drop(process.control) })?;
        *last_words = Some(log_stderr(ctx, &self.spec.name, process.stderr)?);
        listener
            .serve((process.stdout, process.stdin.context("it has no stdin")?))
            .await
            .map_err(failed_start)
    }
}

/// The library's own sentence for a transport's error spells out Rust types.
fn failed_start(error: ClientInitializeError) -> anyhow::Error {
    match error {
        ClientInitializeError::TransportError { error, .. } => anyhow!("{}", error.error),
        other => anyhow!("{other}"),
    }
}

/// A server whose prompts or resources cannot be listed is still good for its tools.
async fn list(peer: &Peer<RoleClient>) -> Result<Offer> {
    let (can, mut offer) = (
        peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default(),
        Offer::default(),
    );
    if can.tools.is_some() {
        offer.tools = peer.list_all_tools().await?;
    }
    if can.prompts.is_some() {
        offer.prompts = peer.list_all_prompts().await.unwrap_or_default();
    }
    if can.resources.is_some() {
        offer.resources = peer.list_all_resources().await.unwrap_or_default();
    }
    Ok(offer)
}

struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.client_info = Implementation::new("dsh", env!("CARGO_PKG_VERSION"));
        config
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}
