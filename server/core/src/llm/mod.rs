//! `ctx.llm`: the model routes, and the one path by which a request leaves.

mod adapter;
pub mod image;
mod reply;

pub use adapter::{ModelAdapter, ModelInfo, Price};
pub use reply::{Reply, ReplyBuilder};

use std::sync::Arc;

use anyhow::Result;
use dsh_kernel::{Context, Plugin, Registry, Service, event, suggest};
use dsh_protocol::events::{AssistantMessage, ModelSelected};
use dsh_protocol::message::Source;
use dsh_protocol::model::{Chunk, ModelConfig, Route};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::session::{Request, Session};
use crate::{Failure, fail, failure_of};

/// Ends with exactly one `finish`, which carries any failure. Dropping it cancels the request.
pub type ChunkStream = BoxStream<'static, Chunk>;

/// Wraps a request's stream. A listener can replace the stream, but not the request.
pub struct LlmStream {
    pub session: Arc<Session>,
    pub request: Request,
}
event!(LlmStream, "llm/stream", Waterfall -> ChunkStream);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LlmConfig {
    /// The model of new sessions, as `provider/model`. By default, the first route that is ready.
    model: Option<String>,
}

/// A row of its own, so that a new default model unregisters no client's provider.
#[derive(Default)]
pub struct Adapters(Registry<Arc<dyn ModelAdapter>>);
crate::plain_registry!(Adapters, "llmAdapters", "llm-adapters");

pub struct Llm {
    config: LlmConfig,
    adapters: Arc<Adapters>,
}

impl Service for Llm {
    const KEY: &'static str = "llm";
}

impl Plugin for Llm {
    const NAME: &'static str = "llm";
    const NEEDS: &'static [&'static str] = &[Adapters::KEY];
    const PROVIDES: &'static [&'static str] = &[Self::KEY];
    type Config = LlmConfig;

    async fn apply(ctx: &Context, config: LlmConfig) -> Result<()> {
        Ok(ctx.provide(Arc::new(Self { config, adapters: ctx.get()? }))?)
    }
}

impl Llm {
    pub fn register(&self, ctx: &Context, adapter: Arc<dyn ModelAdapter>) -> Result<()> {
        Ok(self.adapters.0.insert(ctx, adapter.provider(), adapter.clone())?)
    }

    /// By priority.
    pub fn adapters(&self, ctx: &Context) -> Vec<Arc<dyn ModelAdapter>> {
        let mut adapters = self.adapters.0.values(ctx);
        adapters.sort_by_key(|adapter| adapter.priority());
        adapters
    }

    pub fn routes(&self, ctx: &Context) -> Vec<Route> {
        self.adapters(ctx).iter().map(|adapter| adapter.route()).collect()
    }

    pub fn adapter(&self, ctx: &Context, provider: &str) -> Result<Arc<dyn ModelAdapter>> {
        self.adapters.0.get(ctx, provider).ok_or_else(|| {
            let hint = suggest(provider, self.adapters(ctx).iter().map(|each| each.provider()));
            fail!(
                "UNKNOWN_PROVIDER",
                "no row serves the provider `{provider}`{hint}; choose another with /model"
            )
        })
    }

    /// What is known of a model's limits.
    pub fn info(&self, ctx: &Context, config: &ModelConfig) -> ModelInfo {
        match self.adapters.0.get(ctx, &config.provider) {
            Some(adapter) => adapter.info(&config.model),
            None => ModelInfo { id: config.model.clone(), ..ModelInfo::default() },
        }
    }

    /// Like [`Self::info`], once the provider has had its say.
    pub async fn look_up(&self, ctx: &Context, config: &ModelConfig) -> ModelInfo {
        if let Some(adapter) = self.adapters.0.get(ctx, &config.provider) {
            adapter.look_up(&config.model).await;
        }
        self.info(ctx, config)
    }

    /// The configured model, else that of the first route that is ready.
    pub fn default_config(&self, ctx: &Context) -> Result<ModelConfig> {
        if let Some(choice) = &self.config.model {
            return self.resolve(ctx, choice, || self.first_ready(ctx));
        }
        self.first_ready(ctx)
    }

    fn first_ready(&self, ctx: &Context) -> Result<ModelConfig> {
        let adapters = self.adapters(ctx);
        let ready = adapters.iter().find(|adapter| adapter.route().ready);
        let adapter = ready.or_else(|| adapters.iter().find(|each| !each.models().is_empty()));
        default_of(
            adapter.ok_or_else(|| {
                fail!("NO_MODEL", "no row provides a model; see `dsh --dump-config`")
            })?,
        )
    }

