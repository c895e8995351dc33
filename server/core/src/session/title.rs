//! `ctx.sessionTitle`: names sessions, with the help of at most one provider.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Context, Registry, Service};

use crate::agent::Agent;

pub const MAX_TITLE_BYTES: usize = 80;

#[async_trait]
pub trait TitleProvider: Send + Sync + 'static {
    /// A title for a session that began with `prompt`. It runs in the background.
    async fn suggest(&self, agent: &Agent, prompt: &str) -> Result<String>;
}

#[derive(Default)]
pub struct SessionTitles {
    provider: Registry<Arc<dyn TitleProvider>>,
}

impl Service for SessionTitles {
    const KEY: &'static str = "sessionTitle";
}

const PROVIDER: &str = "the title provider";

impl SessionTitles {
    /// Fails if there already is a provider.
    pub fn register(&self, ctx: &Context, provider: Arc<dyn TitleProvider>) -> Result<()> {
        Ok(self.provider.insert(ctx, PROVIDER, provider)?)
    }

    pub fn provider(&self, ctx: &Context) -> Option<Arc<dyn TitleProvider>> {
        self.provider.get(ctx, PROVIDER)
    }
}
