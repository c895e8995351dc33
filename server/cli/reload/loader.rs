//! Owns the running tree, and brings it in line with the files.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use dsh_core::agent::Agents;
use dsh_core::launch::{ConfigChecked, ConfigProblem};
use dsh_kernel::compose::{Place, Row};
use dsh_kernel::config_file::read_text;
use dsh_kernel::{Catalog, Context, Fiber, RowError, Service, Tree, yaml};
use parking_lot::Mutex;

use crate::Setup;

/// Connections, buffers, live agents and what clients registered exist only in these plugins.
const NEED_A_RESTART: &[&str] = &[
    "acp-server",
    "agents",
    "commands",
    "conversation",
    "documents",
    "hot-reload",
    "llm-adapters",
    "one-shot",
    "session-store",
    "sessions",
    "stdio-server",
    "system-prompt",
    "tools",
    "web-command",
    "web-server",
];

pub(crate) struct Loader {
    ctx: Context,
    setup: Setup,
    catalog: Arc<Catalog>,
    /// Held during a reload, so that they run one at a time.
    pub(crate) tree: tokio::sync::Mutex<Option<Tree>>,
    status: Mutex<Status>,
}

#[derive(Default)]
struct Status {
    fibers: Vec<Arc<Fiber>>,
    /// Each file's text when it was last read.
    contents: Vec<Option<String>>,
    problem: Option<String>,
}

impl Service for Loader {
    const KEY: &'static str = "loader";
}

impl Loader {
    pub(crate) fn new(ctx: Context, setup: Setup, catalog: Arc<Catalog>) -> Self {
        let loader =
            Self { ctx, setup, catalog, tree: Default::default(), status: Default::default() };
        loader.edited_file();
        loader
    }

    pub(crate) async fn booted(&self, tree: Tree) {
        self.status.lock().fibers = tree.fibers();
        *self.tree.lock().await = Some(tree);
    }

    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.setup.user_files()
    }

    pub(super) fn fibers(&self) -> Vec<Arc<Fiber>> {
        self.status.lock().fibers.clone()
    }

    pub(super) fn problem(&self) -> Option<String> {
        self.status.lock().problem.clone()
    }

    pub(super) async fn reload_if_edited(&self) {
        if let Some(file) = self.edited_file()
            && let Err(error) = self.reload_blaming(Some(file)).await
        {
            tracing::warn!("the edit is not in force: {error:#}");
        }
    }

    /// Returns the ids of the rows that changed.
    pub(super) async fn reload(&self) -> Result<Vec<String>> {
        self.reload_blaming(self.edited_file()).await
    }

    /// The first file that differs from when this was last asked.
    fn edited_file(&self) -> Option<PathBuf> {
        let files = self.files();
        let read = |file: &PathBuf| read_text(file).unwrap_or_else(|error| Some(error.to_string()));
        let contents: Vec<_> = files.iter().map(read).collect();
        let before = std::mem::replace(&mut self.status.lock().contents, contents.clone());
        files
            .into_iter()
            .zip(contents.iter().zip(&before))
            .find(|(_, (now, then))| now != then)
            .map(|(file, _)| file)
    }

    async fn reload_blaming(&self, edited: Option<PathBuf>) -> Result<Vec<String>> {
        let mut tree = self.tree.lock().await;
        let Some(tree) = tree.as_mut() else { bail!("dsh is starting or stopping") };
        let mut rows = Vec::new();
        let outcome = self.apply(tree, &mut rows).await;
        let problem = outcome.as_ref().err().map(|error| self.locate(error, &rows, edited));
        {
            let mut status = self.status.lock();
            (status.fibers, status.problem) =
                (tree.fibers(), problem.as_ref().map(|problem| problem.message.clone()));
        }
        self.ctx.emit(&ConfigChecked { problem });
        outcome
    }

    async fn apply(&self, tree: &mut Tree, rows: &mut Vec<Row>) -> Result<Vec<String>> {
        *rows = self.setup.rows(&self.catalog)?;
        let changes = tree.changes(rows)?;
        if let Some((id, _)) = changes.iter().find(|(_, plugin)| NEED_A_RESTART.contains(plugin)) {
            let message = format!("the row `{id}` cannot change while dsh runs; restart dsh");
            return Err(RowError { id: id.clone(), message }.into());
        }
        if !changes.is_empty() {
            let _between_turns = self.ctx.require::<Agents>()?.pause().await;
            tree.update(rows).await?;
        }
        let ids: std::collections::BTreeSet<_> = changes.into_iter().map(|(id, _)| id).collect();
        Ok(ids.into_iter().collect())
    }

    /// The file and line to blame: where the parser stopped, else where the edit names the row.
    fn locate(
        &self,
        error: &anyhow::Error,
        rows: &[Row],
        edited: Option<PathBuf>,
    ) -> ConfigProblem {
        let message = format!("{error:#}");
        if let Some(place) = error.downcast_ref::<Place>() {
            return ConfigProblem {
                file: Some(place.layer.clone().into()),
                line: place.line,
                message,
            };
        }
        let row = error.downcast_ref::<RowError>().and_then(|error| Row::find(rows, &error.id));
        let last_touched =
            row.and_then(|row| row.layers.last()).map(PathBuf::from).filter(|file| file.is_file());
        let file = last_touched.or(edited);
        let text = file.as_ref().and_then(|file| read_text(file).ok()?).unwrap_or_default();
        let mention = |word: &String| {
            text.lines().position(|line| line.contains(word)).map(|index| index + 1)
        };
        let line = yaml::line_of_error(error)
            .or(row.and_then(|row| mention(&row.id).or(mention(&row.name))));
        ConfigProblem { file, line: line.unwrap_or(1), message }
    }
}
