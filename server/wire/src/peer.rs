use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::message::{self, Outcome, RpcError};

/// A peer that stops reading costs this many messages; then senders wait.
const OUTBOX_MESSAGES: usize = 32;
pub(crate) const CANCEL_METHOD: &str = "$/cancelRequest";

type Answer = Result<Value, RpcError>;

/// The other end of a connection.
#[derive(Clone)]
pub struct Peer(Arc<Shared>);

struct Shared {
    outbox: mpsc::Sender<Bytes>,
    awaited: Mutex<HashMap<u64, oneshot::Sender<Answer>>>,
    next_id: AtomicU64,
    closed: CancellationToken,
    /// How many messages have been read, and how many of them started.
    received: AtomicU64,
    started: watch::Sender<u64>,
}

impl Peer {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Bytes>) {
        let (outbox, queued) = mpsc::channel(OUTBOX_MESSAGES);
        let (awaited, next_id, closed, received, started) = Default::default();
        (Self(Arc::new(Shared { outbox, awaited, next_id, closed, received, started })), queued)
    }

    pub async fn notify(&self, method: &str, params: &impl Serialize) -> Result<(), RpcError> {
        self.send(message::call(None, method, params)?).await
    }

    /// Dropping the future tells the peer that the request is cancelled.
    pub async fn request<R: DeserializeOwned>(
        &self,
        method: &str,
        params: &impl Serialize,
    ) -> Result<R, RpcError> {
        let id = self.0.next_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (answer, answered) = oneshot::channel();
        self.0.awaited.lock().insert(id, answer);
        let _awaiting = Awaiting { peer: self, id };
        self.send(message::call(Some(id), method, params)?).await?;
        let result = self.0.closed.run_until_cancelled(answered).await;
        let result = result.and_then(Result::ok).ok_or_else(RpcError::disconnected)??;
        serde_json::from_value(result).map_err(|error| {
            RpcError::internal(format!("the answer to `{method}` is not valid: {error}"))
        })
    }

    /// An answer overtakes queued notifications. This waits until those sent before it are handled.
    pub async fn caught_up(&self) {
        let (received, mut started) =
            (self.0.received.load(Ordering::SeqCst), self.0.started.subscribe());
        self.0.closed.run_until_cancelled(started.wait_for(|started| *started >= received)).await;
    }

    /// Waits while the other end is not reading what it has been sent.
    pub async fn has_room(&self) {
        self.0.closed.run_until_cancelled(self.0.outbox.reserve()).await;
    }

    pub(crate) fn count_received(&self) {
        self.0.received.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn count_started(&self) {
        self.0.started.send_modify(|started| *started += 1);
    }

    /// Ends the connection once what is queued has been written.
    pub fn close(&self) {
        self.0.closed.cancel();
    }

    pub async fn closed(&self) {
        self.0.closed.cancelled().await;
    }

    pub fn is_closed(&self) -> bool {
        self.0.closed.is_cancelled()
    }

    pub(crate) async fn respond(&self, id: &Value, outcome: Outcome) {
        if let Ok(response) = message::response(id, &outcome) {
            self.send(response).await.ok();
        }
    }

    /// An unknown id is the late answer to a cancelled request.
    pub(crate) fn resolve(&self, id: &Value, answer: Answer) {
        if let Some(waiter) = id.as_u64().and_then(|id| self.0.awaited.lock().remove(&id)) {
            waiter.send(answer).ok();
        }
    }

    async fn send(&self, message: Bytes) -> Result<(), RpcError> {
        let sent = self.0.closed.run_until_cancelled(self.0.outbox.send(message)).await;
        sent.and_then(Result::ok).ok_or_else(RpcError::disconnected)
    }
}

struct Awaiting<'a> {
    peer: &'a Peer,
    id: u64,
}

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        if self.peer.0.awaited.lock().remove(&self.id).is_some()
            && let Ok(cancel) = message::call(None, CANCEL_METHOD, &json!({"id": self.id}))
        {
            self.peer.0.outbox.try_send(cancel).ok();
        }
    }
}
