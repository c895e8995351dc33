//! `@server:uri` attaches a resource.

use dsh_core::agent::events::PreStep;
use dsh_core::commands::Complete;
use dsh_core::session::plugin_message;
use dsh_core::text::head_and_tail;
use dsh_protocol::message::Source;
use dsh_protocol::session::{Completion, CompletionKind};
use rmcp::model::ReadResourceRequestParams;

use super::content::text_of;
use super::mounts_of;

const HEAD_BYTES: usize = 40_000;
const TAIL_BYTES: usize = 10_000;
const COMPLETIONS: usize = 50;

pub(super) async fn expand(event: &mut PreStep) {
    let mounts = mounts_of(&event.step.agent);
    let typed =
        event.input.iter().filter(|message| message.source == Source::User && !mounts.is_empty());
    let typed: Vec<_> = typed.map(|message| message.text()).collect();
    for (name, uri) in typed
        .iter()
        .flat_map(|text| text.split_whitespace())
        .filter_map(|word| word.strip_prefix('@')?.split_once(':'))
    {
        let Some(mount) = mounts.iter().find(|mount| mount.server.spec.name == name) else {
            continue;
        };
        let uri = uri.trim_end_matches(['.', ',', '?', '!', ';']);
        let read = mount.server.ask(|peer| async move {
            peer.read_resource(ReadResourceRequestParams::new(uri)).await
        });
        let text = match event.step.turn.cancel.run_until_cancelled(read).await {
            Some(Ok(read)) => read.contents.into_iter().map(text_of).collect::<Vec<_>>().join("\n"),
            Some(Err(error)) => format!("It could not be read: {error:#}"),
            None => return,
        };
        let shown = head_and_tail(&text, HEAD_BYTES, TAIL_BYTES);
        event.input.insert(
            0,
            plugin_message("mcp", format!("The resource {uri} of the MCP server {name}:\n{shown}")),
        );
    }
}

/// Answers only once `@server:` is typed, so that file names complete as usual.
pub(super) fn complete(event: &Complete) -> Option<Vec<Completion>> {
    let word = event.typed.rsplit(char::is_whitespace).next()?;
    let (name, typed) = word.strip_prefix('@')?.split_once(':')?;
    let offer = mounts_of(&event.agent)
        .into_iter()
        .find(|mount| mount.server.spec.name == name)?
        .server
        .offer();
    let start = event.typed[..event.typed.len() - word.len()].encode_utf16().count();
    let matches = offer
        .resources
        .iter()
        .filter(|resource| resource.uri.contains(typed) || resource.name.contains(typed));
    let completions = matches.take(COMPLETIONS).map(|resource| Completion {
        label: resource.uri.clone(),
        detail: resource.name.clone(),
        kind: CompletionKind::Mention,
        insert_text: format!("@{name}:{}", resource.uri),
        start,
    });
    Some(completions.collect())
}
