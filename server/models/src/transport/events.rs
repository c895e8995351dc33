//! Turns a response's server-sent events into chunks.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use dsh_core::Failure;
use dsh_core::llm::ChunkStream;
use dsh_protocol::model::{Chunk, Finish};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use sse_stream::SseByteStream;
use tokio::time::{Instant, sleep_until, timeout};

use super::{MAX_EVENT_BYTES, errors};
use crate::api::Decoder;

/// The HTTP client hands over one event at a time, however many have arrived. Events that follow
/// a batch this closely join the next, so that a burst costs few log entries.
const BATCH_INTERVAL: Duration = Duration::from_millis(2);

/// A connection is reused only if its response was read to the end.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

struct Reader {
    events: SseByteStream<BoxStream<'static, Result<Bytes, Failure>>>,
    /// The bytes read since the last whole event.
    unparsed: Arc<AtomicUsize>,
    decoder: Box<dyn Decoder>,
    request_id: Option<String>,
    last_batch: Option<Instant>,
}

pub(crate) fn chunks(response: Response, decoder: Box<dyn Decoder>) -> ChunkStream {
    let request_id = errors::request_id(response.headers());
    let origin = response.url().origin().ascii_serialization();
    let unparsed = Arc::new(AtomicUsize::new(0));
    let counter = unparsed.clone();
    let bytes = response.bytes_stream().map_err(move |error| errors::transport(&error, &origin));
    let bytes = bytes.map(move |bytes| {
        let bytes = bytes?;
        check_size(counter.fetch_add(bytes.len(), Ordering::Relaxed))?;
        Ok(bytes)
    });
    let events = SseByteStream::new(bytes.boxed());
    let reader = Reader { events, unparsed, decoder, request_id, last_batch: None };
    let batches = stream::unfold(Some(reader), |reader| async {
        let (mut reader, mut batch) = (reader?, Vec::new());
        let finish = reader.read_batch(&mut batch).await;
        let unfinished = finish.is_none().then_some(reader);
        batch.extend(finish.map(|reason| Chunk::Finish { reason }));
        Some((stream::iter(batch), unfinished))
    });
    batches.flatten().boxed()
}

fn check_size(bytes: usize) -> Result<(), Failure> {
    if bytes > MAX_EVENT_BYTES {
        let message = "one event of the reply is over the limit of 16 MiB; check the endpoint";
        return Err(Failure::new("RESPONSE_TOO_LARGE", message));
    }
    Ok(())
}

impl Reader {
    /// Returns the finish, if the reply has ended.
    async fn read_batch(&mut self, batch: &mut Vec<Chunk>) -> Option<Finish> {
        let due = self.last_batch.map(|last| last + BATCH_INTERVAL);
        let mut waiting = pin!(async {
            if let Some(due) = due.filter(|due| *due > Instant::now()) {
                sleep_until(due).await;
            }
        });
        loop {
            let has_chunks = !batch.is_empty();
            let read = tokio::select! {
                biased;
                () = &mut waiting, if has_chunks => break,
                read = self.read_event(batch) => read,
            };
            match read {
                Ok(None) => {}
                Ok(Some(finish)) => {
                    timeout(DRAIN_TIMEOUT, self.events.by_ref().count()).await.ok();
                    return Some(finish);
                }
                Err(failure) => {
                    let failure = Failure { request_id: self.request_id.take(), ..failure };
                    return Some(Finish::Error { failure });
                }
            }
        }
        self.last_batch = Some(Instant::now());
        None
    }

    async fn read_event(&mut self, batch: &mut Vec<Chunk>) -> Result<Option<Finish>, Failure> {
        let event = match self.events.next().await {
            Some(Ok(event)) => event,
            Some(Err(sse_stream::Error::Body(error))) => {
                return Err(error.downcast().map_or_else(errors::malformed, |failure| *failure));
            }
            Some(Err(error)) => return Err(errors::malformed(error)),
            None => return self.decoder.close(batch).map(Some),
        };
        self.unparsed.store(0, Ordering::Relaxed);
        let data = event.data.as_deref().unwrap_or_default();
        check_size(data.len())?;
        match data.trim() {
            "" => Ok(None),
            data => self.decoder.decode(data, batch),
        }
    }
}
