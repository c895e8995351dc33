//! Checks paths as commands use them, through seccomp's user notification.
//!
//! It enforces what a backend cannot express. A mount cannot cover a file that does not exist, and
//! Landlock cannot take a right back inside a folder. It stops scripts and mistakes, but a program
//! can change a path between the check and the use.

use std::ffi::OsStr;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

use super::Backend;
use super::layout::{Layout, Rule};

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// With the index of the flags.
    Open(usize),
    Write,
    Create,
    /// The target of a rename.
    Replace,
    /// Removed, renamed or given a second name.
    Take,
    Chmod,
}

/// A system call, the index of its folder argument, that of its path, and what it does there.
type Operand = (libc::c_long, Option<usize>, usize, Use);

const OPERANDS: &[Operand] = &[
    (libc::SYS_openat, Some(0), 1, Use::Open(2)),
    (libc::SYS_mkdirat, Some(0), 1, Use::Create),
    (libc::SYS_mknodat, Some(0), 1, Use::Create),
    (libc::SYS_symlinkat, Some(1), 2, Use::Create),
    (libc::SYS_linkat, Some(0), 1, Use::Take),
    (libc::SYS_linkat, Some(2), 3, Use::Create),
    (libc::SYS_renameat2, Some(0), 1, Use::Take),
    (libc::SYS_renameat2, Some(2), 3, Use::Replace),
    (libc::SYS_unlinkat, Some(0), 1, Use::Take),
    (libc::SYS_truncate, None, 0, Use::Write),
    (libc::SYS_fchmodat, Some(0), 1, Use::Chmod),
];

#[cfg(target_arch = "x86_64")]
const OLD_OPERANDS: &[Operand] = &[
    (libc::SYS_open, None, 0, Use::Open(1)),
    (libc::SYS_creat, None, 0, Use::Write),
    (libc::SYS_mkdir, None, 0, Use::Create),
    (libc::SYS_mknod, None, 0, Use::Create),
    (libc::SYS_symlink, None, 1, Use::Create),
    (libc::SYS_link, None, 0, Use::Take),
    (libc::SYS_link, None, 1, Use::Create),
    (libc::SYS_rename, None, 0, Use::Take),
    (libc::SYS_rename, None, 1, Use::Replace),
    (libc::SYS_renameat, Some(0), 1, Use::Take),
    (libc::SYS_renameat, Some(2), 3, Use::Replace),
    (libc::SYS_unlink, None, 0, Use::Take),
    (libc::SYS_rmdir, None, 0, Use::Take),
    (libc::SYS_chmod, None, 0, Use::Chmod),
];
/// The C library of these machines renames with `renameat`, which `libc` does not name there.
#[cfg(not(target_arch = "x86_64"))]
const OLD_OPERANDS: &[Operand] = &[(38, Some(0), 1, Use::Take), (38, Some(2), 3, Use::Replace)];

const MAX_LINKS: usize = 40;

struct Guard {
    /// Whether mounts already cover every path that exists.
    only_new: bool,
    layout: Layout,
}

/// Guards the calling thread and its future children, from a thread of its own.
pub(super) fn start(backend: Backend, layout: Layout) -> Result<()> {
    let tracing = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    ensure!(tracing.trim() < "2", "`kernel.yama.ptrace_scope` keeps dsh from checking paths");
    let guard = Guard { only_new: backend == Backend::Bubblewrap, layout };
    let filter = guard.filter()?;
    let (hand_over, listener) = std::sync::mpsc::channel();
    // Started first, so that the filter does not apply to it.
    std::thread::Builder::new().spawn(move || listener.recv().map(|fd| guard.serve(&fd)))?;
    Ok(hand_over.send(install(filter).context("seccomp's user notification is not available")?)?)
}

fn install(mut filter: seccompiler::BpfProgram) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr().cast() };
    let attempt = |flags: libc::c_ulong| {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | flags;
        // SAFETY: `program` points to a live filter, and the result is a new descriptor.
        unsafe {
            match libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) {
                -1 => Err(io::Error::last_os_error()),
                listener => Ok(OwnedFd::from_raw_fd(listener as i32)),
            }
        }
    };
    attempt(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| attempt(0))
}

impl Guard {
    fn operands(&self) -> impl Iterator<Item = &Operand> {
        let all = OPERANDS.iter().chain(OLD_OPERANDS);
        all.filter(|(.., usage)| !(self.only_new && matches!(usage, Use::Take | Use::Chmod)))
    }

    fn filter(&self) -> Result<seccompiler::BpfProgram> {
        let calls = self.operands().map(|&(call, .., usage)| match usage {
            Use::Open(flags) if self.only_new => {
                let (create, length) = (libc::O_CREAT as u64, SeccompCmpArgLen::Dword);
                let creates = SeccompCmpOp::MaskedEq(create);
                let condition = SeccompCondition::new(flags as u8, length, creates, create)?;
                Ok((call, vec![SeccompRule::new(vec![condition])?]))
            }
            _ => Ok((call, Vec::new())),
        });
        let calls = calls.collect::<Result<_>>()?;
        let mut filter = super::landlock::compile(calls, SeccompAction::Trace(0))?;
        // seccompiler has no action that notifies, and it kills 32-bit programs.
        let returns = (libc::BPF_RET | libc::BPF_K) as u16;
        for instruction in filter.iter_mut().filter(|each| each.code == returns) {
            instruction.k = match instruction.k {
                libc::SECCOMP_RET_TRACE => libc::SECCOMP_RET_USER_NOTIF,
                _ => libc::SECCOMP_RET_ALLOW,
            };
        }
        Ok(filter)
    }

