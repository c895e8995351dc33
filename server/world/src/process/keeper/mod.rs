//! A keeper is this program run again, to start processes and outlast none of them.
//!
//! It holds a socket to the server, and kills all that it started when that closes, which also
//! happens on SIGKILL. Inside a sandbox it pays for the set-up once: a command costs one fork.
//!
//! For each process the server passes it a channel and the standard streams. The channel carries
//! JSON lines: a [`Spawn`] and then signals one way, the start and then the exit the other.
//! Closing the channel kills the process.
//!
//! [`Spawn`]: dsh_core::process::Spawn

mod client;
mod serve;
mod streams;

pub(super) use client::{Keeper, Unconfined};
pub(super) use serve::main;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};

pub(super) const FLAG: &str = "--keeper";

/// The channel, three standard streams, and a terminal's master side.
const MAX_DESCRIPTORS: usize = 5;

async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(to.write_all(&line).await?)
}

async fn receive<T: DeserializeOwned>(from: &mut (impl AsyncBufRead + Unpin)) -> Result<T> {
    let mut line = Vec::new();
    anyhow::ensure!(from.read_until(b'\n', &mut line).await? > 0, "the other side has gone");
    Ok(serde_json::from_slice(&line)?)
}

fn adopt(socket: std::os::fd::OwnedFd) -> std::io::Result<tokio::net::UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(socket);
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}
