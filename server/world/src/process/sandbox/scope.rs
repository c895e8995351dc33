//! The sandboxes and the temporary folder of one scope.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::{Context as _, Result};
use dsh_core::fail;
use dsh_core::process::{Confinement, Process, Spawn};
use tokio::sync::Mutex;

use super::git::StandIns;
use super::layout::{Fingerprint, Layout};
use super::scan::{Scanner, Scanners};
use super::{Backend, locate};
use crate::process::keeper::Keeper;
use crate::process::temp_base;

/// Tools that stop working when they cannot write to their cache, and where it usually is.
const CACHES: [(&str, &str); 4] = [
    ("CCACHE_DIR", "~/.cache/ccache"),
    ("GOCACHE", "~/.cache/go-build"),
    ("UV_CACHE_DIR", "~/.cache/uv"),
    ("npm_config_cache", "~/.npm"),
];

#[derive(Default)]
pub(super) struct Scope(Mutex<State>);

#[derive(Default)]
struct State {
    temp: Option<PathBuf>,
    current: Vec<Cell>,
    /// Replaced keepers live on for as long as their processes do.
    all: Vec<Weak<Keeper>>,
}

struct Cell {
    confinement: Confinement,
    fingerprint: Fingerprint,
    keeper: Arc<Keeper>,
    stand_ins: Option<StandIns>,
    _scanner: Arc<parking_lot::Mutex<Scanner>>,
}

impl Scope {
    pub(super) async fn spawn(
        &self,
        backend: Backend,
        scanners: Arc<Scanners>,
        mut spec: Spawn,
        confinement: Confinement,
    ) -> Result<Process> {
        let mut state = self.0.lock().await;
        let temp = state.temp.insert(temp_base().join(&confinement.scope)).clone();
        spec.env.insert("TMPDIR".to_owned(), temp.display().to_string());
        for (name, usual) in CACHES.map(|(name, usual)| (name, PathBuf::from(usual))) {
            // A read-only cache still serves npm's offline installs.
            let is_usable = name.starts_with("npm") || confinement.writable.contains(&usual);
            if !is_usable || locate(&usual).is_none() {
                let cache = temp.join(".cache").join(name.to_lowercase());
                spec.env.insert(name.to_owned(), cache.display().to_string());
            }
        }
        // A file that goes away while the sandbox starts fails that attempt.
        let first = state.cell(backend, scanners.clone(), confinement.clone(), temp.clone());
        let index = match first.await {
            Ok(index) => index,
            Err(_) => state.cell(backend, scanners, confinement, temp).await.map_err(|error| {
                fail!("SANDBOX_UNAVAILABLE", "the sandbox did not start, so nothing ran: {error:#}")
            })?,
        };
        let cell = &state.current[index];
        spec.env.extend(cell.stand_ins.iter().flat_map(StandIns::environment));
        let keeper = cell.keeper.clone();
        drop(state);
        keeper.spawn(spec).await
    }

    pub(super) async fn close(&self) {
        let State { temp, current: _current, all } = std::mem::take(&mut *self.0.lock().await);
        for keeper in all.iter().filter_map(Weak::upgrade) {
            keeper.close().await;
        }
        if let Some(temp) = temp {
            tokio::fs::remove_dir_all(temp).await.ok();
        }
    }
}

impl State {
    /// The index of a running sandbox that fits the disk as it is now.
    async fn cell(
        &mut self,
        backend: Backend,
        scanners: Arc<Scanners>,
        confinement: Confinement,
        temp: PathBuf,
    ) -> Result<usize> {
        let survey = move || {
            make_private(&temp).with_context(|| format!("cannot make {}", temp.display()))?;
            let scanner = scanners.get(&confinement)?;
            let findings = scanner.lock().refresh();
            let layout = Layout::new(backend, &confinement, &findings, temp);
            anyhow::Ok((layout.fingerprint(), layout, findings, scanner, confinement))
        };
        let (fingerprint, mut layout, findings, scanner, confinement) =
            tokio::task::spawn_blocking(survey).await??;
        if let Some(index) = self.current.iter().position(|cell| cell.confinement == confinement) {
            let cell = &self.current[index];
            if cell.fingerprint == fingerprint && cell.keeper.is_alive().await {
                return Ok(index);
            }
            self.current.swap_remove(index);
        }
        let stand_ins = StandIns::make(backend, &mut layout, &findings)?;
        let keeper = backend.start(layout).await?;
        self.all.retain(|keeper| keeper.strong_count() > 0);
        self.all.push(Arc::downgrade(&keeper));
        let cell = Cell { confinement, fingerprint, keeper, stand_ins, _scanner: scanner };
        self.current.push(cell);
        Ok(self.current.len() - 1)
    }
}

fn make_private(folder: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
