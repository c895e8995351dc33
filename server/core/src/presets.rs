//! `ctx.presets`: another set of tools, prompt and services for one session.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Context, Service};
use dsh_protocol::events::EventData;
use serde::{Deserialize, Serialize};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::agent::Agent;
use crate::session::Session;

/// The profile as it stands. It has no rows, and a session that has no other logs nothing.
pub const DEFAULT: &str = "default";

#[derive(Serialize, Deserialize)]
pub struct PresetSelected {
    pub name: String,
}

impl EventData for PresetSelected {
    const TYPE: &'static str = "agent-preset/selected";
}

pub fn preset_of(session: &Session) -> String {
    session.newest().map_or_else(|| DEFAULT.to_owned(), |PresetSelected { name }| name)
}

/// The running rows of a preset. They unmount when the last agent lets go of this.
pub struct Mounted {
    ctx: Context,
    _in_use: DropGuard,
}

impl Mounted {
    pub fn new(ctx: Context) -> Result<Arc<Self>> {
        let (unused, ending) = (CancellationToken::new(), ctx.clone());
        let _in_use = unused.clone().drop_guard();
        ctx.spawn(async move {
            unused.cancelled().await;
            ending.dispose().await;
            Ok(())
        })?;
        Ok(Arc::new(Self { ctx, _in_use }))
    }

    pub fn ctx(&self) -> &Context {
        &self.ctx
    }
}

#[async_trait]
pub trait Presets: Send + Sync + 'static {
    /// Joins the agent to a preset and logs that. Without a name, a session keeps the one that it
    /// has, and a new one gets the configured one. On an error nothing has changed.
    async fn select(&self, agent: &Agent, name: Option<&str>) -> Result<()>;
}

impl Service for dyn Presets {
    const KEY: &'static str = "presets";
}
