//! Calls from the server to a plugin.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::fail;
use dsh_protocol::methods::Method;

use crate::client::Client;

#[derive(Clone)]
pub(super) struct Link(pub(super) Arc<Client>);

impl Link {
    pub(super) fn to(client: &Arc<Client>) -> Self {
        Self(client.clone())
    }

    pub(super) fn name(&self) -> String {
        self.0
            .plugin
            .row
            .as_ref()
            .map_or("the editor's plugin".to_owned(), |row| format!("the plugin `{row}`"))
    }

    pub(super) async fn call<M: Method>(
        &self,
        params: &M::Params,
        limit: Duration,
    ) -> Result<M::Result> {
        tokio::time::timeout(limit, self.call_patiently::<M>(params))
            .await
            .unwrap_or_else(|_| Err(self.hung(limit)))
    }

    pub(super) async fn call_patiently<M: Method>(&self, params: &M::Params) -> Result<M::Result> {
        self.0.peer.request(M::NAME, params).await.map_err(|error| match self.0.peer.is_closed() {
            true => fail!("PLUGIN_DOWN", "{} is not running", self.name()),
            false => fail!("PLUGIN_FAILED", "{} failed: {error}", self.name()),
        })
    }

    /// A program that hangs is restarted. An editor keeps its connection: its buffers matter more.
    pub(super) fn hung(&self, limit: Duration) -> anyhow::Error {
        if self.0.plugin.is_process() {
            self.0.peer.close();
        }
        fail!(
            "PLUGIN_TIMEOUT",
            "{} did not answer within {:.1} s",
            self.name(),
            limit.as_secs_f64()
        )
    }
}
