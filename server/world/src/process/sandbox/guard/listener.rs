//! The kernel's side of the guard: system calls that wait for an answer.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use anyhow::Result;
use seccompiler::{SeccompAction, SeccompRule};

pub(super) struct Listener(OwnedFd);

/// A system call that waits. Each way to answer it consumes it.
pub(super) struct Request<'a> {
    listener: &'a Listener,
    notice: libc::seccomp_notif,
}

impl Listener {
    /// From now on these calls wait, in the calling thread and its future children.
    pub(super) fn install(calls: BTreeMap<i64, Vec<SeccompRule>>) -> Result<Self> {
        const SWITCH_DIRECTLY: libc::c_ulong = 1;
        let mut filter = super::super::landlock::compile(calls, SeccompAction::Trace(0))?;
        // seccompiler has no action that notifies, and it kills 32-bit programs.
        let returns = (libc::BPF_RET | libc::BPF_K) as u16;
        for instruction in filter.iter_mut().filter(|each| each.code == returns) {
            instruction.k = match instruction.k {
                libc::SECCOMP_RET_TRACE => libc::SECCOMP_RET_USER_NOTIF,
                _ => libc::SECCOMP_RET_ALLOW,
            };
        }
        let (len, filter) = (filter.len() as u16, filter.as_mut_ptr().cast());
        let program = libc::sock_fprog { len, filter };
        let attempt = |flags: libc::c_ulong| {
            let (mode, flags) =
                (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | flags);
            // SAFETY: `program` points to a live filter, and the result is a new descriptor.
            unsafe {
                match libc::syscall(libc::SYS_seccomp, mode, flags, &program) {
                    -1 => Err(io::Error::last_os_error()),
                    listener => Ok(OwnedFd::from_raw_fd(listener as i32)),
                }
            }
        };
        // With this flag no signal makes a program repeat a call that the deputy has carried out.
        // Every kernel with enough of Landlock has it.
        let fd = attempt(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| attempt(0))?;
        // SAFETY: the request takes a number. Kernels before 6.6 refuse it, and are only slower.
        unsafe {
            libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SWITCH_DIRECTLY)
        };
        Ok(Self(fd))
    }

    pub(super) fn next(&self) -> Option<Request<'_>> {
        loop {
            // SAFETY: the kernel wants this plain struct zeroed, and fills it.
            let (received, notice) = unsafe {
                let mut notice: libc::seccomp_notif = std::mem::zeroed();
                (
                    libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice),
                    notice,
                )
            };
            if received == 0 {
                return Some(Request { listener: self, notice });
            }
            let errno = io::Error::last_os_error().raw_os_error();
            errno.filter(|errno| matches!(*errno, libc::EINTR | libc::ENOENT))?;
        }
    }
}

impl Request<'_> {
    pub(super) fn pid(&self) -> u32 {
        self.notice.pid
    }

    pub(super) fn data(&self) -> &libc::seccomp_data {
        &self.notice.data
    }

    /// Leaves the call to the kernel.
    pub(super) fn pass(self) {
        self.answer(0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    pub(super) fn fail(self, errno: i32) {
        self.answer(0, -errno, 0);
    }

    pub(super) fn succeed(self) {
        self.answer(0, 0, 0);
    }

    /// Makes `file` the call's result.
    pub(super) fn give(self, file: OwnedFd, closes_on_exec: bool) {
        let gift = libc::seccomp_notif_addfd {
            id: self.notice.id,
            flags: 0,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        let listener = self.listener.0.as_raw_fd();
        // SAFETY: the request reads exactly this struct.
        match unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &gift) } {
            -1 => self.fail(io::Error::last_os_error().raw_os_error().unwrap_or(libc::EMFILE)),
            number => {
                // Closed first, since a file that is open for writing cannot be run.
                drop(file);
                self.answer(number.into(), 0, 0);
            }
        }
    }

    fn answer(self, val: i64, error: i32, flags: u32) {
        let response = libc::seccomp_notif_resp { id: self.notice.id, val, error, flags };
        let listener = self.listener.0.as_raw_fd();
        // SAFETY: the request reads exactly this struct.
        unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
    }
}
