//! The scripted model for benchmarks: it records times, and costs next to nothing.
//!
//! Replies are rendered when they are loaded, and requests are neither parsed nor checked, so
//! serving one takes a read, a byte search and a write.
//!
//! | Request | Effect |
//! |---|---|
//! | `POST /scripts` | Takes a `Load`, and returns the script's number |
//! | `GET /scripts/N` | Returns a `Record` for each request that the script served |
//! | `GET /scripts/N/I` | Returns the body of one of them |
//! | `GET /side-requests` | Counts the requests that offered no tools |

use std::collections::{HashMap, VecDeque};
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use axum::routing::{get, post};
use futures_util::{StreamExt, TryStreamExt};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpListener;

use crate::api::{self, Api, Exchange};
use crate::{ModelRequest, Reply, refuses, says, stream};

/// Replaces the script of its lane.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Load {
    /// Where the requests will be sent, which tells the wire format.
    path: String,
    replies: Vec<Reply>,
    /// Such as `lane-7`. A request goes to the first lane that it names, or else to no lane.
    lane: Option<String>,
    /// Keep only this many bytes from the end of each request.
    keep_last: Option<usize>,
}

struct Script {
    pending: VecDeque<Response>,
    keep_last: usize,
    records: Vec<Arc<Record>>,
}

/// Times are seconds on `CLOCK_MONOTONIC`, which all processes share.
#[derive(Default, Serialize)]
struct Record {
    /// When the last byte had been read.
    arrived: f64,
    /// When the answer began.
    answered: f64,
    size: usize,
    writes: AtomicUsize,
    /// The connection closed before the answer was complete.
    hung_up: AtomicBool,
    #[serde(skip)]
    body: Bytes,
}

struct Model {
    offers_tools: Regex,
    names_lane: Regex,
    scripts: Mutex<Vec<Script>>,
    lanes: Mutex<HashMap<Option<String>, usize>>,
    rendered: AtomicUsize,
    side_requests: AtomicUsize,
}

type Shared = State<Arc<Model>>;

/// Serves until the runtime ends, and returns the URL.
pub async fn start() -> anyhow::Result<String> {
    let model = Model {
        offers_tools: Regex::new(r#""tools"\s*:\s*\[\s*\{"#)?,
        names_lane: Regex::new("lane-[0-9]+")?,
        scripts: Mutex::default(),
        lanes: Mutex::default(),
        rendered: 0.into(),
        side_requests: 0.into(),
    };
    let sides = async |State(model): Shared| model.side_requests.load(Relaxed).to_string();
    let app = Router::new()
        .route("/scripts", post(load))
        .route("/scripts/{script}", get(records))
        .route("/scripts/{script}/{index}", get(request))
        .route("/side-requests", get(sides))
        .route("/{*path}", post(complete))
        .layer(DefaultBodyLimit::disable())
        .with_state(Arc::new(model));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).ok();
            // Each event stays an HTTP chunk of its own, but thousands go out in one system call.
            let service = TowerToHyperService::new(app.clone());
            let mut server = http1::Builder::new();
            tokio::spawn(server.writev(false).serve_connection(TokioIo::new(stream), service));
        }
    });
    Ok(url)
}

async fn load(State(model): Shared, body: Bytes) -> Result<String, (StatusCode, String)> {
    let refuse = |reason| (StatusCode::BAD_REQUEST, reason);
    let load: Load = serde_json::from_slice(&body).map_err(|error| refuse(error.to_string()))?;
    let api = api::at(&load.path).ok_or_else(|| refuse(format!("no API is at {}", load.path)))?;
    let mut pending = VecDeque::new();
    for reply in load.replies {
        pending.push_back(model.render(api, reply).await);
    }
    let mut scripts = model.scripts.lock();
    let number = scripts.len();
    let keep_last = load.keep_last.unwrap_or(usize::MAX);
    scripts.push(Script { pending, keep_last, records: Vec::new() });
    model.lanes.lock().insert(load.lane, number);
    Ok(number.to_string())
}

async fn records(State(model): Shared, Path(script): Path<usize>) -> Result<String, StatusCode> {
    let scripts = model.scripts.lock();
    let script = scripts.get(script).ok_or(StatusCode::NOT_FOUND)?;
    Ok(json!(Vec::from_iter(script.records.iter().map(Arc::as_ref))).to_string())
}

async fn request(
    State(model): Shared,
    Path((script, index)): Path<(usize, usize)>,
) -> Result<Bytes, StatusCode> {
    let scripts = model.scripts.lock();
    let record = scripts.get(script).and_then(|script| script.records.get(index));
    record.map(|record| record.body.clone()).ok_or(StatusCode::NOT_FOUND)
}

async fn complete(State(model): Shared, uri: Uri, body: Body) -> Result<Response, StatusCode> {
    let api = api::at(uri.path()).ok_or(StatusCode::NOT_FOUND)?;
    let parts: Vec<Bytes> =
        body.into_data_stream().try_collect().await.or(Err(StatusCode::BAD_REQUEST))?;
    let (arrived, body) = (now(), parts.concat());
    if !model.offers_tools.is_match(&body) {
        model.side_requests.fetch_add(1, Relaxed);
        return Ok(model.render(api, says("Benchmark")).await);
    }
    match model.next_answer(arrived, body) {
        Some(answer) => Ok(answer),
        None => Ok(model.render(api, refuses(400, "the script has no reply left")).await),
    }
}

impl Model {
    async fn render(&self, api: &dyn Api, reply: Reply) -> Response {
        let request = ModelRequest(json!({"model": "mock"}));
        let number = self.rendered.fetch_add(1, Relaxed) + 1;
        let exchange = Exchange { number, ..Exchange::new(&request, false) };
        stream::respond(api, &exchange, reply, ready(())).await
    }

    fn script_for(&self, body: &[u8]) -> Option<usize> {
        let lanes = self.lanes.lock();
        let named = lanes.keys().any(Option::is_some).then(|| self.names_lane.find(body)).flatten();
        let lane = named.map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
        lanes.get(&lane).or(lanes.get(&None)).copied()
    }

    fn next_answer(&self, arrived: f64, body: Vec<u8>) -> Option<Response> {
        let (number, size) = (self.script_for(&body)?, body.len());
        let script = &mut self.scripts.lock()[number];
        let body = match size.checked_sub(script.keep_last) {
            Some(start) => Bytes::copy_from_slice(&body[start..]),
            None => body.into(),
        };
        let record = Arc::new(Record { arrived, answered: now(), size, body, ..Record::default() });
        script.records.push(record.clone());
        Some(script.pending.pop_front()?.map(|body| watched(body, record)))
    }
}

fn watched(body: Body, record: Arc<Record>) -> Body {
    struct Progress {
        record: Arc<Record>,
        is_complete: bool,
    }

    impl Drop for Progress {
        fn drop(&mut self) {
            self.record.hung_up.store(!self.is_complete, Relaxed);
        }
    }

    let start = (body.into_data_stream(), Progress { record, is_complete: false });
    Body::from_stream(futures_util::stream::unfold(start, async |(mut chunks, mut progress)| {
        let chunk = chunks.next().await;
        progress.is_complete = chunk.is_none();
        progress.record.writes.fetch_add(chunk.iter().len(), Relaxed);
        Some((chunk?, (chunks, progress)))
    }))
}

fn now() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: The call only writes to `time`, which outlives it.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
