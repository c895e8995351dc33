//! From a profile's name to a running tree of plugins.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use dsh_core::launch::{Flags, Home, Launch, Stopping};
use dsh_core::settings::Settings;
use dsh_kernel::compose::{Layer, Row, Sources, Substitutions, compose};
use dsh_kernel::{Catalog, Context, Tree};
use etcetera::BaseStrategy;

use crate::embedded::BuiltIn;
use crate::reload::{HotReload, Loader};

/// Every built-in plugin.
pub fn catalog() -> Catalog {
    let crates = [
        dsh_core::plugins(),
        dsh_agent::plugins(),
        dsh_models::plugins(),
        dsh_world::plugins(),
        dsh_tools::plugins(),
        dsh_store::plugins(),
        dsh_rpc::plugins(),
        dsh_kernel::plugins![HotReload],
    ];
    let mut catalog = Catalog::default();
    catalog.extend(crates.concat());
    catalog
}

pub(crate) fn home() -> Result<Home> {
    if let Some(home) = std::env::var_os("DSH_HOME").filter(|home| !home.is_empty()) {
        let home = std::path::absolute(home)?;
        return Ok(Home { config: home.clone(), data: home });
    }
    let platform =
        etcetera::choose_base_strategy().context("there is no home folder; set DSH_HOME")?;
    Ok(Home { config: platform.config_dir().join("dsh"), data: platform.data_dir().join("dsh") })
}

#[derive(Clone)]
pub struct Setup {
    pub home: Home,
    pub profile: String,
    pub patches: Vec<PathBuf>,
    pub flags: Flags,
    /// Whether process plugins start.
    pub starts_programs: bool,
}

pub struct App {
    pub ctx: Context,
    pub launch: Arc<Launch>,
    loader: Arc<Loader>,
}

impl Setup {
    /// The rows with every patch and the user's settings applied.
    pub fn rows(&self, catalog: &Catalog) -> Result<Vec<Row>> {
        let mut rows = rows_of(&self.sources().layers(&self.patches)?)?;
        Settings::read(&self.home)?.apply(&mut rows, catalog)?;
        if !self.starts_programs {
            drop_programs(&mut rows);
        }
        Ok(rows)
    }

    /// Every file that [`Self::rows`] reads and the user edits.
    pub(crate) fn user_files(&self) -> Vec<PathBuf> {
        [&self.sources().user_files()[..], &self.patches, &[self.home.config.join("settings.yaml")]]
            .concat()
    }

    pub fn default_rows(&self) -> Result<Vec<Row>> {
        rows_of(&self.sources().default_layers()?)
    }

    pub(crate) fn sources(&self) -> Sources<'_> {
        Sources { embedded: &BuiltIn, home: &self.home.config, profile: &self.profile }
    }

    /// Starts every row. Front doors stay shut until `launch.ready` is set.
    pub async fn boot(self, catalog: Catalog) -> Result<App> {
        let (ctx, catalog) = (Context::root(), Arc::new(catalog));
        let launch = Arc::new(Launch::new(self.flags.clone(), Arc::new(BuiltIn)));
        let substitutions = Substitutions { home: self.home.config.clone() };
        let loader = Arc::new(Loader::new(ctx.clone(), self.clone(), catalog.clone()));
        let rows = self.rows(&catalog)?;
        ctx.provide(Arc::new(self.home))?;
        ctx.provide(launch.clone())?;
        ctx.provide(catalog.clone())?;
        ctx.provide(loader.clone())?;
        loader.booted(Tree::boot(&ctx, &catalog, &rows, &substitutions).await?).await;
        Ok(App { ctx, launch, loader })
    }
}

impl App {
    pub async fn stop(&self) {
        if let Err(error) = self.ctx.parallel(Stopping).await {
            tracing::error!("while stopping: {error:#}");
        }
        let tree = self.loader.tree.lock().await.take();
        if let Some(tree) = tree {
            tree.dispose().await;
        }
        self.ctx.dispose().await;
    }
}

fn rows_of(layers: &[Layer]) -> Result<Vec<Row>> {
    let composition = compose(layers)?;
    composition.warnings.iter().for_each(|warning| eprintln!("dsh: warning: {warning}"));
    Ok(composition.rows)
}

fn drop_programs(rows: &mut Vec<Row>) {
    rows.retain(|row| row.name != "process-plugin");
    rows.iter_mut().filter_map(|row| row.children.as_mut()).for_each(drop_programs);
}
