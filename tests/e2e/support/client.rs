//! A client of the real server, which keeps all that it is told.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use dsh_protocol::events::SessionEvent;
use dsh_test_model::ScriptedModel;
use dsh_wire::{Connection, Framing, Handler, Peer, Reply, RpcError};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Scene;

/// Long, since it only ends a test that has already failed.
pub const DEADLINE: Duration = Duration::from_secs(60);

type Responder = Arc<dyn Fn(Value) -> BoxFuture<'static, Result<Value>> + Send + Sync>;

pub struct Client {
    pub peer: Peer,
    pub server: Child,
    /// The session that the shorthands act on.
    pub session: String,
    model: ScriptedModel,
    told: Arc<watch::Sender<Told>>,
    responders: Arc<Mutex<HashMap<String, Responder>>>,
}

#[derive(Default)]
struct Told {
    notifications: Vec<(String, Value)>,
    events: HashMap<String, Vec<Value>>,
    nodes: HashMap<String, Vec<Value>>,
    unserved_requests: Vec<String>,
}

impl Client {
    /// The server's stderr shows with a failed test.
    pub fn spawn(mut command: Command, model: &ScriptedModel) -> Result<Self> {
        let mut server = command.stdin(Stdio::piped()).spawn()?;
        let (input, output) =
            (server.stdout.take().context("no stdout")?, server.stdin.take().context("no stdin")?);
        if let Some(stderr) = server.stderr.take() {
            tokio::spawn(async move {
                let mut lines =
                    tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(stderr));
                while let Ok(Some(line)) = lines.next_line().await {
                    eprintln!("server: {line}");
                }
            });
        }
        let connection = Connection::over(input, output, Framing::Headers);
        let (peer, told, responders) = (connection.peer(), Arc::default(), Arc::default());
        tokio::spawn(
            connection
                .serve(Listener { told: Arc::clone(&told), responders: Arc::clone(&responders) }),
        );
        Ok(Self { peer, server, session: String::new(), model: model.clone(), told, responders })
    }

    pub async fn initialize(&self, scene: &Scene, capabilities: Value) -> Result<Value> {
        let params = json!({"capabilities": {"experimental": {"dsh": capabilities}}, "rootUri": scene.uri("")});
        let result = self.request("initialize", params).await?;
        self.notify("initialized", json!({})).await?;
        Ok(result)
    }

    /// Answers the server's requests of this method.
    pub fn serve<F>(&self, method: &str, respond: impl Fn(Value) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        self.responders
            .lock()
            .insert(method.to_owned(), Arc::new(move |params| respond(params).boxed()));
    }

    pub async fn request(&self, method: &str, params: Value) -> Result<Value> {
        let answer = timeout(DEADLINE, self.peer.request(method, &params)).await;
        self.peer.caught_up().await;
        Ok(answer.with_context(|| format!("no answer to {method}"))??)
    }

    pub async fn notify(&self, method: &str, params: Value) -> Result<()> {
        Ok(self.peer.notify(method, &params).await?)
    }

    /// A request about the current session.
    pub async fn call(&self, method: &str, mut params: Value) -> Result<Value> {
        params["sessionId"] = self.session.clone().into();
        self.request(method, params).await
    }

    /// The error of a request that must fail. `params` are sent as they stand.
    pub async fn refusal(&self, method: &str, params: Value) -> Result<RpcError> {
        self.request(method, params)
            .await
            .err()
            .with_context(|| format!("{method} succeeded"))?
            .downcast()
    }

    pub async fn new_session(&mut self) -> Result<Value> {
        self.enter("dsh/session/new", json!({})).await
    }

    pub async fn open_session(&mut self, id: &str) -> Result<Value> {
        self.enter("dsh/session/open", json!({"sessionId": id})).await
    }

    /// Makes the session that this request opens the current one.
    pub async fn enter(&mut self, method: &str, params: Value) -> Result<Value> {
        let opened = self.request(method, params).await?;
        self.session = opened["sessionId"].as_str().context("no sessionId")?.to_owned();
        let page = opened["nodes"].as_array().context("no nodes")?.clone();
        self.told.send_modify(|told| {
            let nodes = told.nodes.entry(self.session.clone()).or_default();
            let missed: Vec<_> = page
                .into_iter()
                .filter(|node| nodes.iter().all(|other| other["id"] != node["id"]))
                .collect();
            nodes.splice(..0, missed);
        });
        Ok(opened)
    }

    /// Runs a turn that must complete, and returns its answer.
    pub async fn run(&self, prompt: &str) -> Result<String> {
        let result = self.try_run(prompt).await?;
        ensure!(
            result["reason"]["kind"] == "completed",
            "the turn ended with {}",
            result["reason"]
        );
        Ok(result["text"].as_str().context("no text")?.to_owned())
    }

    /// Runs a turn, however it ends.
    pub async fn try_run(&self, prompt: &str) -> Result<Value> {
        self.call("dsh/agent/run", json!({"content": prompt})).await
    }

    pub async fn send(&self, prompt: &str) -> Result<Value> {
        self.call("dsh/agent/send", json!({"content": prompt})).await
    }

    pub async fn cancel(&self) -> Result<Value> {
        self.call("dsh/agent/cancel", json!({})).await
    }

    /// Runs a slash command that must succeed.
    pub async fn command(&self, line: &str) -> Result<Value> {
        let result = self.try_command(line).await?;
        ensure!(result["ok"] == true, "{line} failed: {}", result["text"]);
        Ok(result)
    }

    pub async fn try_command(&self, line: &str) -> Result<Value> {
        self.call("dsh/command/run", json!({"line": line})).await
    }

    /// The `data` of each event of this type that has arrived for the current session.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.all_events()
            .into_iter()
            .filter(|event| event["type"] == kind)
            .map(|mut event| event["data"].take())
            .collect()
    }

    pub fn all_events(&self) -> Vec<Value> {
        self.told.borrow().events.get(&self.session).cloned().unwrap_or_default()
    }

    /// Waits for the event of this type with this index, from 0, and returns its `data`.
    pub async fn event(&self, kind: &str, index: usize) -> Result<Value> {
        self.until(&format!("{kind} number {index}"), || self.events(kind).into_iter().nth(index))
            .await
    }

    /// The conversation as a client would draw it.
    pub fn nodes(&self) -> Vec<Value> {
        self.told.borrow().nodes.get(&self.session).cloned().unwrap_or_default()
    }

    pub fn node_texts(&self, kind: &str) -> Vec<String> {
        let of_kind = self.nodes().into_iter().filter(|node| node["kind"] == kind);
        of_kind.map(|node| node["text"].as_str().unwrap_or_default().to_owned()).collect()
    }

    /// The parameters of each notification of this method so far, session events apart.
    pub fn notifications(&self, method: &str) -> Vec<Value> {
        let told = self.told.borrow();
        told.notifications
            .iter()
            .filter(|(name, _)| name == method)
            .map(|(_, params)| params.clone())
            .collect()
    }

    /// Waits until `found` yields a value, trying again after each notification.
    pub async fn until<T>(&self, what: &str, mut found: impl FnMut() -> Option<T>) -> Result<T> {
        let mut told = self.told.subscribe();
        loop {
            if let Some(value) = found() {
                return Ok(value);
            }
            let news = timeout(DEADLINE, told.changed()).await;
            news.with_context(|| {
                format!("waited in vain for {what}; the chat shows {:#}", json!(self.nodes()))
            })??;
        }
    }

    pub async fn kill(mut self) -> Result<()> {
        Ok(self.server.kill().await?)
    }

    /// Ends the server, after the checks that every scenario shares.
    pub async fn shutdown(self) -> Result<()> {
        ensure!(
            self.model.unused_replies() == 0,
            "{} scripted replies are unused",
            self.model.unused_replies()
        );
        self.stop().await
    }

    /// Like [`Self::shutdown`], but the script may go on with another server.
    pub async fn stop(mut self) -> Result<()> {
        let unserved = self.told.borrow().unserved_requests.clone();
        ensure!(unserved.is_empty(), "the server asked for {unserved:?}");
        if !self.session.is_empty() {
            check_log(self.call("dsh/session/events", json!({"limit": usize::MAX})).await?)?;
        }
        self.request("shutdown", Value::Null).await?;
        self.notify("exit", Value::Null).await?;
        let status =
            timeout(DEADLINE, self.server.wait()).await.context("the server did not exit")??;
        ensure!(status.success(), "the server ended with {status}");
        Ok(())
    }
}

