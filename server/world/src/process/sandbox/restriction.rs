//! What a keeper enforces itself, beside any wrapper that started it.

use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Backend;
use super::layout::Layout;

#[derive(Serialize, Deserialize)]
pub(in crate::process) struct Restriction {
    pub(super) backend: Backend,
    pub(super) layout: Layout,
}

#[cfg(target_os = "linux")]
impl Restriction {
    /// Restricts the calling thread and its future children. Returns what is not enforced.
    pub(in crate::process) fn enter(&self) -> Result<Vec<String>> {
        rustix::thread::set_no_new_privs(true)?;
        let (mut gaps, unguarded) = match self.backend {
            Backend::Landlock => (
                super::landlock::enter(&self.layout)?,
                "Commands can read secret files, and write git hooks and editor settings, inside the workspace",
            ),
            _ => (Vec::new(), "Commands can make protected files that do not exist yet"),
        };
        if let Err(error) = super::guard::start(self.backend, self.layout.clone()) {
            gaps.push(format!("{unguarded}: {error:#}."));
        }
        Ok(gaps)
    }

    /// Restricts one command further, so that it cannot reach its keeper.
    pub(in crate::process) fn bind(&self, command: &mut Command) -> Result<()> {
        super::landlock::bind(self.backend, &self.layout, command)
    }
}

#[cfg(not(target_os = "linux"))]
impl Restriction {
    pub(in crate::process) fn enter(&self) -> Result<Vec<String>> {
        anyhow::ensure!(self.backend == Backend::Seatbelt, "it needs Linux");
        Ok(vec!["Confined commands cannot use loopback.".to_owned()])
    }

    pub(in crate::process) fn bind(&self, _: &mut Command) -> Result<()> {
        Ok(())
    }
}
