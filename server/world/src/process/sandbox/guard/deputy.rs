//! Makes a change on a command's behalf. It follows no link, so it touches the very paths that
//! were judged, whatever the command does meanwhile.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, RenameFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::call::Call;
use super::listener::Request;

/// Opening a named pipe waits for its reader, whose own call needs the guard.
pub(super) fn would_wait(call: &Call) -> bool {
    let Call::Open { path, .. } = call else { return false };
    path.symlink_metadata().is_ok_and(|file| file.file_type().is_fifo())
}

pub(super) fn serve(request: Request<'_>, call: &Call) {
    let closes_on_exec = matches!(call, Call::Open { flags, .. } if flags & libc::O_CLOEXEC != 0);
    match carry_out(request.pid(), call) {
        Ok(Some(file)) => request.give(file, closes_on_exec),
        Ok(None) => request.succeed(),
        Err(errno) => request.fail(errno.raw_os_error()),
    }
}

fn carry_out(pid: u32, call: &Call) -> Result<Option<OwnedFd>> {
    match call {
        Call::Open { path, flags, mode } => {
            let flags = OFlags::from_bits_retain(*flags as u32);
            let mode =
                if flags.contains(OFlags::CREATE) { masked(pid, *mode) } else { Mode::empty() };
            return open(path, flags, mode).map(Some);
        }
        Call::Truncate { path, length } => {
            fs::ftruncate(open(path, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty())?, *length)?;
        }
        Call::MakeFolder { path, mode } => {
            let (folder, name) = reach(path)?;
            fs::mkdirat(folder, name, masked(pid, *mode))?;
        }
        Call::Symlink { text, path } => {
            let (folder, name) = reach(path)?;
            fs::symlinkat(text, folder, name)?;
        }
        Call::Link { from, to } => {
            let (from, to) = (reach(from)?, reach(to)?);
            fs::linkat(from.0, from.1, to.0, to.1, AtFlags::empty())?;
        }
        Call::Rename { from, to, flags } => {
            let (from, to) = (reach(from)?, reach(to)?);
            fs::renameat_with(from.0, from.1, to.0, to.1, RenameFlags::from_bits_retain(*flags))?;
        }
        Call::Remove { path, flags } => {
            let (folder, name) = reach(path)?;
            fs::unlinkat(folder, name, AtFlags::from_bits_retain(*flags))?;
        }
        Call::Read { .. } | Call::Chmod { .. } | Call::MakeNode { .. } | Call::Unchecked => {
            return Err(Errno::NOSYS);
        }
    }
    Ok(None)
}

fn open(path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    // An unnamed file could not be given a name later. Programs then make a named one.
    if flags.contains(OFlags::TMPFILE) {
        return Err(Errno::OPNOTSUPP);
    }
    let (folder, name) = reach(path)?;
    fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC, mode)
}

/// The folder of `path`, and its last name with any final slash.
fn reach(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let bytes = path.as_os_str().as_bytes();
    let name = &bytes[bytes.len() - name.len() - usize::from(bytes.ends_with(b"/"))..];
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = fs::openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    Ok((folder, OsStr::from_bytes(name)))
}

/// `mode` under the command's own umask.
fn masked(pid: u32, mode: u32) -> Mode {
    let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let mask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    let mask = mask.and_then(|mask| u32::from_str_radix(mask.trim(), 8).ok());
    Mode::from_bits_truncate(mode & !mask.unwrap_or(0o077))
}
