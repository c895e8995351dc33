//! The loop: a reader, a dispatcher and a writer that never wait for one another needlessly.
//!
//! The reader settles responses itself, so a handler can await the peer while messages queue up.
//! The dispatcher starts every message in the order sent.

use std::collections::HashMap;
use std::io;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt, poll};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::codec::{FramedRead, FramedWrite};
use tokio_util::sync::CancellationToken;

use crate::framing::Codec;
use crate::message::Incoming;
use crate::peer::CANCEL_METHOD;
use crate::{Frame, Framing, MAX_FRAME_BYTES, Outcome, Peer, RpcError};

const MAX_RUNNING_REQUESTS: usize = 4096;
/// A small message still costs this much of the inbox, which bounds their number.
const MIN_MESSAGE_COST: usize = 16 << 10;
/// How long answers may still take after the input has ended, and again to be written.
const GRACE: Duration = Duration::from_secs(1);

pub enum Reply {
    /// Later messages wait for the answer. It must never await the peer.
    Inline(BoxFuture<'static, Outcome>),
    /// Runs in order up to its first wait, then beside later messages.
    Concurrent(BoxFuture<'static, Outcome>),
}

pub trait Handler: Send {
    fn request(&mut self, method: &str, params: Value) -> Reply;

    /// Completes before the next message starts. It must never await the peer.
    fn notification(&mut self, method: &str, params: Value) -> impl Future<Output = ()> + Send;

    /// Called once an inline answer is queued, to start whatever must follow it.
    fn answered(&mut self) {}
}

type Outgoing = Pin<Box<dyn Sink<Bytes, Error = io::Error> + Send>>;
type Queued = (Incoming, Option<OwnedSemaphorePermit>);

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Received,
    Sent,
}

pub struct Connection {
    incoming: BoxStream<'static, io::Result<Frame>>,
    outgoing: Outgoing,
    outbox: mpsc::Receiver<Bytes>,
    peer: Peer,
}

impl Connection {
    /// Over a transport that has frames of its own, such as a WebSocket.
    pub fn new(
        incoming: impl Stream<Item = io::Result<Frame>> + Send + 'static,
        outgoing: impl Sink<Bytes, Error = io::Error> + Send + 'static,
    ) -> Self {
        let (peer, outbox) = Peer::new();
        Self { incoming: incoming.boxed(), outgoing: Box::pin(outgoing), outbox, peer }
    }

    /// Over a pair of byte streams.
    pub fn over(
        input: impl AsyncRead + Send + 'static,
        output: impl AsyncWrite + Send + 'static,
        framing: Framing,
    ) -> Self {
        let incoming = FramedRead::with_capacity(input, Codec::new(framing), 64 << 10);
        Self::new(incoming, FramedWrite::new(output, Codec::new(framing)))
    }

    /// Shows `see` each message, before it is handled or written.
    pub fn tap(self, see: impl Fn(Direction, &[u8]) + Send + Sync + 'static) -> Self {
        let see = Arc::new(see);
        let see_too = see.clone();
        let incoming = self.incoming.inspect(move |frame| {
            if let Ok(Frame::Message(bytes)) = frame {
                see(Direction::Received, bytes);
            }
        });
        let outgoing = self.outgoing.with(move |bytes: Bytes| {
            see_too(Direction::Sent, &bytes);
            std::future::ready(Ok(bytes))
        });
        Self { incoming: incoming.boxed(), outgoing: Box::pin(outgoing), ..self }
    }

    pub fn peer(&self) -> Peer {
        self.peer.clone()
    }

    /// Runs until either side closes. Fails if the input could not be read or framed.
    pub async fn serve(self, handler: impl Handler) -> io::Result<()> {
        let Self { incoming, outgoing, outbox, peer } = self;
        let _close_when_dropped = CloseOnDrop(&peer);
        let (inbox, queued) = mpsc::unbounded_channel();
        let mut outcome = Ok(());
        let receive = async {
            let reading = async {
                outcome = read(incoming, inbox, &peer).await;
                sleep(GRACE).await;
            };
            tokio::select! {
                () = reading => {}
                () = dispatch(queued, handler, &peer) => {}
                () = peer.closed() => {}
            }
            peer.close();
        };
        let send = async {
            let stalled = peer.closed().then(|()| sleep(GRACE));
            tokio::select! {
                _ = write(outgoing, outbox, &peer) => peer.close(),
                () = stalled => {}
            }
        };
        tokio::join!(receive, send);
        outcome
    }
}

struct CloseOnDrop<'a>(&'a Peer);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

