//! Delivers a reply's events, with its pauses, hold and fault.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde_json::Value;

use crate::api::{Api, Exchange};
use crate::{Fault, Reply};

/// Renders the whole reply now. Its end is delivered once `released` has finished.
pub(crate) async fn respond(
    api: &dyn Api,
    exchange: &Exchange<'_>,
    reply: Reply,
    released: impl Future<Output = ()> + Send + 'static,
) -> Response {
    if let Some(status) = reply.status.and_then(|status| StatusCode::from_u16(status).ok()) {
        return refusal(api, status, &reply);
    }
    let (mut events, end) = api.events(exchange, &reply);
    if reply.fault.is_some_and(|fault| fault != Fault::Bytewise) {
        events.truncate(events.iter().rposition(is_delta).unwrap_or(0));
    }
    let (mut events, mut end): (Vec<_>, String) =
        (events.iter().map(frame).collect(), end.iter().map(frame).collect());
    if let Some(raw) = &reply.raw {
        (events, end) = (Vec::new(), raw.clone());
    }
    let ending: BoxStream<'static, io::Result<Bytes>> = match reply.fault {
        None => once(end),
        Some(Fault::Silence) => std::future::pending().await,
        Some(Fault::Stall) => stream::pending().boxed(),
        Some(Fault::Cut) => stream::empty().boxed(),
        Some(Fault::Reset) => flushed([Err(io::ErrorKind::ConnectionReset.into())]),
        Some(Fault::Error) => once(frame(&api.error_event(&reply.message))),
        Some(Fault::Malformed) => once(format!("data: {{\"choices\": [}}\n\n{end}")),
        Some(Fault::Endless) => {
            let filler = stream::repeat(Bytes::from(vec![b'x'; 1 << 16])).map(Ok);
            once("data: ".to_owned()).chain(filler).boxed()
        }
        Some(Fault::Bytewise) => {
            let text = std::mem::take(&mut events).join(": keep-alive\n\n") + &end;
            let bytes = text.replace('\n', "\r\n").into_bytes().into_iter();
            flushed(bytes.map(|byte| Ok(Bytes::from(vec![byte]))))
        }
    };
    let paced = stream::iter(events).then(move |event| async move {
        if reply.pause_ms > 0 {
            tokio::time::sleep(Duration::from_millis(reply.pause_ms)).await;
        }
        Ok(Bytes::from(event))
    });
    let held = stream::once(async move {
        released.await;
        ending
    });
    let body = Body::from_stream(paced.chain(held.flatten()));
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn refusal(api: &dyn Api, status: StatusCode, reply: &Reply) -> Response {
    let retry_after = reply.retry_after.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
    let headers = [("content-type", "application/json"), ("x-request-id", "req_scripted")];
    let body =
        reply.raw.clone().unwrap_or_else(|| api.error(status.as_u16(), &reply.message).to_string());
    (status, retry_after, headers, body).into_response()
}

fn is_delta(event: &Value) -> bool {
    event.get("delta").is_some() || event.get("choices").is_some()
}

fn frame(event: &Value) -> String {
    match (event.as_str(), event["type"].as_str()) {
        (Some(data), _) => format!("data: {data}\n\n"),
        (None, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        (None, None) => format!("data: {event}\n\n"),
    }
}

fn once(text: String) -> BoxStream<'static, io::Result<Bytes>> {
    stream::iter([Ok(text.into())]).boxed()
}

/// Yields before each item, so that the server writes out what came before it.
fn flushed(
    items: impl IntoIterator<Item = io::Result<Bytes>, IntoIter: Send + 'static>,
) -> BoxStream<'static, io::Result<Bytes>> {
    let items = stream::iter(items).then(async |item| {
        tokio::task::yield_now().await;
        item
    });
    items.boxed()
}
