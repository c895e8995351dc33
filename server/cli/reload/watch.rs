//! Notices when any of a few files is written, created, replaced or removed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Editors save in several steps.
const SETTLE: Duration = Duration::from_millis(50);

pub(super) struct Changes {
    files: Vec<PathBuf>,
    watcher: RecommendedWatcher,
    shared: Arc<(Mutex<Vec<PathBuf>>, Notify)>,
}

impl Changes {
    pub(super) fn of(files: Vec<PathBuf>) -> Result<Self> {
        let shared = Arc::<(Mutex<Vec<PathBuf>>, Notify)>::default();
        let seen = shared.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let Some(event) = event.ok().filter(|event| !event.kind.is_access()) else { return };
            if event
                .paths
                .iter()
                .any(|path| seen.0.lock().iter().any(|file| file.starts_with(path)))
            {
                seen.1.notify_one();
            }
        });
        let watcher =
            watcher.context("cannot watch the configuration, so use /reload after a change")?;
        let mut changes = Self { files, watcher, shared };
        changes.arm();
        Ok(changes)
    }

    pub(super) async fn next(&mut self) {
        self.shared.1.notified().await;
        tokio::time::sleep(SETTLE).await;
        self.arm();
    }

    /// Watches folders, since saving replaces a file: the nearest that exists, and a link's target's.
    fn arm(&mut self) {
        let spellings = |file: &PathBuf| [std::path::absolute(file), file.canonicalize()];
        let files: Vec<_> = self.files.iter().flat_map(spellings).flatten().collect();
        let folders: BTreeSet<&Path> = files
            .iter()
            .filter_map(|file| file.ancestors().skip(1).find(|folder| folder.is_dir()))
            .collect();
        self.shared.0.lock().clone_from(&files);
        for folder in folders {
            if let Err(error) = self.watcher.watch(folder, RecursiveMode::NonRecursive) {
                tracing::warn!(
                    "cannot watch {}, so use /reload after a change: {error}",
                    folder.display()
                );
            }
        }
    }
}