async fn read(
    mut frames: BoxStream<'static, io::Result<Frame>>,
    inbox: mpsc::UnboundedSender<Queued>,
    peer: &Peer,
) -> io::Result<()> {
    let room = Arc::new(Semaphore::new(MAX_FRAME_BYTES));
    while let Some(frame) = frames.next().await {
        let (message, bytes) = match frame {
            Ok(Frame::Message(bytes)) => (Incoming::parse(&bytes), bytes.len()),
            Ok(Frame::Malformed(cause)) => (Incoming::malformed(cause), 0),
            Err(error) => {
                inbox.send((Incoming::malformed(error.to_string()), None)).ok();
                return Err(error);
            }
        };
        if let Incoming::Response { id, outcome } = message {
            peer.resolve(&id, outcome);
            continue;
        }
        peer.count_received();
        let cost = bytes.clamp(MIN_MESSAGE_COST, MAX_FRAME_BYTES) as u32;
        inbox.send((message, room.clone().acquire_many_owned(cost).await.ok())).ok();
    }
    Ok(())
}

async fn dispatch(
    mut inbox: mpsc::UnboundedReceiver<Queued>,
    mut handler: impl Handler,
    peer: &Peer,
) {
    let mut running = JoinSet::new();
    let mut cancels = HashMap::<Value, CancellationToken>::new();
    while let Some((message, _room)) = inbox.recv().await {
        while let Some(Ok(id)) = running.try_join_next() {
            cancels.remove(&id);
        }
        match message {
            Incoming::Notification { method, params } if method == CANCEL_METHOD => {
                cancels.get(&params["id"]).inspect(|request| request.cancel());
            }
            Incoming::Notification { method, params } => {
                if AssertUnwindSafe(handler.notification(&method, params))
                    .catch_unwind()
                    .await
                    .is_err()
                {
                    tracing::error!("the handler of `{method}` panicked");
                }
            }
            Incoming::Request { id, method, params } => match handler.request(&method, params) {
                Reply::Inline(answer) => {
                    peer.respond(&id, guarded(answer).await).await;
                    handler.answered();
                }
                Reply::Concurrent(answer) => {
                    let mut answer = guarded(answer).boxed();
                    if let std::task::Poll::Ready(outcome) = poll!(&mut answer) {
                        peer.respond(&id, outcome).await;
                        peer.count_started();
                        continue;
                    }
                    let (cancel, peer) = (CancellationToken::new(), peer.clone());
                    cancels.insert(id.clone(), cancel.clone());
                    running.spawn(async move {
                        let cancelled =
                            || Err(RpcError::new(RpcError::CANCELLED, "CANCELLED", "cancelled"));
                        peer.respond(
                            &id,
                            cancel.run_until_cancelled(answer).await.unwrap_or_else(cancelled),
                        )
                        .await;
                        id
                    });
                }
            },
            Incoming::Invalid { id, error } => peer.respond(&id, Err(error)).await,
            Incoming::Response { .. } => {}
        }
        peer.count_started();
        // A flood waits here, and then in the pipe, instead of in memory.
        if running.len() >= MAX_RUNNING_REQUESTS
            && let Some(Ok(id)) = running.join_next().await
        {
            cancels.remove(&id);
        }
    }
    while running.join_next().await.is_some() {}
}

async fn guarded(answer: BoxFuture<'static, Outcome>) -> Outcome {
    let outcome = AssertUnwindSafe(answer).catch_unwind().await;
    outcome
        .unwrap_or_else(|_| Err(RpcError::internal("the handler panicked; see the server's log")))
}

/// Flushes whenever the outbox runs empty.
async fn write(
    mut sink: Outgoing,
    mut outbox: mpsc::Receiver<Bytes>,
    peer: &Peer,
) -> io::Result<()> {
    loop {
        let first = tokio::select! {
            biased;
            Some(message) = outbox.recv() => message,
            () = peer.closed() => break,
        };
        sink.feed(first).await?;
        while let Ok(next) = outbox.try_recv() {
            sink.feed(next).await?;
        }
        sink.flush().await?;
    }
    timeout(GRACE, sink.close()).await?
}
