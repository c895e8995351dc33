//! What a keeper enforces itself, beside any wrapper that started it.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Backend;
use super::layout::Layout;

#[derive(Serialize, Deserialize)]
pub(in crate::process) struct Restriction {
    pub(super) backend: Backend,
    pub(super) layout: Layout,
    /// Where the guard makes changes for commands. It is filled once the guard runs.
    pub(super) guarded: Vec<PathBuf>,
}

#[cfg(target_os = "linux")]
impl Restriction {
    /// Restricts the calling thread and its future children. Returns what is not enforced.
    pub(in crate::process) fn enter(&mut self) -> Result<Vec<String>> {
        const UNGUARDED: &str = "protected files that do not exist yet";
        rustix::thread::set_no_new_privs(true)?;
        let has_mounts = self.backend == Backend::Bubblewrap;
        let mut gaps = if has_mounts { Vec::new() } else { super::landlock::enter(&self.layout)? };
        let has_landlock = super::landlock::knows_moves();
        let guarded = if has_landlock { self.layout.partly_writable() } else { Vec::new() };
        match super::guard::start(self.backend, self.layout.clone(), guarded.clone()) {
            Ok(()) if has_landlock => self.guarded = guarded,
            Ok(()) => gaps.push(format!(
                "This kernel lacks Landlock, so a program written to do so can make {UNGUARDED}."
            )),
            Err(error) if has_mounts => {
                gaps.push(format!("Commands can make {UNGUARDED}: {error:#}."));
            }
            Err(error) => return Err(error),
        }
        Ok(gaps)
    }

    /// Restricts one command further, so that it cannot reach its keeper.
    pub(in crate::process) fn bind(&self, command: &mut Command) -> Result<()> {
        super::landlock::bind(self.backend, &self.layout, &self.guarded, command)
    }
}

#[cfg(not(target_os = "linux"))]
impl Restriction {
    pub(in crate::process) fn enter(&mut self) -> Result<Vec<String>> {
        anyhow::ensure!(self.backend == Backend::Seatbelt, "it needs Linux");
        Ok(vec!["Confined commands cannot use loopback.".to_owned()])
    }

    pub(in crate::process) fn bind(&self, _: &mut Command) -> Result<()> {
        Ok(())
    }
}
