//! WebSocket as one more framing of the connection loop.

use std::future::ready;
use std::io;
use std::time::Duration;

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::ws::{Message, WebSocket};
use dsh_kernel::Context;
use dsh_wire::{Connection, Frame};
use futures_util::future::join_all;
use futures_util::{SinkExt, StreamExt, TryStreamExt};

use crate::client::Client;
use crate::dispatch::Dispatcher;
use crate::subscription::{Subscription, has_subscribers};
use crate::trace::traced;

/// A tab that reloads is back within this time, and finds its approvals still pending.
const RELOAD_GRACE: Duration = Duration::from_secs(5);

pub(super) async fn serve(ctx: Context, socket: WebSocket) -> Result<()> {
    let (outgoing, incoming) = socket.split();
    let incoming = incoming.map_err(read_error).try_filter_map(|message| {
        let has_data = matches!(message, Message::Text(_) | Message::Binary(_));
        ready(Ok(has_data.then(|| Frame::Message(message.into_data()))))
    });
    let as_text = |json: Bytes| ready(json.try_into().map(Message::Text).map_err(io::Error::other));
    let connection =
        traced(Connection::new(incoming, outgoing.sink_map_err(io::Error::other).with(as_text)))?;
    let client = Client::new(&ctx, connection.peer())?;
    if let Err(error) = connection.serve(Dispatcher::new(client.clone())?).await {
        tracing::info!("a browser connection broke: {error}");
    }
    tokio::time::sleep(RELOAD_GRACE).await;
    client.ctx.dispose().await;
    join_all(client.subscriptions().iter().map(|subscription| release(subscription))).await;
    Ok(())
}

fn read_error(error: axum::Error) -> io::Error {
    match error.to_string().contains("Message too long") {
        true => io::Error::other("a frame is over the limit of 64 MiB; send less at once"),
        false => io::Error::other(error),
    }
}

/// An agent that nobody watches finishes its work, then frees its session for other processes.
async fn release(subscription: &Subscription) {
    subscription.agent.idle().await;
    if !has_subscribers(&subscription.agent) {
        subscription.agent.dispose().await;
    }
}
