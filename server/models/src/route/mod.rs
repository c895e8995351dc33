//! `llm-route`: one provider's endpoint. The row's id is the provider's name.

mod catalog;
mod config;
mod listing;

pub(crate) use config::RouteConfig;

use std::collections::{BTreeMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Result, ensure};
use dsh_core::credentials::Credentials;
use dsh_core::llm::{ChunkStream, Llm, ModelAdapter, ModelInfo, stated_window};
use dsh_core::session::Request;
use dsh_core::text::shorten;
use dsh_core::{Failure, fail, failure_of};
use dsh_kernel::{Context, Plugin, Service};
use dsh_protocol::model::{Chunk, Finish, Route};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;

use self::catalog::Catalog;
use self::config::model_info;
use crate::api::{Outgoing, asks_for_alternation};
use crate::transport::{Endpoint, chunks};

const MAX_FAILURE_BYTES: usize = 1000;
const UNREACHABLE: &str = "TRANSPORT";

#[derive(Clone)]
pub(crate) struct HttpRoute(Arc<RouteState>);

pub(crate) struct RouteState {
    ctx: Context,
    config: RouteConfig,
    endpoint: Endpoint,
    headers: HeaderMap,
    catalog: Mutex<Catalog>,
}

impl Deref for HttpRoute {
    type Target = RouteState;

    fn deref(&self) -> &RouteState {
        &self.0
    }
}

impl Plugin for HttpRoute {
    const NAME: &'static str = "llm-route";
    const NEEDS: &'static [&'static str] = &[Llm::KEY];
    type Config = RouteConfig;

    async fn apply(ctx: &Context, config: RouteConfig) -> Result<()> {
        ensure!(!config.base_url.is_empty(), "its config needs a `baseUrl`");
        let header = |(name, value): (&String, &String)| {
            let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            pair.ok_or_else(|| anyhow::anyhow!("`headers.{name}` is not a valid HTTP header"))
        };
        let route = Self(Arc::new(RouteState {
            ctx: ctx.clone(),
            endpoint: Endpoint::new(ctx.owner(), &config),
            headers: config.headers.iter().map(header).collect::<Result<_>>()?,
            catalog: Mutex::default(),
            config,
        }));
        ctx.get::<Llm>()?.register(ctx, Arc::new(route))
    }
}

impl ModelAdapter for HttpRoute {
    fn provider(&self) -> &str {
        self.ctx.owner()
    }

    fn route(&self) -> Route {
        // A key that cannot be read counts, so that the request says what is wrong with it.
        let has_key = |name| !matches!(self.key(name), Ok(None));
        Route {
            provider: self.provider().to_owned(),
            label: self.label().to_owned(),
            credential: self.config.credential.clone(),
            ready: self.config.credential.as_deref().is_none_or(has_key)
                && (self.config.model.is_some() || !self.config.models.is_empty()),
        }
    }

    fn models(&self) -> Vec<ModelInfo> {
        let discovered = self.catalog.lock().ids();
        let ids = self.config.model.iter().chain(self.config.models.keys()).chain(&discovered);
        let mut seen = HashSet::new();
        ids.filter(|id| seen.insert(*id)).map(|id| self.info(id)).collect()
    }

    fn info(&self, model: &str) -> ModelInfo {
        let configured = self.config.models.get(model).and_then(Option::as_ref);
        let catalog = self.catalog.lock();
        let info =
            model_info(model, &[configured, catalog.spec(model), Some(&self.config.defaults)]);
        let stated = catalog.stated_windows.get(model).copied();
        ModelInfo { context_window: stated.or(info.context_window), ..info }
    }

    fn priority(&self) -> i32 {
        self.config.priority
    }

    fn endpoint(&self) -> Option<String> {
        Some(self.endpoint.origin())
    }

    fn can_discover(&self) -> bool {
        !self.config.model_lists.is_empty()
    }

    fn look_up<'a>(&'a self, model: &'a str) -> BoxFuture<'a, ()> {
        let asked = async move {
            if !self.can_discover() || self.catalog.lock().asked_before.contains(model) {
                return;
            }
            let Ok(headers) = self.request_headers() else { return };
            // The lists are optional, and the request will say what is wrong with the server.
            let loaded = match &self.config.model_loader {
                Some(path) => {
                    self.endpoint.post_json(path, headers, &json!({"model": model})).await
                }
                None => Ok(()),
            };
            if !loaded.is_err_and(|error| failure_of(&error).code == UNREACHABLE) {
                self.read_lists().await.ok();
            }
            self.catalog.lock().asked_before.insert(model.to_owned());
        };
        asked.boxed()
    }

    fn discover(&self) -> BoxFuture<'_, Result<()>> {
        // The server may have been restarted with other models or limits.
        *self.catalog.lock() = Catalog::default();
        async { Ok(self.read_lists().await.map_err(|error| self.shown(failure_of(&error)))?) }
            .boxed()
    }

    fn stream(&self, request: Request) -> ChunkStream {
        let (sender, route) = (self.clone(), self.clone());
        let opened = async move {
            let failed = |error| stream::iter([failure_of(&error).into()]).boxed();
            sender.send(request).await.unwrap_or_else(failed)
        };
        let show = move |chunk| match chunk {
            Chunk::Finish { reason: Finish::Error { failure } } => route.shown(failure).into(),
            chunk => chunk,
        };
        opened.flatten_stream().map(show).boxed()
    }
}

