//! `ctx.sandbox` on Linux and macOS: one keeper for each scope and confinement, kept for as long
//! as the files that it hides and protects stay the same.

mod bubblewrap;
mod git;
#[cfg(target_os = "linux")]
mod guard;
#[cfg(target_os = "linux")]
mod landlock;
mod layout;
mod restriction;
mod scan;
mod scope;
mod seatbelt;
mod stand_ins;
mod temp;
#[cfg_attr(not(target_os = "linux"), path = "unwatched.rs")]
mod watch;

pub(super) use restriction::Restriction;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::fail;
use dsh_core::process::{Confinement, Process, Sandbox, SandboxReport, SecretFile, Spawn};
use dsh_kernel::{Context, Plugin, Service};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::keeper::Keeper;
use layout::Layout;
use scan::Scanners;
use scope::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Backend {
    Bubblewrap,
    Landlock,
    Seatbelt,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// The backends to try, in order. If none works, each command needs approval.
    backends: Vec<Backend>,
}

impl Default for Config {
    fn default() -> Self {
        let backends = match cfg!(target_os = "macos") {
            true => vec![Backend::Seatbelt],
            false => vec![Backend::Bubblewrap, Backend::Landlock],
        };
        Self { backends }
    }
}

pub(super) struct LocalSandbox {
    candidates: Vec<Backend>,
    chosen: OnceCell<(Option<Backend>, SandboxReport)>,
    scanners: Arc<Scanners>,
    scopes: Mutex<HashMap<String, Arc<Scope>>>,
}

impl Plugin for LocalSandbox {
    const NAME: &'static str = "sandbox-local";
    const PROVIDES: &'static [&'static str] = &[<dyn Sandbox>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let (chosen, scanners, scopes) = Default::default();
        let sandbox = Arc::new(Self { candidates: config.backends, chosen, scanners, scopes });
        ctx.provide::<dyn Sandbox>(sandbox.clone())?;
        Ok(ctx.defer(async move {
            let scopes = std::mem::take(&mut *sandbox.scopes.lock());
            futures_util::future::join_all(scopes.values().map(|scope| scope.close())).await;
            temp::remove_unless_locked(super::temp_base());
        })?)
    }
}

impl LocalSandbox {
    /// The first backend that can start a keeper.
    async fn choose(&self) -> &(Option<Backend>, SandboxReport) {
        let choose = async || {
            let mut gaps = Vec::new();
            for &backend in &self.candidates {
                match backend.start(Layout::default()).await {
                    Ok(keeper) => {
                        gaps.extend_from_slice(&keeper.gaps);
                        let report = SandboxReport {
                            backend: Some(backend.name().to_owned()),
                            gaps,
                            loopback: backend == Backend::Bubblewrap,
                            exposes_secrets: backend.exposes_secrets(),
                        };
                        return (Some(backend), report);
                    }
                    Err(error) => {
                        gaps.push(format!("{} does not work: {error:#}.", backend.name()))
                    }
                }
            }
            (None, SandboxReport { gaps, ..SandboxReport::default() })
        };
        self.chosen.get_or_init(choose).await
    }

    async fn scope(&self, name: &str) -> Result<Arc<Scope>> {
        let (backend, report) = self.choose().await;
        let backend = backend.ok_or_else(|| {
            fail!("SANDBOX_UNAVAILABLE", "no sandbox works here. {}", report.gaps.join(" "))
        })?;
        let is_a_name = Path::new(name).file_name() == Some(name.as_ref());
        anyhow::ensure!(is_a_name, "`{name}` cannot name a temporary folder");
        let new = || Arc::new(Scope::new(backend, self.scanners.clone()));
        Ok(self.scopes.lock().entry(name.to_owned()).or_insert_with(new).clone())
    }
}

#[async_trait]
impl Sandbox for LocalSandbox {
    async fn report(&self) -> SandboxReport {
        self.choose().await.1.clone()
    }

    async fn secret_files(&self, confinement: Confinement) -> Result<Vec<SecretFile>> {
        self.scope(&confinement.scope).await?.secret_files(confinement).await
    }

    async fn spawn(&self, spec: Spawn, confinement: Confinement) -> Result<Process> {
        self.scope(&confinement.scope).await?.spawn(spec, confinement).await
    }

    async fn release(&self, scope: &str) {
        let scope = self.scopes.lock().remove(scope);
        if let Some(scope) = scope {
            scope.close().await;
        }
    }
}

impl Backend {
    fn name(self) -> &'static str {
        match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
        }
    }

    /// Landlock cannot take the right to read back inside a folder, and without that right
    /// nothing that a command builds there could run.
    fn exposes_secrets(self) -> bool {
        self == Self::Landlock
    }

    async fn start(self, layout: Layout) -> Result<Arc<Keeper>> {
        static NETWORKS: AtomicU64 = AtomicU64::new(1);
        let wrapper = match self {
            Self::Bubblewrap => bubblewrap::wrapper(&layout)?,
            Self::Landlock => Vec::new(),
            Self::Seatbelt => seatbelt::wrapper(&layout),
        };
        let network = if layout.network { 0 } else { NETWORKS.fetch_add(1, Ordering::Relaxed) };
        let restriction = Restriction { backend: self, layout, guarded: Vec::new() };
        Keeper::start(wrapper, Some(restriction), network).await
    }
}

/// The canonical form of a path that exists, with `~` expanded.
fn locate(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => existing(&std::env::home_dir()?.join(rest)),
        Err(_) => existing(path),
    }
}

/// Most paths that are tried do not exist, and one system call tells that.
fn existing(path: &Path) -> Option<PathBuf> {
    path.exists().then(|| path.canonicalize().ok())?
}
