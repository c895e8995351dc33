//! What Linux can tell of changes to folders and files, with no thread and no search.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{Mode, OFlags};

use super::scan::Change;

/// Each takes a descriptor.
const MAX_FOLLOWED: usize = 64;

/// Its queue is read just before each command, so no change is late.
pub(super) struct Watcher {
    queue: Option<OwnedFd>,
    paths: HashMap<i32, PathBuf>,
}

impl Default for Watcher {
    fn default() -> Self {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self { queue, paths: HashMap::new() }
    }
}

impl Watcher {
    pub(super) fn add(&mut self, folder: &Path, old: Option<i32>) -> Option<i32> {
        let entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let flags = entries | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        let watch = inotify::add_watch(self.queue.as_ref()?, folder, flags).ok();
        self.remove(folder, old.filter(|_| old != watch));
        self.paths.insert(watch?, folder.to_owned());
        watch
    }

    /// A folder that moved keeps its watch, which may by now go by the new name.
    pub(super) fn remove(&mut self, folder: &Path, watch: Option<i32>) {
        if let Some((queue, watch)) = self.queue.as_ref().zip(watch)
            && self.paths.get(&watch).is_some_and(|path| path == folder)
        {
            self.paths.remove(&watch);
            inotify::remove_watch(queue, watch).ok();
        }
    }

    pub(super) fn changes(&self) -> BTreeSet<Change> {
        let (mut buffer, mut changes) = ([MaybeUninit::uninit(); 8192], BTreeSet::new());
        let Some(queue) = &self.queue else { return changes };
        let mut events = inotify::Reader::new(queue, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                changes.insert(Change::Unknown);
            }
            let Some(folder) = self.paths.get(&event.wd()) else { continue };
            changes.insert(Change::Entries(folder.clone()));
            let name = event.file_name().filter(|_| event.events().contains(ReadFlags::ISDIR));
            let inner = name.map(|name| folder.join(OsStr::from_bytes(name.to_bytes())));
            changes.extend(inner.map(Change::Replaced));
        }
        changes
    }
}

/// Keeps a secret file in sight when its folder is moved to where no search goes.
#[derive(Default)]
pub(super) struct Followed(Vec<OwnedFd>);

impl Followed {
    /// `found`, and wherever the files found earlier are now.
    pub(super) fn update(&mut self, found: Vec<PathBuf>) -> Vec<PathBuf> {
        let mut all = BTreeSet::new();
        self.0.retain(|file| {
            let path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
            path.is_ok_and(|path| path.exists() && all.insert(path))
        });
        for path in found {
            if !all.contains(&path) && self.0.len() < MAX_FOLLOWED {
                self.0.extend(rustix::fs::open(
                    &path,
                    OFlags::PATH | OFlags::CLOEXEC,
                    Mode::empty(),
                ));
            }
            all.insert(path);
        }
        all.into_iter().collect()
    }
}
