//! `ctx.lsp`: what language servers know of a file. Positions are LSP's: from 0, in UTF-16.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;
use dsh_protocol::editor::{DiagnosticsResult, Position};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tools::Call;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Operation {
    #[serde(alias = "definition")]
    GoToDefinition,
    #[serde(alias = "references")]
    FindReferences,
    #[serde(alias = "implementation")]
    GoToImplementation,
    Hover,
    #[serde(alias = "documentSymbol")]
    Symbols,
    Diagnostics,
}

pub enum Found {
    /// By path, then position.
    Locations(Vec<(PathBuf, Position)>),
    Hover(String),
    /// Parents before their children.
    Symbols(Vec<Symbol>),
    Diagnostics(DiagnosticsResult),
}

pub struct Symbol {
    pub name: String,
    pub kind: String,
    pub position: Position,
    /// 0 at the top of the file.
    pub depth: usize,
}

pub struct LspAnswer {
    pub found: Found,
    /// Sentences for the model, such as that the server is still indexing.
    pub notes: Vec<String>,
}

#[async_trait]
pub trait Lsp: Send + Sync + 'static {
    /// Asks the editor's servers, or else a configured one. `path` is canonical, and the caller
    /// has checked that the model may read it. Dropping the future cancels the request.
    async fn query(
        &self,
        call: &Arc<Call>,
        operation: Operation,
        path: &Path,
        position: Position,
    ) -> Result<LspAnswer>;

    /// The programs of the servers that the user's configuration names.
    fn programs(&self) -> Vec<String>;
}

impl Service for dyn Lsp {
    const KEY: &'static str = "lsp";
}
