//! Static files, and the checks on who may connect.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use axum::Router;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::{Query, Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use dsh_core::launch::Launch;
use dsh_kernel::Context;
use dsh_wire::MAX_FRAME_BYTES;
use tokio::net::TcpListener;

const POLICY: &str = "default-src 'none'; script-src 'self' blob:; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

struct Site {
    ctx: Context,
    launch: Arc<Launch>,
    token: String,
    hosts: [String; 2],
}

/// Serves until `ctx` is disposed. Returns the address, with its token in the fragment.
pub(super) async fn listen(ctx: &Context, port: u16) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let port = listener.local_addr()?.port();
    let site = Arc::new(Site {
        ctx: ctx.clone(),
        launch: ctx.get()?,
        token: uuid::Uuid::new_v4().simple().to_string(),
        hosts: [format!("127.0.0.1:{port}"), format!("localhost:{port}")],
    });
    let address = format!("http://{}/#token={}", site.hosts[0], site.token);
    let routes = Router::new().route("/rpc", get(connect)).fallback(get(file));
    let app =
        routes.layer(middleware::from_fn_with_state(site.clone(), same_site_only)).with_state(site);
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    ctx.spawn(async move { Ok(axum::serve(listener, app).await?) })?;
    Ok(address)
}

/// `Host` stops DNS rebinding, and `Origin` other sites' pages. Programs send no `Origin`.
async fn same_site_only(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST);
    let Some(host) = site.hosts.iter().find(|ours| host.is_some_and(|host| host == ours.as_str()))
    else {
        return (StatusCode::FORBIDDEN, "The Host header must name this loopback address.")
            .into_response();
    };
    if request
        .headers()
        .get(header::ORIGIN)
        .is_some_and(|origin| *origin != format!("http://{host}"))
    {
        return (StatusCode::FORBIDDEN, "Pages from other origins may not connect.")
            .into_response();
    }
    next.run(request).await
}

async fn connect(
    State(site): State<Arc<Site>>,
    Query(query): Query<HashMap<String, String>>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Response {
    // Hashes compare in constant time.
    if query
        .get("token")
        .is_none_or(|token| blake3::hash(token.as_bytes()) != blake3::hash(site.token.as_bytes()))
    {
        return (StatusCode::UNAUTHORIZED, "The token is wrong. Use the address that dsh printed.")
            .into_response();
    }
    let accept = |upgrade: WebSocketUpgrade| {
        upgrade.max_message_size(MAX_FRAME_BYTES).max_frame_size(MAX_FRAME_BYTES).on_upgrade(
            |socket| async move {
                site.ctx.spawn(super::socket::serve(site.ctx.clone(), socket)).ok();
            },
        )
    };
    upgrade.map(accept).into_response()
}

async fn file(State(site): State<Arc<Site>>, uri: Uri) -> Response {
    let path = if uri.path() == "/" { "/index.html" } else { uri.path() };
    let Some(bytes) = site.launch.embedded.file(&format!("bundles/web-app/public{path}")) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, bytes).into_response()
}
