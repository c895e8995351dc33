//! Copies of files, in one owner-only file that has no name, so it goes when the process does.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) struct Pack {
    file: Arc<Mutex<File>>,
    pub(super) length: u64,
}

#[derive(Clone)]
pub(super) struct Copy {
    file: Arc<Mutex<File>>,
    offset: u64,
    pub(super) length: u64,
    pub(super) hash: blake3::Hash,
}

impl Pack {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        // A profile that stores nothing has no data folder.
        let file =
            if folder.is_dir() { tempfile::tempfile_in(folder) } else { tempfile::tempfile() }?;
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        Ok(Self { file: Arc::new(Mutex::new(file)), length: 0 })
    }

    pub(super) fn add(&mut self, bytes: &[u8], hash: blake3::Hash) -> io::Result<Copy> {
        let (offset, length, mut file) = (self.length, bytes.len() as u64, self.file.lock());
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)?;
        self.length += length;
        Ok(Copy { file: self.file.clone(), offset, length, hash })
    }
}

impl Copy {
    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        let (mut bytes, mut file) = (vec![0; self.length as usize], self.file.lock());
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
