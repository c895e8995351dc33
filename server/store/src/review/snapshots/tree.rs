//! A copy of one workspace root, brought up to date at the cost of what has changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use dsh_core::files::{VERSION_CONTROL, ignore_top, walk_from};
use dsh_core::safety::SecretTest;
use ignore::IncrementalIgnore;

use super::Config;
use super::entry::{Content, Difference, Entry, Skip, Stamp};
use super::pack::Pack;
use super::watcher::Watcher;
use crate::review::platform;

const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];
/// A second change this soon after the first may leave a file's times as they were.
const COARSEST_FILE_TIME: Duration = Duration::from_secs(2);
/// Larger files are copied last, so that a snapshot that fills up leaves out the fewest.
const SMALL_BYTES: u64 = 16 << 10;

#[derive(Default)]
struct Folder {
    inode: u64,
    mode: Option<u32>,
    watch: Option<i32>,
    files: HashMap<OsString, Entry>,
    folders: HashSet<OsString>,
    /// Remembered, so that what a changed rule uncovers is not taken for new.
    ignored: HashSet<OsString>,
}

pub(super) struct Tree {
    root: PathBuf,
    /// Where the pack lies. It is left out, should it be inside the root.
    data: PathBuf,
    config: Config,
    secrets: SecretTest,
    rules: IncrementalIgnore,
    watcher: Option<Watcher>,
    folders: HashMap<PathBuf, Folder>,
    /// Looked through at every refresh.
    unwatched: BTreeSet<PathBuf>,
    /// Paths yet to be looked at. A folder sorts before what it holds.
    queue: BTreeSet<PathBuf>,
    differences: Vec<Difference>,
    /// What turns up now was there before, so it is no difference.
    is_adopting: bool,
    pack: Pack,
    live_bytes: u64,
    entries: usize,
}

impl Tree {
    pub(super) fn new(
        root: &Path,
        data: &Path,
        config: Config,
        secrets: SecretTest,
    ) -> Result<Self> {
        let mut tree = Self {
            root: root.to_owned(),
            data: data.canonicalize().unwrap_or_else(|_| data.to_owned()),
            config,
            secrets,
            rules: rules_of(root),
            watcher: Watcher::new(config.max_watches),
            folders: HashMap::new(),
            unwatched: BTreeSet::new(),
            queue: BTreeSet::from([root.to_owned()]),
            differences: Vec::new(),
            is_adopting: false,
            pack: Pack::new(data)?,
            live_bytes: 0,
            entries: 0,
        };
        tree.work(true);
        Ok(tree)
    }

    /// Whether the root holds more entries than a snapshot may. Nothing is covered then.
    pub(super) fn has_given_up(&self) -> bool {
        self.entries > self.config.max_files
    }

    /// Whether a refresh has anything to look at.
    pub(super) fn is_stirred(&mut self) -> bool {
        let news = self.watcher.as_mut().map(Watcher::news).unwrap_or_default();
        self.unwatched.extend(news.unwatched);
        self.queue.extend(news.changed);
        !self.queue.is_empty() || !self.unwatched.is_empty()
    }

    /// What has changed since the last call.
    pub(super) fn refresh(&mut self) -> Vec<Difference> {
        if !self.is_stirred() {
            return Vec::new();
        }
        self.queue.extend(self.unwatched.iter().cloned());
        if self.queue.iter().any(|path| is_ignore_file(path)) {
            self.rules = rules_of(&self.root);
        }
        self.work(false);
        let differences = std::mem::take(&mut self.differences);
        if differences.iter().any(|difference| is_ignore_file(&difference.path)) {
            self.rules = rules_of(&self.root);
            for (path, folder) in &mut self.folders {
                self.queue.extend(folder.ignored.drain().map(|name| path.join(name)));
            }
            self.work(true);
        }
        if self.pack.length - self.live_bytes > self.config.max_bytes / 2 {
            self.compact().unwrap_or_else(|error| tracing::warn!("cannot pack snapshots: {error}"));
        }
        differences
    }

