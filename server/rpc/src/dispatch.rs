//! Sends `dsh/*` requests to the method table, and the rest to the language server.

use std::sync::Arc;

use anyhow::Result;
use dsh_protocol::methods::{
    ForkSession, Method, NewSession, OpenSession, PluginChunkSent, Register, Unregister,
};
use dsh_wire::{Handler, Reply, RpcError};
use futures_util::FutureExt;
use futures_util::future::ready;
use serde_json::Value;

use crate::client::Client;
use crate::lsp::Lsp;
use crate::methods::Table;

/// Later messages may name the session that these open, and its events must follow their answer.
const INLINE: &[&str] = &[
    "initialize",
    "shutdown",
    NewSession::NAME,
    OpenSession::NAME,
    ForkSession::NAME,
    Register::NAME,
    Unregister::NAME,
];

pub(crate) struct Dispatcher {
    client: Arc<Client>,
    table: Table,
    lsp: Lsp,
    shut_down: bool,
}

impl Dispatcher {
    pub(crate) fn new(client: Arc<Client>) -> Result<Self> {
        Ok(Self {
            table: Table::new(client.clone())?,
            lsp: Lsp::new(client.clone()),
            client,
            shut_down: false,
        })
    }

    fn refusal(&self, method: &str) -> Option<RpcError> {
        if self.shut_down {
            return Some(RpcError::new(
                RpcError::INVALID_REQUEST,
                "SHUT_DOWN",
                "the server has shut down; send `exit`",
            ));
        }
        let too_early = method != "initialize" && self.client.capabilities.get().is_none();
        too_early.then(|| {
            RpcError::new(RpcError::NOT_INITIALIZED, "NOT_INITIALIZED", "send `initialize` first")
        })
    }
}

impl Handler for Dispatcher {
    fn request(&mut self, method: &str, params: Value) -> Reply {
        if let Some(refusal) = self.refusal(method) {
            return Reply::Inline(ready(Err(refusal)).boxed());
        }
        self.shut_down = method == "shutdown";
        let answer = match method.starts_with("dsh/") {
            true => self.table.call(method, params),
            false => self.lsp.request(method, params),
        };
        if INLINE.contains(&method) { Reply::Inline(answer) } else { Reply::Concurrent(answer) }
    }

    async fn notification(&mut self, method: &str, params: Value) {
        match method {
            "exit" => self.client.peer.close(),
            PluginChunkSent::NAME => self.client.plugin.receive(params).await,
            _ => self.lsp.notification(method, params).await,
        }
    }

    fn answered(&mut self) {
        self.client.start_subscriptions();
    }
}
