//! Finds the files behind links with secret names, such as `.env -> config/dev`.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use dsh_core::safety::SecretPaths;

/// Every read waits for this search, so it is small, and its result is kept for a while.
const MAX_FOLDERS: usize = 200;
const KEPT_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct SecretLinks {
    links: Vec<PathBuf>,
    searched: Option<Instant>,
    /// When each root last changed. A new link right in one is found at once.
    modified: Vec<Option<SystemTime>>,
}

impl SecretLinks {
    pub(super) fn targets(&mut self, patterns: &SecretPaths, roots: &[PathBuf]) -> Vec<PathBuf> {
        let modified: Vec<_> =
            roots.iter().map(|root| root.metadata().ok()?.modified().ok()).collect();
        if self.searched.is_none_or(|at| at.elapsed() > KEPT_FOR) {
            self.search(patterns, roots, MAX_FOLDERS);
            self.searched = Some(Instant::now());
        } else if modified != self.modified {
            self.search(patterns, roots, roots.len());
        }
        self.modified = modified;
        self.links.retain(|link| link.is_symlink());
        let targets = self.links.iter().filter_map(|link| link.canonicalize().ok());
        targets.filter(|target| target.is_file()).collect()
    }

    /// Reads this many folders, shallowest first.
    fn search(&mut self, patterns: &SecretPaths, roots: &[PathBuf], folders: usize) {
        let mut queue: VecDeque<_> = roots.iter().cloned().collect();
        for _ in 0..folders {
            let Some(folder) = queue.pop_front() else { break };
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let Ok(kind) = entry.file_type() else { continue };
                if kind.is_dir() && queue.len() < folders {
                    queue.extend(Some(entry.path()).filter(|path| !is_generated(path)));
                } else if kind.is_symlink() {
                    let link = Some(entry.path()).filter(|link| !self.links.contains(link));
                    self.links.extend(link.filter(|link| patterns.matches(link, roots)));
                }
            }
        }
    }
}

fn is_generated(folder: &Path) -> bool {
    [".git", ".venv", "node_modules", "target"].iter().any(|name| folder.ends_with(name))
}
