//! The active file and its selection.

use std::sync::Arc;

use dsh_core::agent::Agent;
use dsh_core::files::{char_at, documents_of, path_of_uri, secrets_of, shown_path};
use dsh_core::prompt::if_changed;
use dsh_core::text::{code_span, shorten};
use dsh_kernel::Plugin;
use dsh_protocol::message::Message;

use super::EditorContext;
use super::attach::{Lines, quote};

const SELECTION_BYTES: usize = 8000;

pub(super) async fn describe(agent: Arc<Agent>, prompts: Vec<Message>) -> Vec<Message> {
    let was_told = agent.session.newest_from(EditorContext::NAME).is_some();
    let text = active_file(&agent, &prompts).await;
    let text = text.or_else(|| was_told.then(|| "The user has left that file.".to_owned()));
    text.and_then(|text| if_changed(&agent, EditorContext::NAME, text)).into_iter().collect()
}

/// Nobody asked for this to be sent, so it says nothing of secrets or of files outside the workspace.
async fn active_file(agent: &Arc<Agent>, prompts: &[Message]) -> Option<String> {
    let documents = documents_of(agent)?;
    let (path, selection) = documents.active()?;
    let (buffer, is_secret) = (documents.buffer(&path), secrets_of(agent));
    let named = buffer.as_ref().and_then(|buffer| path_of_uri(&buffer.uri));
    if !agent.roots().iter().any(|root| path.starts_with(root))
        || is_secret(&path)
        || named.is_some_and(|named| is_secret(&named))
    {
        return None;
    }
    let (name, lines) = (shown_path(agent, &path), Lines::of(selection));
    let mut attached = prompts.iter().flat_map(|prompt| &prompt.attachments);
    if selection.start == selection.end || attached.any(|file| file.range == Some(selection)) {
        return Some(format!("The user is in {name}, at line {}.", lines.first));
    }
    let quoted = quote(agent, &path, Some(lines), SELECTION_BYTES).await.ok()?;
    let part = buffer.filter(|_| selection.start.line == selection.end.line).map(|buffer| {
        let [start, end] = [selection.start, selection.end].map(|at| char_at(&buffer.text, at));
        let text = buffer.text.slice(start.min(end)..start.max(end)).to_string();
        format!("{} in ", code_span(&shorten(&text, 200)))
    });
    Some(format!(
        "The user is in {name}, and has selected {}{lines}:\n{quoted}",
        part.unwrap_or_default()
    ))
}