/// The log rebuilds each request, and in each of them every call has exactly one result.
fn check_log(page: Value) -> Result<()> {
    let events: Vec<Arc<SessionEvent>> = serde_json::from_str(&page["events"].to_string())?;
    dsh_core::session::rebuild_requests(&events, |request| {
        let messages = request.messages().iter();
        let asked: Vec<_> = messages
            .clone()
            .flat_map(|message| message.tool_calls())
            .map(|call| &call.id)
            .collect();
        let answered = messages.filter_map(|message| match &message.source {
            dsh_protocol::message::Source::Tool { call_id } => Some(call_id),
            _ => None,
        });
        assert_eq!(asked, answered.collect::<Vec<_>>(), "calls and results differ");
    })?;
    Ok(())
}

/// Polls for something that no message announces, such as a file or the end of a process.
pub async fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> Result<T> {
    let poll = async {
        loop {
            match found() {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    timeout(DEADLINE, poll).await.with_context(|| format!("waited in vain for {what}"))
}

struct Listener {
    told: Arc<watch::Sender<Told>>,
    responders: Arc<Mutex<HashMap<String, Responder>>>,
}

impl Handler for Listener {
    fn request(&mut self, method: &str, params: Value) -> Reply {
        let Some(respond) = self.responders.lock().get(method).cloned() else {
            self.told.send_modify(|told| told.unserved_requests.push(method.to_owned()));
            return Reply::Inline(
                std::future::ready(Err(RpcError::method_not_found(method))).boxed(),
            );
        };
        let encode = |result: Result<Value>| {
            serde_json::value::to_raw_value(&result.map_err(RpcError::internal)?)
                .map_err(RpcError::internal)
        };
        Reply::Concurrent(respond(params).map(encode).boxed())
    }

    async fn notification(&mut self, method: &str, mut params: Value) {
        self.told.send_modify(|told| {
            if method != "dsh/session/event" {
                return told.notifications.push((method.to_owned(), params));
            }
            let session = params["sessionId"].as_str().unwrap_or_default().to_owned();
            let mut list =
                |field: &str| params[field].as_array_mut().map(std::mem::take).unwrap_or_default();
            told.events.entry(session.clone()).or_default().extend(list("events"));
            let nodes = told.nodes.entry(session).or_default();
            list("view").into_iter().for_each(|change| apply(nodes, change));
        });
    }
}

fn apply(nodes: &mut Vec<Value>, mut change: Value) {
    let id = if change["op"] == "upsert" { &change["node"]["id"] } else { &change["id"] };
    match (change["op"].as_str(), nodes.iter().rposition(|node| node["id"] == *id)) {
        (Some("upsert"), Some(index)) => nodes[index] = change["node"].take(),
        (Some("upsert"), None) => nodes.push(change["node"].take()),
        (Some("remove"), Some(index)) => _ = nodes.remove(index),
        (Some("append"), Some(index)) => {
            if let Value::String(text) = &mut nodes[index]["text"] {
                text.push_str(change["text"].as_str().unwrap_or_default());
            }
        }
        _ => {}
    }
}
