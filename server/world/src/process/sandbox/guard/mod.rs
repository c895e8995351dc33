//! Judges paths as commands use them, through seccomp's user notification.
//!
//! It adds what a backend cannot express. A mount cannot cover a file that does not exist, and
//! Landlock cannot take a right back inside a folder.
//!
//! A program can change a path between this check and the kernel's use of it. So Landlock lets no
//! command make a name in a folder that holds protected paths, and the guard makes it instead.
//! Where no mounts cover what exists, the same goes for every change.

mod call;
mod deputy;
mod listener;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::Backend;
use super::layout::{Layout, Rule};
use call::{Call, Unresolved};
use listener::Listener;

struct Judge {
    layout: Layout,
    /// The folders where Landlock leaves changes to the guard.
    guarded: Vec<PathBuf>,
}

/// Guards the calling thread and its future children, from a thread of its own.
pub(super) fn start(backend: Backend, layout: Layout, guarded: Vec<PathBuf>) -> Result<()> {
    let tracing = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    ensure!(tracing.trim() < "2", "`kernel.yama.ptrace_scope` keeps dsh from checking paths");
    let judge = Judge { layout, guarded };
    let (hand_over, listener) = std::sync::mpsc::channel();
    // Started first, so that the filter does not apply to it.
    std::thread::Builder::new().spawn(move || listener.recv().map(|it| judge.serve(&it)))?;
    let listener = Listener::install(call::watched(backend == Backend::Bubblewrap)?);
    Ok(hand_over.send(listener.context("seccomp's user notification is not available")?)?)
}

impl Judge {
    fn serve(&self, listener: &Listener) {
        std::thread::scope(|threads| {
            while let Some(request) = listener.next() {
                let pid = request.pid();
                match Call::decode(pid, request.data()) {
                    Ok(call) => match self.refusal(pid, &call) {
                        Some(errno) => request.fail(errno),
                        None if !self.is_for_deputy(&call) => request.pass(),
                        None if deputy::would_wait(&call) => {
                            threads.spawn(move || deputy::serve(request, &call));
                        }
                        None => deputy::serve(request, &call),
                    },
                    // If another process made the folder first, the kernel would say "denied".
                    Err(Unresolved::NoFolder { below }) if self.is_guarded(&below) => {
                        request.fail(libc::ENOENT);
                    }
                    Err(_) => request.pass(),
                }
            }
        });
    }

    fn refusal(&self, pid: u32, call: &Call) -> Option<i32> {
        match call {
            Call::Unchecked => Some(libc::ENOSYS),
            Call::Read { path } => self.refuse_read(pid, path),
            Call::Chmod { path } if self.layout.deepest(path).is_none() => {
                (!path.starts_with("/dev")).then_some(libc::EROFS)
            }
            Call::Open { path, .. } | Call::Truncate { path, .. } | Call::Chmod { path } => {
                self.refuse_change(path)
            }
            Call::MakeFolder { path, .. }
            | Call::MakeNode { path }
            | Call::Symlink { path, .. } => self.refuse_new(path),
            Call::Link { from, to } => self.refuse_taking(from).or_else(|| self.refuse_new(to)),
            Call::Rename { from, to, .. } => {
                self.refuse_taking(from).or_else(|| self.refuse_taking(to))
            }
            Call::Remove { path, .. } => self.refuse_taking(path),
        }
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

    fn refuse_change(&self, path: &Path) -> Option<i32> {
        match self.layout.deepest(path)? {
            Rule::Hide | Rule::StandIn(_) => Some(libc::EACCES),
            Rule::Read => Some(libc::EROFS),
            Rule::Write => None,
        }
    }

    /// `mkdir -p` must learn that a folder is there, even one that it could not have made.
    fn refuse_new(&self, path: &Path) -> Option<i32> {
        let refusal = self.refuse_change(path)?;
        Some(if path.symlink_metadata().is_ok() { libc::EEXIST } else { refusal })
    }

    /// For a path that is removed, replaced, renamed or given a second name.
    fn refuse_taking(&self, path: &Path) -> Option<i32> {
        let holds_protected = || self.layout.inside(path).any(|(_, rule)| *rule == Rule::Read);
        self.refuse_change(path).or_else(|| holds_protected().then_some(libc::EROFS))
    }

    fn is_guarded(&self, path: &Path) -> bool {
        self.guarded.iter().any(|folder| path.starts_with(folder))
    }

    /// The deputy is not confined, so every name that it touches must lie in a writable folder.
    fn is_for_deputy(&self, call: &Call) -> bool {
        let paths = call.changed_paths();
        let is_writable = |folder: &Path| self.layout.rule(folder) == &Rule::Write;
        paths.iter().any(|path| self.is_guarded(path))
            && paths.iter().all(|path| path.parent().is_some_and(is_writable))
    }
}
