//! Tells the model when an error may be the sandbox's doing, and how to ask for more.

use dsh_core::process::{Confinement, JobInfo};

/// A longer output of a command that succeeded is likely a file which only mentions errors.
const MAX_SUCCESS_BYTES: usize = 2000;

// A sign in lower case matches in any case. `ENOTFOUND` must not match `FileNotFoundError`.
const WRITE_SIGNS: &[&str] = &["read-only file system", "EROFS", "device or resource busy"];
const ACCESS_SIGNS: &[&str] = &["permission denied", "operation not permitted", "EACCES", "EPERM"];
const SOCKET_SIGNS: &[&str] = &[".sock", "docker daemon", "authentication agent", "connect to bus"];
const NETWORK_SIGNS: &[&str] = &[
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "name or service not known",
    "network is unreachable",
    "connection refused",
    "failed to connect",
    "couldn't connect",
    "dns error",
    "EAI_AGAIN",
    "ENOTFOUND",
    "ECONNREFUSED",
    "ENETUNREACH",
    "socket: operation not permitted",
    "[errno 1] operation not permitted",
];

/// Where a command ran.
pub(super) struct Setting {
    pub(super) confinement: Option<Confinement>,
    pub(super) network: u64,
    /// Whether confined commands can reach one another.
    pub(super) loopback: bool,
    pub(super) jobs: Vec<JobInfo>,
}

impl Setting {
    /// Sentences for the model; none if nothing suggests a denial.
    pub(super) fn explain(&self, output: &str, failed: bool) -> Vec<String> {
        let output = if failed || output.len() <= MAX_SUCCESS_BYTES { output } else { "" };
        let lowered = output.to_ascii_lowercase();
        let shows = |signs: &[&str]| {
            signs.iter().any(|sign| output.contains(sign) || lowered.contains(sign))
        };
        let mut notes = Vec::new();
        let is_apart = |job: &&JobInfo| job.network.is_some_and(|network| network != self.network);
        if failed || shows(NETWORK_SIGNS) {
            let apart = self.jobs.iter().filter(|job| job.state.is_live()).filter(is_apart);
            notes.extend(apart.take(2).map(|job| {
                format!("Job {} runs in another sandbox, so its ports cannot be reached from here. If you need them, restart it, and use the same `sandbox_permissions` for both.", job.id)
            }));
        }
        let Some(confinement) = &self.confinement else { return notes };
        let ask = |what: &str, grant: &str| {
            format!(
                "{what} If the task needs that, run it again with `sandbox_permissions: \"{grant}\"` and a `justification`; the user will be asked."
            )
        };
        if !confinement.network && shows(NETWORK_SIGNS) {
            notes.push(ask(self.network_limit(), "network"));
        }
        if shows(WRITE_SIGNS)
            && confinement.roots.iter().any(|root| !confinement.writable.contains(root))
        {
            notes.push(ask("The sandbox keeps the workspace read-only.", "workspace-write"));
        } else if shows(WRITE_SIGNS) || shows(ACCESS_SIGNS) || (failed && shows(SOCKET_SIGNS)) {
            let what = "The sandbox blocks writes outside the workspace and to git's hooks and config or editor settings, reads of secret files, and the machine's Unix sockets.";
            notes.push(ask(what, "danger-full-access"));
        }
        notes
    }

    pub(super) fn network_limit(&self) -> &'static str {
        match self.loopback {
            true => {
                "The sandbox has a localhost of its own: it reaches your jobs, but not the machine's ports or the internet, and the user cannot reach it."
            }
            false => {
                "The sandbox has no network, not even localhost, so no server in it can be reached."
            }
        }
    }
}
