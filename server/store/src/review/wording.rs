//! Counts and lists of files, for people and for the model.

use std::path::Path;

use dsh_core::agent::Agent;
use dsh_core::files::shown_path;
use dsh_core::text::code_span;

const MAX_NAMED: usize = 30;

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Markdown.
pub(super) fn named(agent: &Agent, paths: &[impl AsRef<Path>]) -> String {
    let name = |path: &_| code_span(&shown_path(agent, AsRef::as_ref(path)));
    let names = paths.iter().take(MAX_NAMED).map(name).collect::<Vec<_>>().join(", ");
    match paths.len().saturating_sub(MAX_NAMED) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}
