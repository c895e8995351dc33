//! `ctx.mcp`: MCP servers, whose tools, prompts and resources join an agent's own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;

/// One entry of the usual `mcpServers` object. Fields of other clients are ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct McpServer {
    /// A program that speaks MCP on stdio. It runs outside the sandbox.
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    /// A streamable HTTP endpoint.
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub disabled: bool,
    /// For each call. Default: 60,000.
    pub timeout_ms: Option<u64>,
}

#[async_trait]
pub trait Mcp: Send + Sync + 'static {
    /// Gives one agent these servers, by name, beside the configured ones.
    async fn add(&self, agent: &Arc<Agent>, servers: BTreeMap<String, McpServer>) -> Result<()>;
}

impl Service for dyn Mcp {
    const KEY: &'static str = "mcp";
}
