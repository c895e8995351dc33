//! Each `dsh/*` request, defined once for every transport.

pub(crate) mod agent;
mod services;
pub(crate) mod session;

use std::sync::Arc;

use anyhow::Result;
use dsh_core::failure_of;
use dsh_protocol::methods::Method;
use dsh_wire::{Outcome, RpcError};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jsonrpsee::core::server::MethodsError;
use jsonrpsee::types::{ErrorObjectOwned, Params};
use jsonrpsee::{Methods, RpcModule};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::client::Client;

pub(crate) struct Table(RpcModule<Arc<Client>>);

impl Table {
    pub(crate) fn new(client: Arc<Client>) -> Result<Self> {
        let mut table = Self(RpcModule::new(client));
        session::register(&mut table)?;
        agent::register(&mut table)?;
        services::register(&mut table)?;
        crate::plugins::register_methods(&mut table)?;
        Ok(table)
    }

    pub(crate) fn call(&self, method: &str, params: Value) -> BoxFuture<'static, Outcome> {
        let (mut methods, method) = (Methods::clone(&self.0), method.to_owned());
        let answer = Answer::default();
        methods.extensions_mut().insert(answer.clone());
        async move {
            let params = match params {
                Value::Object(fields) => fields,
                Value::Null => Map::new(),
                _ => return Err(invalid_params(&method, "they must be an object")),
            };
            methods.call::<_, ()>(&method, params).await.map_err(|error| match error {
                MethodsError::JsonRpc(error)
                    if i64::from(error.code()) == RpcError::METHOD_NOT_FOUND =>
                {
                    RpcError::method_not_found(&method)
                }
                MethodsError::JsonRpc(error) => RpcError {
                    code: error.code().into(),
                    message: error.message().to_owned(),
                    data: error
                        .data()
                        .and_then(|data| serde_json::from_str(data.get()).ok())
                        .unwrap_or_default(),
                },
                other => RpcError::internal(other),
            })?;
            answer.0.lock().take().ok_or_else(|| RpcError::internal("the method left no result"))
        }
        .boxed()
    }

    pub(crate) fn on<M: Method, F>(
        &mut self,
        handler: fn(Arc<Client>, M::Params) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<M::Result>> + Send + 'static,
    {
        self.on_any(
            M::NAME,
            Arc::new(move |client, params| {
                let mut json = serde_json::Deserializer::from_str(params.as_str().unwrap_or("{}"));
                let params = serde_path_to_error::deserialize(&mut json)
                    .map_err(|error| invalid_params(M::NAME, error));
                async move {
                    let result = handler(client, params?).await.map_err(|error| {
                        let failure = failure_of(&error);
                        RpcError::new(RpcError::REQUEST_FAILED, &failure.code, failure.message)
                    })?;
                    serde_json::value::to_raw_value(&result).map_err(RpcError::internal)
                }
                .boxed()
            }),
        )
    }

    /// Not generic, so that jsonrpsee's machinery is compiled once.
    fn on_any(&mut self, name: &'static str, handler: AnyHandler) -> Result<()> {
        self.0.register_async_method(name, move |params, client, extensions| {
            let to_jsonrpsee = |error: RpcError| {
                ErrorObjectOwned::owned(error.code as i32, error.message, Some(error.data))
            };
            handler(Arc::clone(&client), params).map(move |outcome| {
                let result = outcome.map_err(to_jsonrpsee)?;
                extensions.get::<Answer>().inspect(move |answer| *answer.0.lock() = Some(result));
                Ok::<_, ErrorObjectOwned>(())
            })
        })?;
        Ok(())
    }
}

/// Takes a result past jsonrpsee, which would copy and parse it twice more.
#[derive(Clone, Default)]
struct Answer(Arc<Mutex<Option<Box<RawValue>>>>);

type AnyHandler =
    Arc<dyn Fn(Arc<Client>, Params<'static>) -> BoxFuture<'static, Outcome> + Send + Sync>;

fn invalid_params(method: &str, cause: impl std::fmt::Display) -> RpcError {
    RpcError::new(
        RpcError::INVALID_PARAMS,
        "INVALID_PARAMS",
        format!("the parameters of `{method}` are not valid: {cause}"),
    )
}
