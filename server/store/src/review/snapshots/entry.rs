//! What a snapshot knows of one file.

use std::path::PathBuf;
use std::time::SystemTime;

use super::pack::Copy;

/// Why a file has no copy.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Skip {
    Secret,
    Ignored,
    TooLarge,
    Full,
    Unreadable,
}

#[derive(Clone)]
pub(super) enum Content {
    Copy(Copy),
    Link(PathBuf),
    Skipped(Skip),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    pub(super) inode: u64,
    pub(super) mode: Option<u32>,
    pub(super) created: Option<SystemTime>,
    pub(super) size: u64,
    pub(super) changed: SystemTime,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) stamp: Stamp,
    pub(super) content: Content,
    /// Whether any further change must show in the stamp.
    pub(super) settled: bool,
}

#[derive(Clone)]
pub(super) struct Difference {
    pub(super) path: PathBuf,
    pub(super) before: Option<Entry>,
    pub(super) after: Option<Entry>,
    /// A folder with this mode was here, and is gone.
    pub(super) folder_mode: Option<u32>,
}

impl Difference {
    pub(super) fn new(path: PathBuf, before: Option<Entry>, after: Option<Entry>) -> Self {
        Self { path, before, after, folder_mode: None }
    }
}

impl Entry {
    /// All that is known of an ignored file or folder is that it was there.
    pub(super) fn ignored() -> Self {
        let changed = SystemTime::UNIX_EPOCH;
        let stamp = Stamp { inode: 0, mode: None, created: None, size: 0, changed };
        Self { stamp, content: Content::Skipped(Skip::Ignored), settled: true }
    }

    pub(super) fn skip(&self) -> Option<Skip> {
        if let Content::Skipped(skip) = self.content { Some(skip) } else { None }
    }

    pub(super) fn bytes(&self) -> u64 {
        if let Content::Copy(copy) = &self.content { copy.length } else { 0 }
    }

    pub(super) fn hash(&self) -> Option<blake3::Hash> {
        if let Content::Copy(copy) = &self.content { Some(copy.hash) } else { None }
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        match (&self.content, &other.content) {
            (Content::Copy(a), Content::Copy(b)) => {
                a.hash == b.hash && self.stamp.mode == other.stamp.mode
            }
            (Content::Link(a), Content::Link(b)) => a == b,
            _ => self.stamp == other.stamp,
        }
    }
}
