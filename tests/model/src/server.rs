use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::{ModelRequest, Reply, refuses, says};

#[derive(Default)]
struct Stage {
    script: VecDeque<Reply>,
    requests: Vec<ModelRequest>,
    side_requests: Vec<ModelRequest>,
    released: HashSet<String>,
}

/// Serves until the runtime ends. Requests that offer no tools get a fixed answer.
#[derive(Clone)]
pub struct ScriptedModel {
    pub url: String,
    stage: Arc<watch::Sender<Stage>>,
}

impl ScriptedModel {
    pub async fn start() -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let model =
            Self { url: format!("http://{}", listener.local_addr()?), stage: Arc::default() };
        let routes = Router::new()
            .route("/chat/completions", post(complete))
            .route("/script", post(load))
            .route(
                "/release/{name}",
                post(async |State(model): State<Self>, Path(name): Path<String>| {
                    model.release(&name)
                }),
            )
            .route(
                "/requests",
                get(async |State(model): State<Self>| json!(model.requests()).to_string()),
            );
        let app = routes.layer(DefaultBodyLimit::disable()).with_state(model.clone());
        tokio::spawn(async {
            axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), app).await
        });
        Ok(model)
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

async fn complete(State(model): State<ScriptedModel>, body: Bytes) -> Response {
    let request = ModelRequest(serde_json::from_slice(&body).unwrap_or_default());
    let (mut reply, mut number) = (says("Scripted title"), 0);
    model.stage.send_modify(|stage| {
        if request.tool_names().is_empty() {
            return stage.side_requests.push(request);
        }
        stage.requests.push(request);
        number = stage.requests.len();
        reply = stage
            .script
            .pop_front()
            .unwrap_or_else(|| refuses(400, "the script has no reply left"));
    });
    if let Some(status) = reply.status.and_then(|status| StatusCode::from_u16(status).ok()) {
        let retry_after =
            reply.retry_after.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
        return (status, retry_after, json!({"error": {"message": reply.message}}).to_string())
            .into_response();
    }
    let (events, end) = reply.events(number);
    let paced = stream::iter(events).then(move |event| async move {
        if reply.pause_ms > 0 {
            tokio::time::sleep(Duration::from_millis(reply.pause_ms)).await;
        }
        event
    });
    let ending = stream::once(async move {
        let is_free =
            |stage: &Stage| reply.hold.as_ref().is_none_or(|hold| stage.released.contains(hold));
        model.stage.subscribe().wait_for(is_free).await.ok();
        end
    });
    let body = Body::from_stream(paced.chain(ending).map(Ok::<_, Infallible>));
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}