    fn work(&mut self, is_adopting: bool) {
        self.is_adopting = is_adopting;
        let mut large = Vec::new();
        while let Some(path) = self.queue.pop_first().filter(|_| !self.has_given_up()) {
            match path.symlink_metadata() {
                Ok(metadata) if path == self.root => self.enter(&path, &metadata),
                Ok(file) if is_adopting && file.is_file() && file.len() > SMALL_BYTES => {
                    large.push((path, file));
                }
                Ok(metadata) => _ = self.look_at(&path, &metadata),
                Err(error) if is_absence(error.kind()) => self.forget(&path),
                Err(_) => {}
            }
        }
        large.sort_by_key(|(_, file)| file.len());
        large.iter().for_each(|(path, file)| _ = self.look_at(path, file));
        if self.has_given_up() {
            (self.watcher, self.folders, self.unwatched, self.queue) = Default::default();
            self.differences.clear();
        }
    }

    fn look_at(&mut self, path: &Path, metadata: &Metadata) -> Option<()> {
        let (name, is_folder) = (path.file_name()?, metadata.is_dir());
        let is_file = metadata.is_file() || metadata.is_symlink();
        let parent = self.folders.get(path.parent()?)?;
        if parent.ignored.contains(name) {
            return None;
        }
        // What is covered once stays covered, as a file does that git tracks.
        if !(is_file && parent.files.contains_key(name)
            || is_folder && parent.folders.contains(name))
        {
            self.forget(path);
            if !(is_file || is_folder) || self.is_left_out(path, is_folder) {
                self.parent_of(path)?.ignored.insert(name.to_owned());
                return None;
            }
        }
        if is_file {
            return self.look_at_file(path, metadata);
        }
        self.parent_of(path)?.folders.insert(name.to_owned());
        self.enter(path, metadata);
        None
    }

    fn parent_of(&mut self, path: &Path) -> Option<&mut Folder> {
        self.folders.get_mut(path.parent()?)
    }

    fn is_left_out(&mut self, path: &Path, is_folder: bool) -> bool {
        let relative = path.strip_prefix(self.rules.root()).unwrap_or(path);
        VERSION_CONTROL.iter().any(|name| path.ends_with(name))
            || is_folder && (path == self.data || (self.secrets)(path))
            || self.rules.matched(relative, is_folder).is_ignore()
    }

    /// Queues a folder's entries, unless its watch vouches for them.
    fn enter(&mut self, path: &Path, metadata: &Metadata) {
        let inode = platform::inode(metadata);
        let known = self.folders.get(path).map(|folder| folder.inode);
        self.entries += usize::from(known.is_none());
        let folder = self.folders.entry(path.to_owned()).or_default();
        folder.mode = platform::mode(metadata);
        if known == Some(inode) && !self.unwatched.contains(path) {
            return;
        }
        // The watch comes before the listing, so that nothing falls between the two.
        if let Some(watcher) = &mut self.watcher {
            let old = folder.watch;
            folder.watch = watcher.watch(path, old);
            old.filter(|_| old != folder.watch).inspect(|old| watcher.release(*old, path));
        }
        folder.inode = inode;
        match folder.watch {
            Some(_) => self.unwatched.remove(path),
            None => self.unwatched.insert(path.to_owned()),
        };
        let known = folder.files.keys().chain(&folder.folders).chain(&folder.ignored);
        self.queue.extend(known.map(|name| path.join(name)));
        let listed = path.read_dir().into_iter().flatten().flatten();
        self.queue.extend(listed.map(|entry| entry.path()));
    }

    fn look_at_file(&mut self, path: &Path, metadata: &Metadata) -> Option<()> {
        let stamp = Stamp {
            inode: platform::inode(metadata),
            mode: platform::mode(metadata).filter(|_| metadata.is_file()),
            created: metadata.created().ok(),
            size: metadata.len(),
            changed: platform::changed_at(metadata),
        };
        let before = self.parent_of(path)?.files.get(path.file_name()?).cloned();
        if before.as_ref().is_some_and(|before| before.settled && before.stamp == stamp) {
            return None;
        }
        let settled = stamp.changed.elapsed().is_ok_and(|age| age > COARSEST_FILE_TIME);
        self.live_bytes -= before.as_ref().map_or(0, Entry::bytes);
        let content = self.copy(path, metadata, before.as_ref()).unwrap_or_else(Content::Skipped);
        let after = Entry { stamp, content, settled };
        self.live_bytes += after.bytes();
        self.entries += usize::from(before.is_none());
        if !self.is_adopting && !before.as_ref().is_some_and(|before| before.is_like(&after)) {
            self.differences.push(Difference::new(path.to_owned(), before, Some(after.clone())));
        }
        self.parent_of(path)?.files.insert(path.file_name()?.to_owned(), after);
        None
    }

