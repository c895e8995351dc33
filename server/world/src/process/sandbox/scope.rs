//! The sandboxes and the temporary folder of one scope.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::{Context as _, Result};
use dsh_core::fail;
use dsh_core::process::{Confinement, Process, Spawn};
use tokio::sync::Mutex;

use super::Backend;
use super::git::StandIns;
use super::layout::{Fingerprint, Layout};
use super::scan::{Scanner, Scanners};
use crate::process::keeper::Keeper;
use crate::process::temp_base;

/// Tools that stop working when their cache is read-only.
const CACHE_VARIABLES: [&str; 4] =
    ["CCACHE_DIR", "GOCACHE", "UV_CACHE_DIR", "ZIG_GLOBAL_CACHE_DIR"];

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
        for name in CACHE_VARIABLES.into_iter().filter(|_| !confinement.network) {
            let cache = temp.join(".cache").join(name.to_lowercase());
            spec.env.insert(name.to_owned(), cache.display().to_string());
        }
        let cell = state.cell(backend, scanners, confinement, temp).await.map_err(|error| {
            fail!("SANDBOX_UNAVAILABLE", "the sandbox did not start, so nothing ran: {error:#}")
        })?;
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
    /// A running sandbox that fits the disk as it is now.
    async fn cell(
        &mut self,
        backend: Backend,
        scanners: Arc<Scanners>,
        confinement: Confinement,
        temp: PathBuf,
    ) -> Result<&Cell> {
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
                return Ok(&self.current[index]);
            }
            self.current.swap_remove(index);
        }
        let stand_ins = StandIns::make(backend, &mut layout, &findings)?;
        let keeper = backend.start(layout).await?;
        self.all.retain(|keeper| keeper.strong_count() > 0);
        self.all.push(Arc::downgrade(&keeper));
        let cell = Cell { confinement, fingerprint, keeper, stand_ins, _scanner: scanner };
        Ok(self.current.push_mut(cell))
    }
}

fn make_private(folder: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
