//! Files of a workspace that count only once the user trusts it.

use std::path::PathBuf;

use super::Safety;
use crate::agent::Agent;
use crate::files::Disk;

/// A file of the workspace that names programs to run outside the sandbox.
pub enum WorkspaceFile {
    Absent,
    /// With a Markdown sentence that tells the user.
    Untrusted(String),
    Trusted(PathBuf),
}

pub fn workspace_file(agent: &Agent, name: &str) -> WorkspaceFile {
    let (folder, path) = (agent.session.cwd(), agent.session.cwd().join(name));
    let is_local = agent.ctx.lookup::<dyn Disk>().is_some_and(|disk| disk.is_local());
    if !is_local || !path.is_file() {
        WorkspaceFile::Absent
    } else if agent.ctx.lookup::<dyn Safety>().is_some_and(|safety| safety.is_trusted(folder)) {
        WorkspaceFile::Trusted(path)
    } else {
        WorkspaceFile::Untrusted(format!(
            "This workspace's `{name}` is not used until you run `/trust`."
        ))
    }
}
