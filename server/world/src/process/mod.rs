//! Processes, the sandbox, the shell and jobs.

mod environment;
mod jobs;
#[cfg(unix)]
mod keeper;
mod local;
#[cfg(not(unix))]
mod plain;
#[cfg(unix)]
mod sandbox;
mod shell;

#[cfg(not(unix))]
use plain as sandbox;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![
        sandbox::LocalSandbox,
        local::LocalSubprocess,
        shell::BashShell,
        jobs::LocalJobs
    ]
}

/// Call this first in `main`. It does not return if dsh started this process to keep its children.
pub fn keep_if_asked() {
    #[cfg(unix)]
    if std::env::args_os().nth(1).is_some_and(|argument| argument == keeper::FLAG) {
        keeper::main();
    }
}

const TEMP_PREFIX: &str = "dsh-tmp-";

/// Holds the temporary folder of each scope. It is made when the first one is needed.
fn temp_base() -> &'static std::path::Path {
    static BASE: std::sync::LazyLock<std::path::PathBuf> = std::sync::LazyLock::new(|| {
        let temp = std::env::temp_dir();
        temp.canonicalize().unwrap_or(temp).join(format!("{TEMP_PREFIX}{}", dsh_core::new_id()))
    });
    &BASE
}
