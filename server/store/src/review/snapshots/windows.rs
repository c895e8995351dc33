//! Says during whose command each change on disk was made.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use anyhow::Result;
use dsh_core::safety::SecretTest;
use parking_lot::Mutex;

use super::Config;
use super::entry::Difference;
use super::tree::Tree;

/// Sessions of one process share the copy of a root. It goes with the last of them.
pub(super) type SharedTree = Arc<Mutex<Tree>>;
type Trees = HashMap<PathBuf, Weak<Mutex<Tree>>>;

pub(super) struct Snapshots {
    pub(super) config: Config,
    data: PathBuf,
    /// Locked for a whole scan, so only a thread that may block waits for it.
    trees: Mutex<Trees>,
    windows: Mutex<Vec<Weak<Window>>>,
}

/// The time for which a command runs, or a session's jobs run with no command.
pub(super) struct Window {
    owner: String,
    roots: Vec<PathBuf>,
    pub(super) opened: SystemTime,
    pub(super) seen: Mutex<Seen>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Paused,
    Command,
    Background,
}

#[derive(Default)]
pub(super) struct Seen {
    pub(super) phase: Phase,
    pub(super) differences: BTreeMap<PathBuf, Difference>,
    /// Paths that changed while another session ran a command too.
    pub(super) contested: HashSet<PathBuf>,
    /// The newest text that the user, or an agent's file tool, is known to have put at a path.
    pub(super) written: HashMap<PathBuf, Option<Arc<str>>>,
}

impl Snapshots {
    pub(super) fn new(config: Config, data: PathBuf) -> Self {
        Self { config, data, trees: Mutex::default(), windows: Mutex::default() }
    }

    /// It learns of the writes of others from now on, until it is dropped.
    pub(super) fn window(&self, owner: &str, roots: Vec<PathBuf>, phase: Phase) -> Arc<Window> {
        let (owner, seen) = (owner.to_owned(), Mutex::new(Seen { phase, ..Seen::default() }));
        let window = Arc::new(Window { owner, roots, opened: SystemTime::now(), seen });
        let mut windows = self.windows.lock();
        windows.retain(|other| other.strong_count() > 0);
        windows.push(Arc::downgrade(&window));
        window
    }

    fn windows(&self) -> Vec<Arc<Window>> {
        self.windows.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn note_write(&self, path: &Path, text: impl Fn() -> Option<Arc<str>>) {
        for window in self.windows() {
            window.seen.lock().written.insert(path.to_owned(), text());
        }
    }

    /// Blocks. Copies the window's roots that have no copy yet.
    pub(super) fn cover(&self, window: &Window, secrets: &SecretTest) -> Result<Vec<SharedTree>> {
        let mut trees = self.trees.lock();
        trees.retain(|_, tree| tree.strong_count() > 0);
        let tree_of = |root: &PathBuf| {
            if let Some(tree) = trees.get(root).and_then(Weak::upgrade) {
                return Ok(tree);
            }
            let tree =
                Arc::new(Mutex::new(Tree::new(root, &self.data, self.config, secrets.clone())?));
            trees.insert(root.clone(), Arc::downgrade(&tree));
            Ok(tree)
        };
        window.roots.iter().map(tree_of).collect()
    }

    /// The copies of the window's roots, if they all exist and nobody is scanning.
    pub(super) fn covered(&self, window: &Window) -> Option<Vec<SharedTree>> {
        let trees = self.trees.try_lock()?;
        window.roots.iter().map(|root| trees.get(root)?.upgrade()).collect()
    }

    /// Hands what has changed to the windows as they were, then moves one to `phase`. Returns
    /// whether one of its roots is too large to cover. If nothing changed, no thread is woken.
    pub(super) async fn turn(self: &Arc<Self>, window: &Arc<Window>, phase: Phase) -> Result<bool> {
        if let Some(trees) = self.trees.try_lock()
            && !trees.values().filter_map(Weak::upgrade).any(|tree| tree.lock().is_stirred())
        {
            return Ok(window.move_to(phase, &trees));
        }
        let (snapshots, window) = (self.clone(), window.clone());
        let refresh = move || {
            let (trees, windows) = (snapshots.trees.lock(), snapshots.windows());
            for tree in trees.values().filter_map(Weak::upgrade) {
                let differences = tree.lock().refresh();
                differences.iter().for_each(|difference| hand_out(difference, &windows));
            }
            window.move_to(phase, &trees)
        };
        Ok(tokio::task::spawn_blocking(refresh).await?)
    }
}

impl Window {
    fn move_to(&self, phase: Phase, trees: &Trees) -> bool {
        self.seen.lock().phase = phase;
        let mut own = self.roots.iter().filter_map(|root| trees.get(root)?.upgrade());
        own.any(|tree| tree.lock().has_given_up())
    }
}

fn hand_out(difference: &Difference, windows: &[Arc<Window>]) {
    let path = &difference.path;
    let during = |phase| {
        let open = windows.iter().filter(|window| window.seen.lock().phase == phase);
        open.filter(|window| window.roots.iter().any(|root| path.starts_with(root))).collect()
    };
    let commands: Vec<_> = during(Phase::Command);
    let is_contested = commands.iter().any(|window| window.owner != commands[0].owner);
    let mut takers = if commands.is_empty() { during(Phase::Background) } else { commands };
    takers.dedup_by(|a, b| a.owner == b.owner);
    for window in takers {
        let mut seen = window.seen.lock();
        let known = seen.differences.entry(path.clone()).or_insert_with(|| difference.clone());
        known.after = difference.after.clone();
        known.folder_mode = known.folder_mode.or(difference.folder_mode);
        seen.contested.extend(is_contested.then(|| path.clone()));
    }
}
