//! The LSP methods. tower-lsp serves them as a service; its own server and client are not used,
//! because they reorder edits and can deadlock.

mod actions;
mod backend;
mod editor;
mod stock;
mod window;

use std::sync::Arc;

use dsh_wire::{Outcome, RpcError};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tower_lsp::LspService;
use tower_lsp::jsonrpc::Request;
use tower_service::Service;

use crate::client::Client;

pub(crate) struct Lsp {
    service: LspService<backend::Backend>,
    requests: i64,
}

impl Lsp {
    pub(crate) fn new(client: Arc<Client>) -> Self {
        Self { service: backend::Backend::service(client), requests: 0 }
    }

    pub(crate) fn request(&mut self, method: &str, params: Value) -> BoxFuture<'static, Outcome> {
        self.requests += 1;
        let (request, method) =
            (Request::build(method.to_owned()).id(self.requests), method.to_owned());
        // Clients send `{}` or `null` here, and tower-lsp refuses both.
        let request = if method == "shutdown" { request } else { request.params(params) };
        let response = self.service.call(request.finish());
        async move {
            let response =
                response.await.ok().flatten().ok_or_else(|| RpcError::method_not_found(&method))?;
            let result = response.into_parts().1.map_err(|error| match error.code.code() {
                RpcError::METHOD_NOT_FOUND => RpcError::method_not_found(&method),
                code => {
                    RpcError::new(code, "INVALID_REQUEST", format!("`{method}`: {}", error.message))
                }
            })?;
            serde_json::value::to_raw_value(&result).map_err(RpcError::internal)
        }
        .boxed()
    }

    pub(crate) async fn notification(&mut self, method: &str, params: Value) {
        self.service.call(Request::build(method.to_owned()).params(params).finish()).await.ok();
    }
}
