//! Byte streams over one connection, in either direction. Each has a window of its own, so a
//! stream that nobody reads costs bounded memory and holds up no other.

use std::collections::HashMap;
use std::sync::Arc;

use dsh_wire::Peer;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Semaphore, mpsc};

use super::messages::{Binary, TELL, Tell};

pub(super) const CHUNK_BYTES: usize = 64 << 10;
const WINDOW_BYTES: usize = 1 << 20;

pub(super) struct Streams {
    peer: Peer,
    windows: Mutex<HashMap<u64, Arc<Semaphore>>>,
    arrivals: Mutex<HashMap<u64, mpsc::UnboundedSender<Vec<u8>>>>,
}

/// A stream that the other end may already send on. Dropping it tells that end to stop.
pub(super) struct Incoming {
    streams: Arc<Streams>,
    stream: u64,
    chunks: mpsc::UnboundedReceiver<Vec<u8>>,
}

impl Streams {
    pub(super) fn new(peer: Peer) -> Arc<Self> {
        Arc::new(Self { peer, windows: Mutex::default(), arrivals: Mutex::default() })
    }

    pub(super) fn take(&self, message: Tell) {
        match message {
            Tell::Data { stream, data } => {
                self.arrivals.lock().get(&stream).map(|arrivals| arrivals.send(data.0));
            }
            Tell::End { stream } => _ = self.arrivals.lock().remove(&stream),
            Tell::Credit { stream, bytes } => {
                self.windows.lock().get(&stream).inspect(|window| window.add_permits(bytes));
            }
            Tell::Close { stream } => {
                self.windows.lock().remove(&stream).inspect(|window| window.close());
            }
            Tell::Forget { .. } => {}
        }
    }

    pub(super) fn expect(self: &Arc<Self>, stream: u64) -> Incoming {
        let (arrivals, chunks) = mpsc::unbounded_channel();
        self.arrivals.lock().insert(stream, arrivals);
        Incoming { streams: self.clone(), stream, chunks }
    }

    /// Sends until `source` ends, the receiver closes or the link is lost.
    pub(super) async fn send(self: Arc<Self>, stream: u64, mut source: impl AsyncRead + Unpin) {
        let window = Arc::new(Semaphore::new(WINDOW_BYTES));
        self.windows.lock().insert(stream, window.clone());
        let sending = async {
            let mut buffer = vec![0; CHUNK_BYTES];
            while let Ok(length @ 1..) = source.read(&mut buffer).await {
                window.acquire_many(length as u32).await.ok()?.forget();
                let data = Binary(buffer[..length].to_vec());
                self.peer.notify(TELL, &Tell::Data { stream, data }).await.ok()?;
            }
            self.peer.notify(TELL, &Tell::End { stream }).await.ok()
        };
        tokio::select! {
            _ = sending => {}
            () = self.peer.closed() => {}
        }
        self.windows.lock().remove(&stream);
    }

    /// For destructors, which cannot wait.
    pub(super) fn tell_soon(&self, message: Tell) {
        let peer = self.peer.clone();
        tokio::spawn(async move { peer.notify(TELL, &message).await });
    }
}

impl Incoming {
    /// Passes the stream on until it ends, `sink` closes or the link is lost.
    pub(super) async fn pour(mut self, mut sink: impl AsyncWrite + Unpin) {
        let (peer, stream) = (&self.streams.peer, self.stream);
        let mut owed = 0;
        loop {
            let chunk = tokio::select! {
                biased;
                chunk = self.chunks.recv() => chunk,
                () = peer.closed() => None,
            };
            let Some(chunk) = chunk else { return };
            if sink.write_all(&chunk).await.is_err() || sink.flush().await.is_err() {
                return;
            }
            owed += chunk.len();
            if owed >= CHUNK_BYTES {
                let bytes = std::mem::take(&mut owed);
                peer.notify(TELL, &Tell::Credit { stream, bytes }).await.ok();
            }
        }
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        if self.streams.arrivals.lock().remove(&self.stream).is_some() {
            self.streams.tell_soon(Tell::Close { stream: self.stream });
        }
    }
}