    /// The user's latest choice, else the default. Unless one is configured, a session stays with
    /// the model that it has used: no key that comes or goes may send its history elsewhere.
    pub fn config_for(&self, agent: &Agent) -> Result<ModelConfig> {
        if let Some(ModelSelected(config)) = agent.session.newest() {
            return Ok(config);
        }
        let answered = || match agent.session.newest::<AssistantMessage>()?.message.source {
            Source::Model { provider, model, .. } => Some(model_config(&provider, &model)),
            _ => None,
        };
        let asked = || {
            let ModelConfig { provider, model, .. } =
                agent.session.request_header(|header| header.config.clone())?;
            let adapter = self.adapters.0.get(&agent.ctx, &provider)?;
            adapter.route().ready.then(|| model_config(&provider, &model))
        };
        match self.config.model.is_none().then(|| answered().or_else(asked)).flatten() {
            Some(used) => Ok(used),
            None => self.default_config(&agent.ctx),
        }
    }

    /// Logs the choice of `provider/model`, of a provider's default model, or of a model alone.
    pub fn select(&self, agent: &Agent, choice: &str) -> Result<ModelConfig> {
        let config = self.resolve(&agent.ctx, choice, || self.config_for(agent))?;
        agent.session.append(&ModelSelected(config.clone()));
        Ok(config)
    }

    fn resolve(
        &self,
        ctx: &Context,
        choice: &str,
        current: impl FnOnce() -> Result<ModelConfig>,
    ) -> Result<ModelConfig> {
        let (provider, model) = choice.split_once('/').unwrap_or((choice, ""));
        let unknown = match self.adapter(ctx, provider) {
            Ok(adapter) if model.is_empty() => return default_of(&adapter),
            Ok(_) => return Ok(model_config(provider, model)),
            Err(unknown) => unknown,
        };
        let mut adapters = self.adapters(ctx).into_iter();
        match adapters.find(|adapter| adapter.models().iter().any(|model| model.id == choice)) {
            Some(adapter) => Ok(model_config(adapter.provider(), choice)),
            // Guessing the provider of `olama/qwen` could send private code to a hosted model.
            None if choice.contains('/') || choice.is_empty() => Err(unknown),
            None => Ok(model_config(&current()?.provider, choice)),
        }
    }

    pub async fn stream(&self, agent: &Agent, request: Request) -> ChunkStream {
        let (adapter, logged) =
            (self.adapter(&agent.ctx, &request.header().config.provider), request.clone());
        let dispatch = |LlmStream { request, .. }| async move {
            logged.check(&request)?;
            Ok(adapter?.stream(request))
        };
        let stream = agent
            .ctx
            .waterfall(LlmStream { session: agent.session.clone(), request }, dispatch)
            .await;
        stream
            .unwrap_or_else(|error| futures_util::stream::iter([failure_of(&error).into()]).boxed())
    }

    /// The whole reply to a side request.
    pub async fn complete(&self, agent: &Agent, request: Request) -> Result<Reply> {
        let mut reply = ReplyBuilder::new(&request.header().config);
        let mut chunks = self.stream(agent, request).await;
        while let Some(chunk) = chunks.next().await {
            reply.push(chunk);
        }
        Ok(reply.finish()?)
    }
}

fn model_config(provider: &str, model: &str) -> ModelConfig {
    ModelConfig { provider: provider.to_owned(), model: model.to_owned(), ..ModelConfig::default() }
}

fn default_of(adapter: &Arc<dyn ModelAdapter>) -> Result<ModelConfig> {
    let provider = adapter.provider();
    let model = adapter.models().into_iter().next().ok_or_else(|| {
        fail!("NO_MODEL", "`{provider}` has no default model; name one as `{provider}/MODEL`")
    })?;
    Ok(model_config(provider, &model.id))
}

/// The context window that a provider's refusal names.
pub fn stated_window(failure: &Failure) -> Option<u64> {
    // As worded by OpenAI, DeepSeek and vLLM, by llama.cpp, and by Anthropic.
    ["maximum context length is ", "context size (", " tokens > "].iter().find_map(|lead_in| {
        let (_, rest) = failure.message.split_once(lead_in)?;
        let digits = rest.split(|character: char| !character.is_ascii_digit()).next()?;
        digits.parse::<u32>().ok().map(u64::from).filter(|window| *window >= 512)
    })
}