    fn serve(&self, listener: &OwnedFd) {
        const SET_FLAGS: libc::Ioctl = libc::_IOW::<u64>(b'!' as u32, 4);
        const SWITCH_DIRECTLY: libc::c_ulong = 1;
        let listener = listener.as_raw_fd();
        // SAFETY: the request takes a number. Kernels before 6.6 refuse it, and are only slower.
        unsafe { libc::ioctl(listener, SET_FLAGS, SWITCH_DIRECTLY) };
        loop {
            // SAFETY: the kernel wants this plain struct zeroed, and fills it.
            let (received, request) = unsafe {
                let mut request: libc::seccomp_notif = std::mem::zeroed();
                (libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request), request)
            };
            if received != 0 {
                match io::Error::last_os_error().raw_os_error() {
                    Some(libc::EINTR | libc::ENOENT) => continue,
                    _ => return,
                }
            }
            let (error, flags) = match self.refusal(&request) {
                Some(errno) => (-errno, 0),
                None => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            };
            let response = libc::seccomp_notif_resp { id: request.id, val: 0, error, flags };
            // SAFETY: the request reads exactly this struct.
            unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
        }
    }

    fn refusal(&self, request: &libc::seccomp_notif) -> Option<i32> {
        let (pid, arguments) = (request.pid, request.data.args);
        let mut operands =
            self.operands().filter(|each| each.0 == libc::c_long::from(request.data.nr));
        operands.find_map(|&(_, folder, path, usage)| {
            let folder = folder.map_or(libc::AT_FDCWD, |index| arguments[index] as i32);
            let path = as_seen_by(pid, folder, &read_path(pid, arguments[path])?);
            let writing = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
            match usage {
                Use::Open(flags) if arguments[flags] as i32 & libc::O_PATH != 0 => None,
                Use::Open(flags) if arguments[flags] as i32 & writing == 0 => {
                    self.refuse_read(pid, &path.canonicalize().ok()?)
                }
                Use::Create if path.symlink_metadata().is_ok() => None,
                Use::Create | Use::Replace | Use::Take => {
                    self.refuse_change(&name_of(&path)?, usage)
                }
                Use::Open(_) | Use::Write | Use::Chmod => {
                    self.refuse_change(&target_of(pid, &path)?, usage)
                }
            }
        })
    }

    fn refuse_read(&self, pid: u32, path: &Path) -> Option<i32> {
        let is_git = || {
            Path::new(&format!("/proc/{pid}/exe"))
                .read_link()
                .is_ok_and(|program| program.ends_with("git"))
        };
        match self.layout.rule(path) {
            Rule::Write | Rule::Read => None,
            Rule::StandIn(_) if is_git() => None,
            Rule::StandIn(_) | Rule::Hide => Some(libc::EACCES),
        }
    }

    fn refuse_change(&self, path: &Path, usage: Use) -> Option<i32> {
        let holds_protected = || self.layout.inside(path).any(|(_, rule)| *rule == Rule::Read);
        match self.layout.deepest(path) {
            Some(Rule::Hide | Rule::StandIn(_)) => Some(libc::EACCES),
            Some(Rule::Read) => Some(libc::EROFS),
            Some(Rule::Write) if matches!(usage, Use::Take | Use::Replace) && holds_protected() => {
                Some(libc::EROFS)
            }
            None if usage == Use::Chmod && !path.starts_with("/dev") => Some(libc::EROFS),
            Some(Rule::Write) | None => None,
        }
    }
}

fn read_path(pid: u32, address: u64) -> Option<PathBuf> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let (local, length) = ([IoSliceMut::new(&mut bytes)], libc::PATH_MAX as usize);
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: length };
    // SAFETY: an `IoSliceMut` is an `iovec`, and the kernel writes within it.
    let count =
        unsafe { libc::process_vm_readv(pid as i32, local.as_ptr().cast(), 1, &remote, 1, 0) };
    let bytes = &bytes[..usize::try_from(count).ok()?];
    Some(OsStr::from_bytes(&bytes[..memchr::memchr(0, bytes)?]).into())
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

/// The canonical path of the entry itself, be it a link or missing.
fn name_of(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Where a write would land, also through a dangling link.
fn target_of(pid: u32, path: &Path) -> Option<PathBuf> {
    let follow = |link: &PathBuf| {
        name_of(&as_seen_by(pid, libc::AT_FDCWD, &link.with_file_name(link.read_link().ok()?)))
    };
    std::iter::successors(name_of(path), follow).take(MAX_LINKS).last()
}
