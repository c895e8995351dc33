//! Knows where the secret files and the git checkouts in and around a workspace are.
//!
//! Each folder is read once. After that only those that changed are read again: inotify names
//! them, and a folder that it cannot watch is told by its modification time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use dsh_core::process::Confinement;
use dsh_core::safety::SecretPaths;
use parking_lot::Mutex;

use super::watch::{Followed, Watcher};
use super::{existing, locate};

/// Fetched or generated files, whose keys are public test data.
const SKIPPED: [&str; 4] = [".git", "node_modules", "site-packages", "__pycache__"];
/// The user's other projects are searched this deep in the home folder, up to this many folders.
const HOME_DEPTH: usize = 3;
const HOME_FOLDERS: usize = 2000;
/// Each costs a mount, and a collection of test keys elsewhere must not stop every command.
const MAX_SECRETS_AROUND: usize = 200;

#[derive(Default)]
pub(super) struct Findings {
    /// Canonical.
    pub(super) secrets: Vec<PathBuf>,
    /// Folders with a `.git`, outermost first.
    pub(super) checkouts: Vec<PathBuf>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) enum Change {
    /// This folder gained or lost entries.
    Entries(PathBuf),
    /// Another folder, or none, now has this name.
    Replaced(PathBuf),
    Unknown,
}

/// The roots, the hidden folders and the patterns.
type Key = (Vec<PathBuf>, Vec<PathBuf>, Vec<String>);

/// Sessions in one workspace share a scanner.
#[derive(Default)]
pub(super) struct Scanners(Mutex<HashMap<Key, Weak<Mutex<Scanner>>>>);

impl Scanners {
    pub(super) fn get(&self, confinement: &Confinement) -> Result<Arc<Mutex<Scanner>>> {
        let Confinement { roots, hidden, secrets, .. } = confinement;
        let key = (roots.clone(), hidden.clone(), secrets.clone());
        let mut scanners = self.0.lock();
        if let Some(scanner) = scanners.get(&key).and_then(Weak::upgrade) {
            return Ok(scanner);
        }
        let [roots, hidden] =
            [roots, hidden].map(|all| all.iter().filter_map(|it| locate(it)).collect());
        let scanner = Scanner::new(roots, hidden, locate(Path::new("~")), secrets)?;
        let scanner = Arc::new(Mutex::new(scanner));
        scanners.retain(|_, scanner| scanner.strong_count() > 0);
        scanners.insert(key, Arc::downgrade(&scanner));
        Ok(scanner)
    }
}

pub(super) struct Scanner {
    roots: Vec<PathBuf>,
    /// Hidden whole, so not searched.
    hidden: Vec<PathBuf>,
    home: Option<PathBuf>,
    patterns: SecretPaths,
    watcher: Watcher,
    followed: Followed,
    /// Where the search starts.
    seeds: Vec<PathBuf>,
    folders: HashMap<PathBuf, Folder>,
    /// Folders that must be read before the next answer.
    stale: BTreeSet<PathBuf>,
    /// Folders with no watch, and their modification time if that can be relied on.
    polled: HashMap<PathBuf, Option<SystemTime>>,
    /// The folders that hold a `.git` or files that may be secret, with those entries.
    found: BTreeMap<PathBuf, Vec<PathBuf>>,
}

#[derive(Default)]
struct Folder {
    children: BTreeSet<PathBuf>,
    watch: Option<i32>,
}

impl Scanner {
    fn new(
        roots: Vec<PathBuf>,
        mut hidden: Vec<PathBuf>,
        home: Option<PathBuf>,
        patterns: &[String],
    ) -> Result<Self> {
        let patterns = SecretPaths::new(patterns, home.as_deref())?;
        hidden.extend(patterns.stores().filter_map(existing));
        // A project's `.env` may lie above the folder that was opened.
        let above = roots.iter().flat_map(|root| root.ancestors());
        let shared = |folder: &Path| folder.starts_with("/tmp") && folder.iter().count() <= 2;
        let above = above.filter(|folder| !shared(folder)).map(Path::to_owned);
        let seeds = above.chain(roots.clone()).chain(home.clone()).collect();
        let (watcher, followed, folders, stale, polled, found) = Default::default();
        Ok(Self {
            roots,
            hidden,
            home,
            patterns,
            watcher,
            followed,
            seeds,
            folders,
            stale,
            polled,
            found,
        })
    }

