//! With `DSH_TRACE` set to a folder, each connection's messages go to a file there.

use std::io::Write;

use anyhow::{Context, Result};
use dsh_protocol::methods::{Method, SetCredential};
use dsh_wire::{Connection, Direction};
use serde_json::{Value, json};

pub(crate) fn traced(connection: Connection) -> Result<Connection> {
    let Some(folder) = std::env::var_os("DSH_TRACE").filter(|folder| !folder.is_empty()) else {
        return Ok(connection);
    };
    // Temporary files have a unique name, and only their owner can read them.
    let prefix = format!("{}-", std::process::id());
    let file = tempfile::Builder::new().prefix(&prefix).suffix(".jsonl").tempfile_in(folder);
    let (file, _) = file.context("DSH_TRACE must name a folder that dsh can write in")?.keep()?;
    Ok(connection.tap(move |direction, bytes| _ = (&file).write_all(&line(direction, bytes))))
}

fn line(direction: Direction, bytes: &[u8]) -> Vec<u8> {
    if direction == Direction::Sent {
        return [br#"{"from":"dsh","message":"#, bytes, b"}\n"].concat();
    }
    // What is not JSON may hold a key too, so only its length is kept.
    let unreadable = |_| Value::from(format!("{} bytes that do not parse", bytes.len()));
    let mut message: Value = serde_json::from_slice(bytes).unwrap_or_else(unreadable);
    if message["method"] == SetCredential::NAME
        && let Some(key) = message.pointer_mut("/params/value")
    {
        *key = "[redacted]".into();
    }
    format!("{}\n", json!({"from": "peer", "message": message})).into()
}
