//! What files have on some systems only.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::time::Duration;

/// File times come from a clock that lags by up to a timer tick.
pub(super) const CLOCK_SLACK: Duration = Duration::from_millis(10);

pub(super) use system::*;

#[cfg(unix)]
mod system {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
    use std::time::{SystemTime, UNIX_EPOCH};

    use rustix::fs::OFlags;

    use super::{Duration, File, Metadata, Path, io};

    pub(crate) fn mode(metadata: &Metadata) -> Option<u32> {
        Some(metadata.mode() & 0o7777)
    }

    pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode))
    }

    pub(crate) fn inode(metadata: &Metadata) -> u64 {
        metadata.ino()
    }

    /// Unlike the time of modification, a program cannot set this back.
    pub(crate) fn changed_at(metadata: &Metadata) -> SystemTime {
        UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
    }

    pub(crate) fn link(target: &str, path: &Path) -> io::Result<()> {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        std::os::unix::fs::symlink(target, path)
    }

    /// Neither follows a link nor waits for a pipe that has just taken the file's place.
    pub(crate) fn open_plain(path: &Path) -> io::Result<File> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
        File::options().read(true).custom_flags(flags.bits() as i32).open(path)
    }
}

#[cfg(windows)]
mod system {
    use std::time::{SystemTime, UNIX_EPOCH};

    use super::{File, Metadata, Path, io};

    pub(crate) fn mode(_: &Metadata) -> Option<u32> {
        None
    }

    pub(crate) fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn inode(metadata: &Metadata) -> u64 {
        std::os::windows::fs::MetadataExt::creation_time(metadata)
    }

    pub(crate) fn changed_at(metadata: &Metadata) -> SystemTime {
        metadata.modified().unwrap_or(UNIX_EPOCH)
    }

    pub(crate) fn link(target: &str, path: &Path) -> io::Result<()> {
        std::os::windows::fs::symlink_file(target, path)
    }

    pub(crate) fn open_plain(path: &Path) -> io::Result<File> {
        File::open(path)
    }
}
