//! The system calls that name paths, read from the process that makes them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{ErrorKind, IoSliceMut};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

/// Each path is canonical but for its last name, and keeps a final slash.
pub(super) enum Call {
    Read {
        path: PathBuf,
    },
    /// To write or to create.
    Open {
        path: PathBuf,
        flags: i32,
        mode: u32,
    },
    Truncate {
        path: PathBuf,
        length: u64,
    },
    Chmod {
        path: PathBuf,
    },
    MakeFolder {
        path: PathBuf,
        mode: u32,
    },
    MakeNode {
        path: PathBuf,
    },
    Symlink {
        text: PathBuf,
        path: PathBuf,
    },
    Link {
        from: PathBuf,
        to: PathBuf,
    },
    Rename {
        from: PathBuf,
        to: PathBuf,
        flags: u32,
    },
    Remove {
        path: PathBuf,
        flags: u32,
    },
    /// `openat2` or io_uring, which programs do without, since older kernels lack them.
    Unchecked,
}

/// Why there is nothing to judge.
pub(super) enum Unresolved {
    /// A folder on the way is missing, below this canonical one.
    NoFolder {
        below: PathBuf,
    },
    Other,
}

type Resolved<T> = Result<T, Unresolved>;

#[derive(Clone, Copy)]
enum Kind {
    Open,
    Unchecked,
    Truncate,
    Chmod,
    Mkdir,
    Mknod,
    Symlink,
    Link,
    Rename,
    Unlink,
    #[cfg(target_arch = "x86_64")]
    Creat,
    #[cfg(target_arch = "x86_64")]
    Rmdir,
}

/// A system call, whether a folder comes before each of its paths, and how many arguments it has.
type Signature = (libc::c_long, Kind, bool, usize);

const SIGNATURES: &[Signature] = &[
    (libc::SYS_openat, Kind::Open, true, 4),
    (libc::SYS_openat2, Kind::Unchecked, false, 0),
    (libc::SYS_io_uring_setup, Kind::Unchecked, false, 0),
    (libc::SYS_truncate, Kind::Truncate, false, 2),
    (libc::SYS_fchmodat, Kind::Chmod, true, 3),
    (libc::SYS_mkdirat, Kind::Mkdir, true, 3),
    (libc::SYS_mknodat, Kind::Mknod, true, 4),
    (libc::SYS_symlinkat, Kind::Symlink, true, 3),
    (libc::SYS_linkat, Kind::Link, true, 5),
    (libc::SYS_renameat2, Kind::Rename, true, 5),
    (libc::SYS_unlinkat, Kind::Unlink, true, 3),
];

#[cfg(target_arch = "x86_64")]
const OLD_SIGNATURES: &[Signature] = &[
    (libc::SYS_open, Kind::Open, false, 3),
    (libc::SYS_creat, Kind::Creat, false, 2),
    (libc::SYS_chmod, Kind::Chmod, false, 2),
    (libc::SYS_mkdir, Kind::Mkdir, false, 2),
    (libc::SYS_mknod, Kind::Mknod, false, 3),
    (libc::SYS_symlink, Kind::Symlink, false, 2),
    (libc::SYS_link, Kind::Link, false, 2),
    (libc::SYS_rename, Kind::Rename, false, 2),
    (libc::SYS_renameat, Kind::Rename, true, 4),
    (libc::SYS_unlink, Kind::Unlink, false, 1),
    (libc::SYS_rmdir, Kind::Rmdir, false, 1),
];
/// The C library of these machines renames with `renameat`, which `libc` does not name there.
#[cfg(not(target_arch = "x86_64"))]
const OLD_SIGNATURES: &[Signature] = &[(38, Kind::Rename, true, 4)];

const MAX_LINKS: usize = 40;

/// The calls that need a judge. With `only_new`, mounts cover every path that exists.
pub(super) fn watched(only_new: bool) -> Result<BTreeMap<i64, Vec<SeccompRule>>> {
    let mut calls = BTreeMap::new();
    for &(number, kind, has_folders, _) in SIGNATURES.iter().chain(OLD_SIGNATURES) {
        let rules = match kind {
            Kind::Open if only_new => {
                let (flags, create) = (1 + u8::from(has_folders), libc::O_CREAT as u64);
                let (length, creates) = (SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(create));
                vec![SeccompRule::new(vec![SeccompCondition::new(
                    flags, length, creates, create,
                )?])?]
            }
            Kind::Chmod | Kind::Unlink if only_new => continue,
            #[cfg(target_arch = "x86_64")]
            Kind::Rmdir if only_new => continue,
            _ => Vec::new(),
        };
        calls.insert(number, rules);
    }
    Ok(calls)
}

