use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::api::{self, Exchange};
use crate::{ModelRequest, Reply, refuses, says, stream};

type Responder = dyn Fn(&ModelRequest) -> Option<Reply> + Send + Sync;

#[derive(Default)]
struct Stage {
    script: VecDeque<Reply>,
    responder: Option<Box<Responder>>,
    context_window: Option<u64>,
    /// What `GET` finds, by path.
    documents: Vec<(String, Value)>,
    /// Documents that a `POST` to the first path publishes.
    loadable: Vec<(String, (String, Value))>,
    requests: Vec<ModelRequest>,
    side_requests: Vec<ModelRequest>,
    last_head: (Uri, HeaderMap),
    rejections: Vec<String>,
    released: HashSet<String>,
}

/// Serves until the runtime ends. Requests that offer no tools get a fixed answer.
#[derive(Clone)]
pub struct ScriptedModel {
    pub url: String,
    stage: Arc<watch::Sender<Stage>>,
    connections: Arc<AtomicUsize>,
}

impl ScriptedModel {
    pub async fn start() -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let model = Self { url, stage: Arc::default(), connections: Arc::default() };
        let release =
            async |State(model): State<Self>, Path(name): Path<String>| model.release(&name);
        let requests = async |State(model): State<Self>| json!(model.requests()).to_string();
        let sides = async |State(model): State<Self>| json!(model.side_requests()).to_string();
        let routes = Router::new()
            .route("/script", post(load))
            .route("/release/{name}", post(release))
            .route("/requests", get(requests))
            .route("/side-requests", get(sides))
            .route("/{*path}", post(complete).get(document));
        let app = routes.layer(DefaultBodyLimit::disable()).with_state(model.clone());
        let connections = model.connections.clone();
        let listener = listener.tap_io(move |stream| {
            connections.fetch_add(1, Ordering::Relaxed);
            stream.set_nodelay(true).ok();
        });
        tokio::spawn(async { axum::serve(listener, app).await });
        Ok(model)
    }

    /// Asks `responder` first, for every valid request. On `None` the script goes on.
    pub fn respond_with(
        &self,
        responder: impl Fn(&ModelRequest) -> Option<Reply> + Send + Sync + 'static,
    ) {
        self.stage.send_modify(|stage| stage.responder = Some(Box::new(responder)));
    }

    /// Refuses requests that do not fit, and reports [`ModelRequest::tokens`] as their usage.
    pub fn limit_context(&self, tokens: u64) {
        self.stage.send_modify(|stage| stage.context_window = Some(tokens));
    }

    /// Serves `document` at `path`, as for a list of models.
    pub fn publish(&self, path: &str, document: Value) {
        self.stage.send_modify(|stage| stage.documents.insert(0, (path.to_owned(), document)));
    }

    /// Like [`Self::publish`], once something is posted to `loader`.
    pub fn publish_after(&self, loader: &str, path: &str, document: Value) {
        let document = (path.to_owned(), document);
        self.stage.send_modify(|stage| stage.loadable.push((loader.to_owned(), document)));
    }

    /// Why requests were refused as not valid, or too long. They use up no scripted reply.
    pub fn rejections(&self) -> Vec<String> {
        self.stage.borrow().rejections.clone()
    }

    /// The target and the headers of [`Self::last_request`].
    pub fn last_head(&self) -> (Uri, HeaderMap) {
        self.stage.borrow().last_head.clone()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    async fn released(&self, hold: &str) {
        self.stage.subscribe().wait_for(|stage| stage.released.contains(hold)).await.ok();
    }

    /// Adds replies to the end of the script.
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.stage.send_modify(|stage| stage.script.extend(replies));
    }

    pub fn release(&self, hold: &str) {
        self.stage.send_modify(|stage| _ = stage.released.insert(hold.to_owned()));
    }

    pub fn unused_replies(&self) -> usize {
        self.stage.borrow().script.len()
    }

    pub fn requests(&self) -> Vec<ModelRequest> {
        self.stage.borrow().requests.clone()
    }

    pub fn side_requests(&self) -> Vec<ModelRequest> {
        self.stage.borrow().side_requests.clone()
    }

    /// From 0.
    pub fn request(&self, index: usize) -> ModelRequest {
        let requests = &self.stage.borrow().requests;
        requests
            .get(index)
            .unwrap_or_else(|| panic!("the model got only {} requests", requests.len()))
            .clone()
    }

    pub fn last_request(&self) -> ModelRequest {
        self.stage.borrow().requests.last().expect("the model got no request").clone()
    }

    /// Waits until that many requests have arrived.
    pub async fn received(&self, count: usize) {
        let mut stage = self.stage.subscribe();
        let arrived = tokio::time::timeout(
            Duration::from_secs(60),
            stage.wait_for(|stage| stage.requests.len() >= count),
        );
        assert!(arrived.await.is_ok(), "the model did not get {count} requests");
    }
}

async fn load(State(model): State<ScriptedModel>, body: Bytes) -> Result<(), (StatusCode, String)> {
    let replies: Vec<Reply> = serde_json::from_slice(&body)
        .map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    model.script(replies);
    Ok(())
}

async fn document(State(model): State<ScriptedModel>, uri: Uri) -> Result<String, StatusCode> {
    let stage = model.stage.borrow();
    let found = stage.documents.iter().find(|(path, _)| path == uri.path());
    found.map(|(_, document)| document.to_string()).ok_or(StatusCode::NOT_FOUND)
}

async fn complete(
    State(model): State<ScriptedModel>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    model.stage.send_modify(|stage| {
        let loaded = stage.loadable.extract_if(.., |(loader, _)| loader == uri.path());
        stage.documents.splice(..0, loaded.map(|(_, document)| document));
    });
    let Some(api) = api::at(uri.path()) else { return StatusCode::NOT_FOUND.into_response() };
    let request = ModelRequest(serde_json::from_slice(&body).unwrap_or_default());
    let window = model.stage.borrow().context_window;
    let mut exchange = Exchange::new(&request, window.is_some());
    let verdict = api::check(api, &request, &headers, window);
    let mut reply = Reply::default();
    model.stage.send_modify(|stage| {
        let is_side = request.tool_names().is_empty();
        reply = match verdict {
            Ok(()) => stage.next_reply(&request, is_side),
            Err(reason) => {
                stage.rejections.push(reason.to_string());
                refuses(400, &reason.to_string())
            }
        };
        if is_side {
            return stage.side_requests.push(request.clone());
        }
        stage.requests.push(request.clone());
        (exchange.number, stage.last_head) = (stage.requests.len(), (uri, headers));
    });
    let hold = reply.hold.clone();
    let released = async move {
        if let Some(hold) = hold {
            model.released(&hold).await;
        }
    };
    stream::respond(api, &exchange, reply, released).await
}

impl Stage {
    fn next_reply(&mut self, request: &ModelRequest, is_side: bool) -> Reply {
        let response = self.responder.as_ref().and_then(|respond| respond(request));
        response.unwrap_or_else(|| match is_side {
            true => says("Scripted title"),
            false => {
                self.script.pop_front().unwrap_or(refuses(400, "the script has no reply left"))
            }
        })
    }
}
