//! What a model provider implements.

use anyhow::Result;
use dsh_protocol::model::{Route, Usage};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::ChunkStream;
use crate::session::Request;

pub trait ModelAdapter: Send + Sync + 'static {
    /// The part of `provider/model` that names this adapter.
    fn provider(&self) -> &str;

    fn route(&self) -> Route;

    /// The first is the route's default. Ids that are not listed pass through.
    fn models(&self) -> Vec<ModelInfo>;

    /// One attempt.
    fn stream(&self, request: Request) -> ChunkStream;

    fn info(&self, model: &str) -> ModelInfo {
        let listed = self.models().into_iter().find(|listed| listed.id == model);
        listed.unwrap_or_else(|| ModelInfo { id: model.to_owned(), ..ModelInfo::default() })
    }

    /// Of the routes that are ready, the lowest is the default.
    fn priority(&self) -> i32 {
        0
    }

    /// Where requests go, for people.
    fn endpoint(&self) -> Option<String> {
        None
    }

    fn can_discover(&self) -> bool {
        false
    }

    /// Learns what it can of a model that is about to be used, so that [`Self::info`] has it.
    fn look_up<'a>(&'a self, _model: &'a str) -> BoxFuture<'a, ()> {
        async {}.boxed()
    }

    /// Asks the provider what it serves, so that [`Self::models`] lists it.
    fn discover(&self) -> BoxFuture<'_, Result<()>> {
        async { Ok(()) }.boxed()
    }
}

#[derive(Clone, Debug, Default)]
pub struct ModelInfo {
    pub id: String,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub images: bool,
    /// The reasoning efforts that it takes, least first.
    pub efforts: Vec<String>,
    /// The effort of a session that has chosen none.
    pub effort: Option<String>,
    pub price: Option<Price>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Price {
    /// Input that is neither read from the cache nor written to it.
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    /// `None` if tokens of a kind with no price were used.
    pub fn of(&self, usage: &Usage) -> Option<f64> {
        let parts = [
            (usage.input_tokens, Some(self.input)),
            (usage.output_tokens, Some(self.output)),
            (usage.cache_read_tokens, self.cache_read),
            (usage.cache_write_tokens, self.cache_write),
        ];
        let used = parts.into_iter().filter(|(tokens, _)| *tokens > 0);
        used.map(|(tokens, price)| Some(tokens as f64 * price? / 1e6))
            .try_fold(0.0, |total, cost| Some(total + cost?))
    }
}
