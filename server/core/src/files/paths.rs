//! Paths as editors and models spell them.

use std::path::{Path, PathBuf};

use url::Url;

use super::{Disk, Documents};
use crate::agent::Agent;
use crate::safety::{Safety, SecretTest};

/// The path of a `file:` URI, not yet canonical.
pub fn path_of_uri(uri: &str) -> Option<PathBuf> {
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// The `file:` URI of an absolute path.
pub fn uri_of_path(path: &Path) -> String {
    Url::from_file_path(path).map_or_else(|()| path.display().to_string(), String::from)
}

/// The editor's buffers, unless the agent works on another machine.
pub fn documents_of(agent: &Agent) -> Option<std::sync::Arc<dyn Documents>> {
    agent.ctx.lookup::<dyn Disk>().filter(|disk| disk.is_local())?;
    agent.ctx.lookup()
}

/// Tells the agent's secret paths. A profile with no `safety` row has none.
pub fn secrets_of(agent: &Agent) -> SecretTest {
    match agent.ctx.lookup::<dyn Safety>() {
        Some(safety) => safety.secrets(agent),
        None => std::sync::Arc::new(|_| false),
    }
}

/// The URI by which the editor knows a canonical path: its buffer's, if it has one.
pub fn editor_uri(agent: &Agent, path: &Path) -> String {
    let buffer = documents_of(agent).and_then(|documents| documents.buffer(path));
    buffer.map_or_else(|| uri_of_path(path), |buffer| buffer.uri)
}

/// A path for the model and for people: relative inside the session's folder, else absolute.
pub fn shown_path(agent: &Agent, path: &Path) -> String {
    match path.strip_prefix(agent.session.cwd()) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
        inside => inside.unwrap_or(path).display().to_string(),
    }
}
