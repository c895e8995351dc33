//! Extends one locked log, by whole lines or not at all.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use dsh_core::launch::create_private_folder;
use dsh_core::session::{SessionFile, to_jsonl};
use dsh_protocol::events::{SessionEvent, SessionHeader};
use parking_lot::Mutex;

use super::parse::End;
use super::store::Place;

/// A process that was killed while it started a child leaves its locks with that child until exec.
const PATIENCE: Duration = Duration::from_secs(1);

/// A file that no other process can lock, though any can read it.
pub(super) struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough: a child that is between fork and exec shares the lock.
        self.0.unlock().ok();
    }
}

/// Fails with `WouldBlock` if another process holds the file.
pub(super) fn lock(path: &Path) -> io::Result<Locked> {
    let started = Instant::now();
    let file = loop {
        match open_alone(path, &mut OpenOptions::new()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock && started.elapsed() < PATIENCE => {
                std::thread::sleep(PATIENCE / 100);
            }
            opened => break opened?,
        }
    };
    // Whoever held the lock a moment ago may have deleted the file.
    path.metadata().map(|_| file)
}

#[cfg(unix)]
fn open_alone(path: &Path, options: &mut OpenOptions) -> io::Result<Locked> {
    use std::os::unix::fs::OpenOptionsExt;
    let file = options.read(true).write(true).mode(0o600).open(path)?;
    file.try_lock()?;
    Ok(Locked(file))
}

/// A lock would keep readers out on Windows, so the share mode keeps out the writers.
#[cfg(windows)]
fn open_alone(path: &Path, options: &mut OpenOptions) -> io::Result<Locked> {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_READ_AND_DELETE: u32 = 0x1 | 0x4;
    const SHARING_VIOLATION: i32 = 32;
    match options.read(true).write(true).share_mode(SHARE_READ_AND_DELETE).open(path) {
        Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => {
            Err(ErrorKind::WouldBlock.into())
        }
        opened => opened.map(Locked),
    }
}

pub(super) struct LogFile {
    place: Place,
    state: Mutex<State>,
}

enum State {
    Unborn(SessionHeader),
    Open(Writer),
}

struct Writer {
    file: Arc<Locked>,
    end: End,
    /// The file stops at `end`, and its cursor stands there.
    is_tidy: bool,
    /// The folder's entry for the file has reached the disk.
    is_linked: bool,
}

impl LogFile {
    pub(super) fn new(place: Place, header: SessionHeader) -> Self {
        Self { place, state: Mutex::new(State::Unborn(header)) }
    }

    /// A torn tail stays until the first append, so that opening alone changes nothing.
    pub(super) fn resume(place: Place, file: Locked, end: End) -> Self {
        let writer = Writer { file: Arc::new(file), end, is_tidy: false, is_linked: true };
        Self { place, state: Mutex::new(State::Open(writer)) }
    }

    fn folder(&self) -> &Path {
        self.place.log.parent().unwrap_or(Path::new("."))
    }

    /// The log gets its name once it is locked and whole, so nobody finds half a header or fork.
    fn create(&self, lines: &[u8]) -> io::Result<Writer> {
        create_private_folder(self.folder())?;
        let draft = tempfile::Builder::new()
            .make_in(self.folder(), |path| open_alone(path, OpenOptions::new().create_new(true)))?;
        (&draft.as_file().0).write_all(lines)?;
        let file = Arc::new(draft.persist_noclobber(&self.place.log)?);
        let end = End { offset: lines.len() as u64, has_line_break: true };
        Ok(Writer { file, end, is_tidy: true, is_linked: false })
    }
}

impl Writer {
    fn tidy(&mut self) -> io::Result<()> {
        let mut file = &self.file.0;
        file.set_len(self.end.offset)?;
        file.seek(SeekFrom::Start(self.end.offset))?;
        self.is_tidy = true;
        Ok(())
    }

    fn append(&mut self, mut lines: Vec<u8>) -> io::Result<()> {
        if !self.is_tidy {
            self.tidy()?;
        }
        if !self.end.has_line_break {
            lines.insert(0, b'\n');
        }
        if let Err(error) = (&self.file.0).write_all(&lines) {
            self.is_tidy = false;
            self.tidy().ok();
            return Err(error);
        }
        self.end = End { offset: self.end.offset + lines.len() as u64, has_line_break: true };
        Ok(())
    }
}

impl SessionFile for LogFile {
    fn append(&self, events: &[Arc<SessionEvent>]) -> Result<()> {
        let state = &mut *self.state.lock();
        let written = match state {
            State::Open(writer) => writer.append(to_jsonl(None, events)?),
            State::Unborn(header) => {
                let created = self.create(&to_jsonl(Some(header), events)?);
                created.map(|writer| *state = State::Open(writer))
            }
        };
        written.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists if self.place.log.exists() => self.place.taken(),
            _ => self.place.cannot("write", error),
        })
    }

    fn sync(&self) -> Result<()> {
        // Appends go on while the disk works.
        let (file, was_linked) = match &mut *self.state.lock() {
            State::Unborn(_) => return Ok(()),
            State::Open(writer) => {
                (writer.file.clone(), std::mem::replace(&mut writer.is_linked, true))
            }
        };
        if !was_linked {
            // Not every system can sync a folder.
            File::open(self.folder()).and_then(|folder| folder.sync_all()).ok();
        }
        file.0.sync_data().map_err(|error| self.place.cannot("save", error))
    }
}