impl HttpRoute {
    fn label(&self) -> &str {
        self.config.label.as_deref().unwrap_or(self.provider())
    }

    fn key(&self, name: &str) -> Result<Option<String>> {
        self.ctx.require::<dyn Credentials>()?.get(name)
    }

    fn request_headers(&self) -> Result<HeaderMap> {
        let key = self.config.credential.as_deref().map(|name| {
            self.key(name)?.ok_or_else(|| {
                fail!(
                    "MISSING_CREDENTIAL",
                    "no key is set. Add one with `dsh login {name}`, or set that variable. To use \
                     another provider or a local model, choose it with `/model` or `--model`, such \
                     as `ollama/NAME`"
                )
            })
        });
        let mut headers = HeaderMap::new();
        for (name, value) in self.config.api.get().headers(key.transpose()?) {
            let mut value = HeaderValue::try_from(value).ok().filter(|it| it.to_str().is_ok());
            value.iter_mut().for_each(|value| value.set_sensitive(true));
            let invalid = || fail!("INVALID_CREDENTIAL", "the key is not one line of ASCII");
            headers.insert(name, value.ok_or_else(invalid)?);
        }
        headers.extend(self.headers.clone());
        Ok(headers)
    }

    async fn send(&self, request: Request) -> Result<ChunkStream> {
        let (api, id) = (self.config.api.get(), &request.header().config.model);
        self.look_up(id).await;
        loop {
            let (headers, model) = (self.request_headers()?, self.info(id));
            let alternates = self.catalog.lock().alternating.contains(id);
            let outgoing = Outgoing::new(&request, &model, &self.config, alternates)?;
            let (body, decoder) = api.prepare(&outgoing);
            let error = match self.endpoint.post(api.path(), headers, body).await {
                Ok(response) => {
                    self.look_up_again(&model);
                    return Ok(chunks(response, decoder));
                }
                Err(error) => error,
            };
            let failure = failure_of(&error);
            if failure.code == UNREACHABLE {
                // It may come back with other limits.
                self.catalog.lock().asked_before.remove(id);
            }
            if !alternates && asks_for_alternation(&failure) {
                self.catalog.lock().alternating.insert(id.clone());
                continue;
            }
            let is_news = |window: &u64| model.context_window.is_none_or(|known| *window < known);
            let Some(window) = stated_window(&failure).filter(is_news) else {
                return Err(error);
            };
            self.catalog.lock().stated_windows.insert(id.clone(), window);
            // Compaction cannot help where only the room asked for the reply was too much.
            if !outgoing.asks_too_much_for(window) {
                return Err(error);
            }
        }
    }

    /// Some servers know a model's window only once a request has loaded it.
    fn look_up_again(&self, model: &ModelInfo) {
        if self.can_discover()
            && model.context_window.is_none()
            && self.catalog.lock().asked_after.insert(model.id.clone())
        {
            let route = self.clone();
            self.ctx.spawn(async move { route.read_lists().await.or(Ok(())) }).ok();
        }
    }

    /// The first list names the models; the others only add to it, and may be missing.
    async fn read_lists(&self) -> Result<()> {
        let mut models = BTreeMap::new();
        for (index, path) in self.config.model_lists.iter().enumerate() {
            match self.endpoint.get_json(path, self.request_headers()?).await {
                Ok(listing) => models.extend(listing::models(&listing)),
                Err(error) if index == 0 => return Err(error),
                Err(_) => {}
            }
        }
        self.catalog.lock().relist(models);
        Ok(())
    }

    /// The failure as people and the log get it: no key, a bounded length, and what to do next.
    fn shown(&self, failure: Failure) -> Failure {
        let credentials = self.ctx.lookup::<dyn Credentials>();
        let redact = |text: String| credentials.as_ref().map(|it| it.redact(&text)).unwrap_or(text);
        let provider = self.provider();
        let advice = match (failure.code.as_str(), &self.config.credential) {
            ("AUTH" | "INVALID_CREDENTIAL", Some(name)) => {
                format!(". Check the variable {name}, or store a new key with `dsh login {name}`")
            }
            ("AUTH", None) => format!(". Name a key as `{provider}.credential` in the settings"),
            ("QUOTA", _) => ". Add credit to the account, or switch with `/model`".to_owned(),
            ("INVALID_REQUEST", _) => {
                ". If it refuses something in the conversation, `/rewind` or `/compact` takes that out".to_owned()
            }
            ("HTTP_404", _) => format!(". Check the model's name, and `{provider}.baseUrl`"),
            _ => String::new(),
        };
        let cause = redact(failure.message);
        let cause = shorten(cause.trim_end_matches(['.', '\n', ' ']), MAX_FAILURE_BYTES);
        let message = format!("{}: {cause}{advice}", self.label());
        Failure { message, request_id: failure.request_id.map(redact), ..failure }
    }
}