    pub(super) fn refresh(&mut self) -> Findings {
        for change in self.watcher.changes() {
            match change {
                Change::Entries(folder) => _ = self.stale.insert(folder),
                Change::Replaced(folder) => self.forget(&folder),
                Change::Unknown => self.stale.extend(self.folders.keys().cloned()),
            }
        }
        self.stale.retain(|folder| self.folders.contains_key(folder));
        let unread = self.seeds.iter().filter(|seed| !self.folders.contains_key(*seed));
        self.stale.extend(unread.cloned());
        let polled = self.polled.iter().filter(|(path, at)| at.is_none() || **at != settled(path));
        self.stale.extend(polled.map(|(path, _)| path.clone()));
        let mut budget = HOME_FOLDERS;
        // Level by level, so that the budget goes to the shallowest folders.
        while !self.stale.is_empty() {
            for path in std::mem::take(&mut self.stale) {
                self.read(path, &mut budget);
            }
        }

        let entries = self.found.values().flatten();
        let (checkouts, secrets): (Vec<_>, Vec<_>) =
            entries.partition(|path| path.ends_with(".git"));
        // No watch tells of a change in a file's text.
        let is_secret = |path: &&PathBuf| {
            !SecretPaths::depends_on_text(path) || self.patterns.matches(path, &self.roots)
        };
        let files = secrets.into_iter().filter(is_secret).filter_map(|path| existing(path));
        let files = files.filter(|path| path.is_file());
        let (inside, around): (Vec<_>, Vec<_>) =
            files.partition(|file| self.roots.iter().any(|root| file.starts_with(root)));
        let mut secrets = self.followed.update(inside);
        secrets.extend(around.into_iter().take(MAX_SECRETS_AROUND));
        secrets.extend(self.patterns.stores().filter_map(existing));
        let checkouts = checkouts.into_iter().filter_map(|path| path.parent());
        let checkouts = checkouts.filter(|path| self.is_project(path)).map(Path::to_owned);
        Findings { secrets, checkouts: checkouts.collect() }
    }

    /// Whether a checkout lies in the workspace, or around it without being the user's dotfiles.
    fn is_project(&self, checkout: &Path) -> bool {
        let is_dotfiles = self.home.as_ref().is_some_and(|home| home.starts_with(checkout));
        let related = |root: &PathBuf| {
            checkout.starts_with(root) || (root.starts_with(checkout) && !is_dotfiles)
        };
        self.roots.iter().any(related)
    }

