//! The private temporary folders. A server locks its own while it needs it, so one with no lock
//! was left by a server that was killed.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Result, ensure};
use dsh_core::launch::create_private_folder;

use crate::process::{TEMP_PREFIX, temp_base};

/// The folder of one scope.
pub(super) struct Folder {
    pub(super) path: PathBuf,
    _base: File,
}

impl Folder {
    /// Makes it, or makes it again if a cleaner of `/tmp` has been there.
    pub(super) fn ensure(scope: &str) -> Result<Self> {
        static SWEPT: Once = Once::new();
        let folder = Self { _base: lock_base()?, path: temp_base().join(scope) };
        create_private_folder(&folder.path)?;
        SWEPT.call_once(|| _ = std::thread::Builder::new().spawn(remove_abandoned));
        Ok(folder)
    }

    pub(super) fn remove(self) {
        remove_all(&self.path);
    }
}

fn lock_base() -> Result<File> {
    loop {
        create_private_folder(temp_base())?;
        let base = match File::open(temp_base()) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            opened => opened?,
        };
        base.lock_shared()?;
        // Until the lock was ours, another server could take the folder for abandoned.
        let locked = base.metadata()?.ino();
        if temp_base().metadata().is_ok_and(|named| named.ino() == locked) {
            ensure!(is_own_folder(temp_base()), "it belongs to another user");
            base.set_permissions(Permissions::from_mode(0o700))?;
            return Ok(base);
        }
    }
}

fn is_own_folder(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    path.symlink_metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == user)
}

fn remove_abandoned() {
    let entries = temp_base().parent().and_then(|temp| temp.read_dir().ok());
    for entry in entries.into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(TEMP_PREFIX.as_bytes()) {
            remove_unless_locked(&entry.path());
        }
    }
}

pub(super) fn remove_unless_locked(base: &Path) {
    if is_own_folder(base)
        && let Ok(folder) = File::open(base)
        && folder.try_lock().is_ok()
    {
        remove_all(base);
    }
}

/// Also what a command made read-only, as Go does with its modules.
fn remove_all(folder: &Path) {
    if fs::remove_dir_all(folder).is_ok() {
        return;
    }
    let mut closed = vec![folder.to_owned()];
    while let Some(folder) = closed.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700)).ok();
        let entries = folder.read_dir().into_iter().flatten().flatten();
        closed.extend(entries.map(|entry| entry.path()).filter(|path| is_own_folder(path)));
    }
    fs::remove_dir_all(folder).ok();
}