    fn copy(
        &mut self,
        path: &Path,
        metadata: &Metadata,
        before: Option<&Entry>,
    ) -> Result<Content, Skip> {
        // The last quarter is for the files that change, which are the likeliest to change again.
        let room =
            self.config.max_bytes - if self.is_adopting { self.config.max_bytes / 4 } else { 0 };
        if (self.secrets)(path) {
            return Err(Skip::Secret);
        } else if metadata.is_symlink() {
            return path.read_link().map(Content::Link).map_err(|_| Skip::Unreadable);
        } else if metadata.len() > self.config.max_file_bytes {
            return Err(Skip::TooLarge);
        } else if self.live_bytes + metadata.len() > room {
            return Err(Skip::Full);
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        let file = platform::open_plain(path).map_err(|_| Skip::Unreadable)?;
        let mut bounded = file.take(self.config.max_file_bytes + 1);
        if bounded.read_to_end(&mut bytes).map_err(|_| Skip::Unreadable)? as u64
            > self.config.max_file_bytes
        {
            return Err(Skip::TooLarge);
        }
        let hash = blake3::hash(&bytes);
        match before.filter(|before| before.hash() == Some(hash)) {
            Some(before) => Ok(before.content.clone()),
            None => self.pack.add(&bytes, hash).map(Content::Copy).map_err(|_| Skip::Full),
        }
    }

    /// Nothing is at `path` any more.
    fn forget(&mut self, path: &Path) {
        let (mut files, mut ignored) = (Vec::new(), Vec::new());
        if let Some((parent, name)) = self.parent_of(path).zip(path.file_name()) {
            ignored.extend(parent.ignored.remove(name).then(|| path.to_owned()));
            parent.folders.remove(name);
            files.extend(parent.files.remove(name).map(|entry| (path.to_owned(), entry)));
        }
        let mut folders = vec![path.to_owned()];
        while let Some(path) = folders.pop() {
            let Some(folder) = self.folders.remove(&path) else { continue };
            if let Some((watcher, watch)) = self.watcher.as_mut().zip(folder.watch) {
                watcher.release(watch, &path);
            }
            self.entries -= 1;
            self.unwatched.remove(&path);
            folders.extend(folder.folders.iter().map(|name| path.join(name)));
            ignored.extend(folder.ignored.iter().map(|name| path.join(name)));
            files.extend(folder.files.into_iter().map(|(name, entry)| (path.join(name), entry)));
            let removed = Difference::new(path, None, None);
            self.differences.push(Difference { folder_mode: folder.mode, ..removed });
        }
        for (path, entry) in files {
            self.entries -= 1;
            self.live_bytes -= entry.bytes();
            self.differences.push(Difference::new(path, Some(entry), None));
        }
        let gone = |path| Difference::new(path, Some(Entry::ignored()), None);
        self.differences.extend(ignored.into_iter().map(gone));
        if path == self.root {
            self.unwatched.insert(path.to_owned());
        }
    }

    /// Moves the copies that are still wanted to a new pack.
    fn compact(&mut self) -> std::io::Result<()> {
        let mut pack = Pack::new(&self.data)?;
        for entry in self.folders.values_mut().flat_map(|folder| folder.files.values_mut()) {
            if let Content::Copy(copy) = &mut entry.content {
                *copy = pack.add(&copy.read()?, copy.hash)?;
            }
        }
        self.pack = pack;
        Ok(())
    }
}

fn rules_of(root: &Path) -> IncrementalIgnore {
    walk_from(ignore_top(root, root)).build_matchers().remove(0)
}

fn is_ignore_file(path: &Path) -> bool {
    IGNORE_FILES.iter().any(|name| path.ends_with(name))
}

fn is_absence(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::NotFound | ErrorKind::NotADirectory)
}