impl Call {
    pub(super) fn decode(pid: u32, data: &libc::seccomp_data) -> Resolved<Self> {
        let mut all = SIGNATURES.iter().chain(OLD_SIGNATURES);
        let signature = all.find(|signature| signature.0 == libc::c_long::from(data.nr));
        let &(_, kind, has_folders, count) = signature.ok_or(Unresolved::Other)?;
        let mut next = Arguments { pid, has_folders, rest: data.args[..count].iter() };
        Ok(match kind {
            Kind::Open => Self::open(pid, &next.path()?, next.int() as i32, next.int())?,
            Kind::Unchecked => Self::Unchecked,
            Kind::Truncate => {
                Self::Truncate { path: target_of(pid, &next.path()?)?, length: next.number() }
            }
            Kind::Chmod => Self::Chmod { path: existing(&next.path()?)? },
            Kind::Mkdir => Self::MakeFolder { path: next.name()?, mode: next.int() },
            Kind::Mknod => Self::MakeNode { path: next.name()? },
            Kind::Symlink => Self::Symlink { text: next.text()?, path: next.name()? },
            Kind::Link => {
                let (from, to) = (next.path()?, next.name()?);
                let follows = next.int() as i32 & libc::AT_SYMLINK_FOLLOW != 0;
                let from = if follows { target_of(pid, &from) } else { name_of(&from) };
                Self::Link { from: from?, to }
            }
            Kind::Rename => {
                Self::Rename { from: next.name()?, to: next.name()?, flags: next.int() }
            }
            Kind::Unlink => Self::Remove { path: next.name()?, flags: next.int() },
            #[cfg(target_arch = "x86_64")]
            Kind::Creat => {
                let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC;
                Self::open(pid, &next.path()?, flags, next.int())?
            }
            #[cfg(target_arch = "x86_64")]
            Kind::Rmdir => Self::Remove { path: next.name()?, flags: libc::AT_REMOVEDIR as u32 },
        })
    }

    fn open(pid: u32, path: &Path, flags: i32, mode: u32) -> Resolved<Self> {
        let has = |all: i32| flags & all == all;
        let path = if has(libc::O_PATH) {
            return Err(Unresolved::Other);
        } else if flags & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) == 0 {
            return Ok(Self::Read { path: existing(path)? });
        } else if has(libc::O_TMPFILE) {
            existing(path)?.join("unnamed")
        } else if has(libc::O_NOFOLLOW) || has(libc::O_CREAT | libc::O_EXCL) {
            name_of(path)?
        } else {
            target_of(pid, path)?
        };
        Ok(Self::Open { path, flags, mode })
    }

    /// The paths for which Landlock would want a right to write. Pipes and sockets hold no code.
    pub(super) fn changed_paths(&self) -> Vec<&Path> {
        match self {
            Self::Read { .. } | Self::Chmod { .. } | Self::MakeNode { .. } | Self::Unchecked => {
                Vec::new()
            }
            Self::Open { path, .. }
            | Self::Truncate { path, .. }
            | Self::MakeFolder { path, .. }
            | Self::Symlink { path, .. }
            | Self::Remove { path, .. } => vec![path],
            Self::Link { from, to } | Self::Rename { from, to, .. } => vec![from, to],
        }
    }
}

/// A call's arguments, taken in order.
struct Arguments<'a> {
    pid: u32,
    has_folders: bool,
    rest: std::slice::Iter<'a, u64>,
}

impl Arguments<'_> {
    /// 0 for flags that an older form of the call lacks.
    fn number(&mut self) -> u64 {
        self.rest.next().copied().unwrap_or(0)
    }

    fn int(&mut self) -> u32 {
        self.number() as u32
    }

    fn text(&mut self) -> Resolved<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let (local, length) = ([IoSliceMut::new(&mut bytes)], libc::PATH_MAX as usize);
        let remote = libc::iovec { iov_base: self.number() as *mut _, iov_len: length };
        let pid = self.pid as i32;
        // SAFETY: an `IoSliceMut` is an `iovec`, and the kernel writes within it.
        let count = unsafe { libc::process_vm_readv(pid, local.as_ptr().cast(), 1, &remote, 1, 0) };
        let end = memchr::memchr(0, &bytes[..count.max(0) as usize]).ok_or(Unresolved::Other)?;
        Ok(OsStr::from_bytes(&bytes[..end]).into())
    }

    fn path(&mut self) -> Resolved<PathBuf> {
        let folder = if self.has_folders { self.int() as i32 } else { libc::AT_FDCWD };
        Ok(as_seen_by(self.pid, folder, &self.text()?))
    }

    fn name(&mut self) -> Resolved<PathBuf> {
        name_of(&self.path()?)
    }
}

fn as_seen_by(pid: u32, folder: i32, path: &Path) -> PathBuf {
    let process = PathBuf::from(format!("/proc/{pid}"));
    match (path.strip_prefix("/proc/self"), path.strip_prefix("/dev/fd")) {
        (Ok(rest), _) => process.join(rest),
        (_, Ok(rest)) => process.join("fd").join(rest),
        _ if folder == libc::AT_FDCWD => process.join("cwd").join(path),
        _ => process.join(format!("fd/{folder}")).join(path),
    }
}

fn existing(path: &Path) -> Resolved<PathBuf> {
    path.canonicalize().or(Err(Unresolved::Other))
}

/// The entry itself, be it a link or missing. `a/.` and `a/..` name none that could be changed.
fn name_of(path: &Path) -> Resolved<PathBuf> {
    let bytes = path.as_os_str().as_bytes();
    let last = bytes.rsplit(|byte| *byte == b'/').find(|name| !name.is_empty());
    let parts = path.parent().zip(path.file_name()).filter(|_| last != Some(b"."));
    let (folder, name) = parts.ok_or(Unresolved::Other)?;
    match folder.canonicalize() {
        Ok(folder) if bytes.ends_with(b"/") => Ok(folder.join(name).join("")),
        Ok(folder) => Ok(folder.join(name)),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let below = folder.ancestors().skip(1).find_map(|up| up.canonicalize().ok());
            Err(Unresolved::NoFolder { below: below.unwrap_or_default() })
        }
        Err(_) => Err(Unresolved::Other),
    }
}

/// Where a write would land, also through a dangling link.
fn target_of(pid: u32, path: &Path) -> Resolved<PathBuf> {
    let mut entry = name_of(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(text) = entry.read_link() else { break };
        entry = name_of(&as_seen_by(pid, libc::AT_FDCWD, &entry.with_file_name(text)))?;
    }
    Ok(entry)
}
