//! `ctx.review`: the agent's changes that the user has not yet kept or rejected.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Service, event};
use dsh_protocol::review::{ResolveParams, Resolved, ReviewFile};

use crate::agent::Agent;

#[async_trait]
pub trait Review: Send + Sync + 'static {
    async fn list(&self, agent: &Arc<Agent>, uris: Option<&[String]>) -> Result<Vec<ReviewFile>>;

    async fn resolve(&self, agent: &Arc<Agent>, params: ResolveParams) -> Result<Resolved>;

    /// The file as it would be with every pending hunk rejected.
    async fn original(&self, agent: &Arc<Agent>, uri: &str) -> Result<String>;
}

impl Service for dyn Review {
    const KEY: &'static str = "review";
}

/// The pending hunks of these files changed or moved. Dispatched through the agent's context.
pub struct ReviewChanged {
    pub uris: Vec<String>,
}
event!(ReviewChanged, "review/changed", Emit);
