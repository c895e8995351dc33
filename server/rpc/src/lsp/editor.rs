//! A connection as the owner of buffers.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::files::{Documents, Editor};
use dsh_protocol::editor::{Position, Range};
use dsh_protocol::session::Capabilities;
use lsp_types::ClientCapabilities;
use serde_json::Value;

use crate::client::Client;

pub(super) struct Connection {
    pub(super) client: Arc<Client>,
    /// Set by `initialize`.
    pub(super) lsp: OnceLock<ClientCapabilities>,
    owns_buffers: OnceLock<bool>,
}

impl Connection {
    pub(super) fn new(client: Arc<Client>) -> Arc<Self> {
        Arc::new(Self { client, lsp: OnceLock::new(), owns_buffers: OnceLock::new() })
    }

    /// The documents, if this connection is the first to have asked for them.
    pub(super) fn documents(self: &Arc<Self>) -> Option<Arc<dyn Documents>> {
        let documents = self.client.ctx.lookup::<dyn Documents>()?;
        let attach = || {
            let attached = documents.attach(&self.client.ctx, self.clone());
            attached
                .inspect_err(|error| tracing::warn!("a client's documents are ignored: {error}"))
                .is_ok()
        };
        self.owns_buffers.get_or_init(attach).then_some(documents)
    }
}

#[async_trait]
impl Editor for Connection {
    fn capabilities(&self) -> &Capabilities {
        self.client.capabilities.get_or_init(Capabilities::default)
    }

    fn takes_annotations(&self) -> bool {
        let edit = self.lsp.get().and_then(|lsp| lsp.workspace.as_ref()?.workspace_edit.as_ref());
        edit.is_some_and(|edit| edit.change_annotation_support.is_some())
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value> {
        let answer = self.client.peer.request(method, &params).await?;
        // An answer overtakes the changes that the editor sent before it.
        self.client.peer.caught_up().await;
        Ok(answer)
    }
}

pub(super) fn range_from(range: lsp_types::Range) -> Range {
    let position = |at: lsp_types::Position| Position { line: at.line, character: at.character };
    Range { start: position(range.start), end: position(range.end) }
}