    fn read(&mut self, path: PathBuf, budget: &mut usize) {
        let old = self.folders.remove(&path).unwrap_or_default();
        // Watched before it is read, so that no change falls between the two.
        let watch = self.watcher.add(&path, old.watch);
        match watch {
            Some(_) => self.polled.remove(&path),
            None => self.polled.insert(path.clone(), settled(&path)),
        };
        let (mut children, mut found, mut is_cache) = (BTreeSet::new(), Vec::new(), false);
        let is_all_suspect = self.patterns.covers_folder(&path, &self.roots);
        for entry in path.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name();
            is_cache |= name == "CACHEDIR.TAG" && !self.roots.contains(&path);
            if name == ".git" {
                found.push(entry.path());
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                children
                    .extend(SKIPPED.iter().all(|skipped| name != *skipped).then(|| entry.path()));
            } else if is_all_suspect || self.patterns.suspects(&name) {
                let may_be_secret = |file: &PathBuf| {
                    SecretPaths::depends_on_text(file) || self.patterns.matches(file, &self.roots)
                };
                found.extend(Some(entry.path()).filter(may_be_secret));
            }
        }
        let is_whole = self.is_searched_whole(&path);
        children.retain(|child| {
            !is_cache && (is_whole || self.is_near_home(child)) && !self.hidden.contains(child)
        });
        old.children.difference(&children).for_each(|gone| self.forget(gone));
        for new in children.iter().filter(|child| !self.folders.contains_key(*child)) {
            if is_whole || *budget > 0 {
                *budget -= usize::from(!is_whole);
                self.stale.insert(new.clone());
            }
        }
        found.sort();
        match found.is_empty() {
            true => self.found.remove(&path),
            false => self.found.insert(path.clone(), found),
        };
        self.folders.insert(path, Folder { children, watch });
    }

    /// A root that holds the home folder is too large for that.
    fn is_searched_whole(&self, folder: &Path) -> bool {
        let is_vast = |root: &Path| self.home.as_ref().is_some_and(|home| home.starts_with(root));
        self.roots.iter().any(|root| folder.starts_with(root) && !is_vast(root))
    }

    fn is_near_home(&self, folder: &Path) -> bool {
        let inside = self.home.as_ref().and_then(|home| folder.strip_prefix(home).ok());
        // macOS asks the user before a program may look into these.
        let guarded =
            ["Library", "Desktop", "Documents", "Downloads", "Pictures", "Music", "Movies"];
        inside.is_some_and(|inside| {
            inside.iter().count() <= HOME_DEPTH
                && inside.iter().all(|name| !name.as_encoded_bytes().starts_with(b"."))
                && !(cfg!(target_os = "macos")
                    && guarded.iter().any(|name| inside.starts_with(name)))
        })
    }

    fn forget(&mut self, path: &Path) {
        self.polled.remove(path);
        self.found.remove(path);
        if let Some(folder) = self.folders.remove(path) {
            self.watcher.remove(path, folder.watch);
            folder.children.iter().for_each(|child| self.forget(child));
        }
    }
}

/// A folder's modification time, unless it is so recent that a further change could share it.
fn settled(folder: &Path) -> Option<SystemTime> {
    let modified = folder.metadata().and_then(|folder| folder.modified()).ok()?;
    modified.elapsed().is_ok_and(|age| age > Duration::from_secs(2)).then_some(modified)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn random_changes_leave_it_knowing_what_a_fresh_scan_finds() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let root = folder.path().canonicalize()?;
        let scanner =
            || Scanner::new(vec![root.clone()], Vec::new(), None, &["probe.key".to_owned()]);
        let (mut kept, mut random) = (scanner()?, fastrand::Rng::with_seed(7));
        let mut most = 0;
        for _ in 0..300 {
            for _ in 0..random.usize(1..4) {
                let [first, second] = [(); 2].map(|()| {
                    let depth = random.usize(1..4);
                    root.join(
                        (0..depth).map(|_| ["a", "b"][random.usize(..2)]).collect::<PathBuf>(),
                    )
                });
                let changed = match random.usize(..6) {
                    0 => fs::remove_dir_all(first),
                    1 => fs::rename(first, second),
                    2 => fs::remove_file(first.join("probe.key")),
                    _ => fs::create_dir_all(&first).and(fs::write(first.join("probe.key"), "")),
                };
                changed.ok();
            }
            let secrets = kept.refresh().secrets;
            assert_eq!(secrets, scanner()?.refresh().secrets);
            most = most.max(secrets.len());
        }
        assert!(most > 3);
        Ok(())
    }

    #[test]
    fn a_folder_that_is_hidden_whole_is_not_searched() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let home = folder.path().canonicalize()?;
        let [own, store, project] = ["dsh", "vault", "project"].map(|name| home.join(name));
        for place in [&own, &store, &project] {
            fs::create_dir(place)?;
            fs::write(place.join("a.key"), "")?;
        }
        let patterns = ["*.key", "~/vault"].map(String::from);

        let found = Scanner::new(Vec::new(), vec![own], Some(home), &patterns)?.refresh();

        assert_eq!(found.secrets, [project.join("a.key"), store]);
        Ok(())
    }
}
