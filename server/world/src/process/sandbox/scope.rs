//! The sandboxes and the temporary folder of one scope.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::{Context as _, Result};
use dsh_core::fail;
use dsh_core::process::{Confinement, Process, SecretFile, Spawn};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::layout::{Fingerprint, Layout, Rule};
use super::scan::{Findings, Scanner, Scanners};
use super::stand_ins::StandIns;
use super::{Backend, locate, temp};
use crate::process::keeper::Keeper;
use crate::process::temp_base;

/// Tools that stop working when they cannot write to their cache, and where it usually is.
const CACHES: [(&str, &str); 4] = [
    ("CCACHE_DIR", "~/.cache/ccache"),
    ("GOCACHE", "~/.cache/go-build"),
    ("UV_CACHE_DIR", "~/.cache/uv"),
    ("npm_config_cache", "~/.npm"),
];

pub(super) struct Scope {
    backend: Backend,
    scanners: Arc<Scanners>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    temp: Option<temp::Folder>,
    /// Held so that it need not read the workspace again.
    scanner: Option<Arc<parking_lot::Mutex<Scanner>>>,
    current: Vec<Cell>,
    /// Replaced keepers live on for as long as their processes do.
    all: Vec<Weak<Keeper>>,
}

struct Cell {
    confinement: Confinement,
    fingerprint: Fingerprint,
    keeper: Arc<Keeper>,
    stand_ins: Option<StandIns>,
}

/// A confinement, and the disk as it is now.
struct Survey {
    layout: Layout,
    fingerprint: Fingerprint,
    findings: Findings,
}

impl Scope {
    pub(super) fn new(backend: Backend, scanners: Arc<Scanners>) -> Self {
        Self { backend, scanners, state: Mutex::default() }
    }

    pub(super) async fn spawn(&self, mut spec: Spawn, confinement: Confinement) -> Result<Process> {
        let temp = temp_base().join(&confinement.scope);
        spec.env.insert("TMPDIR".to_owned(), temp.display().to_string());
        for (name, usual) in CACHES.map(|(name, usual)| (name, PathBuf::from(usual))) {
            // A read-only cache still serves npm's offline installs.
            let is_usable = name.starts_with("npm") || confinement.writable.contains(&usual);
            if !is_usable || locate(&usual).is_none() {
                let cache = temp.join(".cache").join(name.to_lowercase());
                spec.env.insert(name.to_owned(), cache.display().to_string());
            }
        }
        let mut state = self.state.lock().await;
        // A file that goes away while the sandbox starts fails that attempt.
        let index = match self.cell(&mut state, &confinement).await {
            Ok(index) => index,
            Err(_) => self.cell(&mut state, &confinement).await.map_err(|error| {
                fail!("SANDBOX_UNAVAILABLE", "the sandbox did not start, so nothing ran: {error:#}")
            })?,
        };
        let cell = &state.current[index];
        spec.env.extend(cell.stand_ins.iter().flat_map(StandIns::environment));
        let keeper = cell.keeper.clone();
        drop(state);
        keeper.spawn(spec).await
    }

    pub(super) async fn secret_files(&self, confinement: Confinement) -> Result<Vec<SecretFile>> {
        let Survey { layout, fingerprint, .. } =
            self.survey(&mut *self.state.lock().await, &confinement).await?;
        let roots: Vec<_> = confinement.roots.iter().filter_map(|root| locate(root)).collect();
        let hidden = fingerprint.into_iter().filter(|(_, rule, _)| *rule == Rule::Hide);
        let files = hidden.filter_map(|(path, _, identity)| {
            let is_writable = |folder: &Path| layout.rule(folder) == &Rule::Write;
            let is_exposed =
                self.backend.exposes_secrets() && path.parent().is_some_and(is_writable);
            let counts = (is_exposed || roots.iter().any(|root| path.starts_with(root)))
                && path.metadata().is_ok_and(|file| !file.file_type().is_socket());
            let (path, identity) = (path.display().to_string(), format!("{identity:?}"));
            counts.then_some(SecretFile { path, identity, is_exposed })
        });
        Ok(files.collect())
    }

    pub(super) async fn close(&self) {
        let state = std::mem::take(&mut *self.state.lock().await);
        for keeper in state.all.iter().filter_map(Weak::upgrade) {
            keeper.close().await;
        }
        if let Some(temp) = state.temp {
            spawn_blocking(|| temp.remove()).await.ok();
        }
    }

    async fn survey(&self, state: &mut State, confinement: &Confinement) -> Result<Survey> {
        let (backend, scanners) = (self.backend, self.scanners.clone());
        let confinement = confinement.clone();
        let look = move || {
            let temp = temp::Folder::ensure(&confinement.scope)
                .with_context(|| format!("cannot make {}", temp_base().display()))?;
            let scanner = scanners.get(&confinement)?;
            let findings = scanner.lock().refresh();
            let layout = Layout::new(backend, &confinement, &findings, temp.path.clone());
            let fingerprint = layout.fingerprint();
            anyhow::Ok((Survey { layout, fingerprint, findings }, temp, scanner))
        };
        let (survey, temp, scanner) = spawn_blocking(look).await??;
        (state.temp, state.scanner) = (Some(temp), Some(scanner));
        Ok(survey)
    }

    /// The index of a running sandbox that fits the disk as it is now.
    async fn cell(&self, state: &mut State, confinement: &Confinement) -> Result<usize> {
        let Survey { mut layout, fingerprint, findings } = self.survey(state, confinement).await?;
        let State { current, all, .. } = state;
        if let Some(index) = current.iter().position(|cell| cell.confinement == *confinement) {
            let cell = &current[index];
            if cell.fingerprint == fingerprint && cell.keeper.is_alive().await {
                return Ok(index);
            }
            current.swap_remove(index);
        }
        let stand_ins = StandIns::make(self.backend, &mut layout, &findings)?;
        let keeper = self.backend.start(layout).await?;
        all.retain(|keeper| keeper.strong_count() > 0);
        all.push(Arc::downgrade(&keeper));
        current.push(Cell { confinement: confinement.clone(), fingerprint, keeper, stand_ins });
        Ok(current.len() - 1)
    }
}
