//! Says which entries of watched folders have changed.
//!
//! Linux queues each notification before the call that caused it returns. So reading the queue
//! when a command has ended misses nothing, and needs no thread. Other systems promise no such
//! thing, so there nothing is watched, and every folder is looked through.

use std::path::PathBuf;

#[derive(Default)]
pub(super) struct News {
    pub(super) changed: Vec<PathBuf>,
    /// Folders whose notifications were lost or have ended.
    pub(super) unwatched: Vec<PathBuf>,
}

pub(super) use system::Watcher;

#[cfg(target_os = "linux")]
mod system {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::News;

    const EVENTS: WatchFlags = WatchFlags::CREATE
        .union(WatchFlags::DELETE)
        .union(WatchFlags::MOVE)
        .union(WatchFlags::MODIFY)
        .union(WatchFlags::CLOSE_WRITE)
        .union(WatchFlags::ATTRIB)
        .union(WatchFlags::ONLYDIR)
        .union(WatchFlags::DONT_FOLLOW)
        .union(WatchFlags::EXCL_UNLINK);

    pub(crate) struct Watcher {
        queue: OwnedFd,
        folders: HashMap<i32, PathBuf>,
        limit: usize,
    }

    impl Watcher {
        /// Takes at most half of the user's watches, since the editor needs them too.
        pub(crate) fn new(limit: usize) -> Option<Self> {
            let allowed = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok();
            let allowed = allowed.and_then(|text| text.trim().parse().ok()).unwrap_or(usize::MAX);
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { queue, folders: HashMap::new(), limit: limit.min(allowed / 2) })
        }

        /// `old` is the watch that this one renews or replaces.
        pub(crate) fn watch(&mut self, folder: &Path, old: Option<i32>) -> Option<i32> {
            let has_room = self.folders.len() < self.limit
                || old.is_some_and(|old| self.folders.contains_key(&old));
            let watch = has_room.then(|| inotify::add_watch(&self.queue, folder, EVENTS))?.ok()?;
            self.folders.insert(watch, folder.to_owned());
            Some(watch)
        }

        /// A watch moves with its folder, so it may serve another path by now.
        pub(crate) fn release(&mut self, watch: i32, folder: &Path) {
            if self.folders.get(&watch).is_some_and(|path| path == folder) {
                self.folders.remove(&watch);
                inotify::remove_watch(&self.queue, watch).ok();
            }
        }

        pub(crate) fn news(&mut self) -> News {
            let (mut news, mut buffer) = (News::default(), [MaybeUninit::uninit(); 16 << 10]);
            let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
            // Bounded, since a busy job could keep the queue full for ever.
            for _ in 0..1 << 20 {
                let event = match reader.next() {
                    Err(Errno::AGAIN) => return news,
                    Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => event,
                    _ => break,
                };
                if event.events().contains(ReadFlags::IGNORED) {
                    news.unwatched.extend(self.folders.remove(&event.wd()));
                } else if let Some((folder, name)) =
                    self.folders.get(&event.wd()).zip(event.file_name())
                {
                    news.changed.push(folder.join(OsStr::from_bytes(name.to_bytes())));
                }
            }
            news.unwatched.extend(self.folders.values().cloned());
            news
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::path::Path;

    pub(crate) enum Watcher {}

    impl Watcher {
        pub(crate) fn new(_: usize) -> Option<Self> {
            None
        }

        pub(crate) fn watch(&mut self, _: &Path, _: Option<i32>) -> Option<i32> {
            match *self {}
        }

        pub(crate) fn release(&mut self, _: i32, _: &Path) {}

        pub(crate) fn news(&mut self) -> super::News {
            match *self {}
        }
    }
}
