//! `ctx.llm`: the model routes, and the one path by which a request leaves.

mod reply;

pub use reply::{Reply, ReplyBuilder};

use std::sync::Arc;

use anyhow::Result;
use dsh_kernel::{Context, Registry, event, suggest};
use dsh_protocol::events::ModelSelected;
use dsh_protocol::model::{Chunk, ModelConfig, Route};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use crate::agent::Agent;
use crate::session::Request;
use crate::{fail, failure_of};

/// Ends with exactly one `finish`, which carries any failure. Dropping it cancels the request.
pub type ChunkStream = BoxStream<'static, Chunk>;

#[derive(Clone, Debug, Default)]
pub struct ModelInfo {
    pub id: String,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub images: bool,
}

pub trait ModelAdapter: Send + Sync + 'static {
    fn route(&self) -> Route;

    /// The first is the route's default. Ids that are not listed pass through.
    fn models(&self) -> Vec<ModelInfo>;

    /// One attempt.
    fn stream(&self, request: Request) -> ChunkStream;
}

/// Wraps a request's stream. A listener can replace the stream, but not the request.
pub struct LlmStream {
    pub request: Request,
}
event!(LlmStream, "llm/stream", Waterfall -> ChunkStream);

#[derive(Default)]
pub struct Llm {
    adapters: Registry<Arc<dyn ModelAdapter>>,
}
crate::plain_registry!(Llm, "llm", "llm");

impl Llm {
    pub fn register(&self, ctx: &Context, adapter: Arc<dyn ModelAdapter>) -> Result<()> {
        Ok(self.adapters.insert(ctx, adapter.route().provider, adapter)?)
    }

    pub fn routes(&self, ctx: &Context) -> Vec<Route> {
        self.adapters.values(ctx).iter().map(|adapter| adapter.route()).collect()
    }

    fn adapter(&self, ctx: &Context, provider: &str) -> Result<Arc<dyn ModelAdapter>> {
        self.adapters.get(ctx, provider).ok_or_else(|| {
            let hint = suggest(provider, self.routes(ctx).into_iter().map(|route| route.provider));
            fail!(
                "UNKNOWN_PROVIDER",
                "no row serves the provider `{provider}`{hint}; choose another with /model"
            )
        })
    }

    /// What is known of a model's limits.
    pub fn info(&self, ctx: &Context, config: &ModelConfig) -> ModelInfo {
        let models = self.adapters.get(ctx, &config.provider).map(|adapter| adapter.models());
        let listed = models.into_iter().flatten().find(|model| model.id == config.model);
        listed.unwrap_or_else(|| ModelInfo { id: config.model.clone(), ..ModelInfo::default() })
    }

    /// The user's latest choice, else the first route that is ready.
    pub fn config_for(&self, agent: &Agent) -> Result<ModelConfig> {
        if let Some(ModelSelected(config)) = agent.session.newest() {
            return Ok(config);
        }
        let adapters = self.adapters.values(&agent.ctx);
        let adapter = adapters.iter().find(|adapter| adapter.route().ready).or(adapters.first());
        let adapter = adapter
            .ok_or_else(|| fail!("NO_MODEL", "no row provides a model; see `dsh --dump-config`"))?;
        let model = adapter.models().into_iter().next().unwrap_or_default().id;
        Ok(ModelConfig { provider: adapter.route().provider, model, ..ModelConfig::default() })
    }

    /// Logs the choice of `provider/model`, or of a model of the session's provider.
    pub fn select(&self, agent: &Agent, choice: &str) -> Result<ModelConfig> {
        let routed = choice
            .split_once('/')
            .filter(|(provider, _)| self.adapter(&agent.ctx, provider).is_ok());
        let (provider, model) = match routed {
            Some((provider, model)) => (provider.to_owned(), model),
            None => (self.config_for(agent)?.provider, choice),
        };
        let config = ModelConfig { provider, model: model.to_owned(), ..ModelConfig::default() };
        agent.session.append(&ModelSelected(config.clone()));
        Ok(config)
    }

    pub async fn stream(&self, agent: &Agent, request: Request) -> ChunkStream {
        let (adapter, logged) =
            (self.adapter(&agent.ctx, &request.header().config.provider), request.clone());
        let dispatch = |LlmStream { request }| async move {
            logged.check(&request)?;
            Ok(adapter?.stream(request))
        };
        let stream = agent.ctx.waterfall(LlmStream { request }, dispatch).await;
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
