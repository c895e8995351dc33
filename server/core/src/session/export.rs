//! A session as one text, for people or for programs.

use std::sync::Arc;

use anyhow::Result;
use dsh_kernel::Context;
use dsh_protocol::events::{SessionEvent, SessionHeader, SessionTitle};
use dsh_protocol::session::ExportFormat;

use super::StoredSession;
use crate::conversation::{Conversation, to_markdown};
use crate::text::{code_span, markdown_text};

/// Markdown shows what the chat shows, and says where damage cut it short. JSONL is the stored
/// format, and is refused for a damaged log because a part would pass for the whole.
pub fn export(ctx: &Context, stored: &StoredSession, format: ExportFormat) -> Result<String> {
    match (format, &stored.damage) {
        (ExportFormat::Markdown, _) => markdown(ctx, stored),
        (ExportFormat::Jsonl, Some(damage)) => Err(damage.clone().into()),
        (ExportFormat::Jsonl, None) => {
            Ok(String::from_utf8(to_jsonl(Some(&stored.header), &stored.events)?)?)
        }
    }
}

/// The lines of a session file.
pub fn to_jsonl(header: Option<&SessionHeader>, events: &[Arc<SessionEvent>]) -> Result<Vec<u8>> {
    let size = events.iter().map(|event| event.data.get().len() + 128).sum();
    let mut lines = Vec::with_capacity(size);
    if let Some(header) = header {
        serde_json::to_writer(&mut lines, header)?;
        lines.push(b'\n');
    }
    for event in events {
        let start = lines.len();
        serde_json::to_writer(&mut lines, event)?;
        // Raw JSON from a plugin may have line breaks between its tokens.
        if event.data.get().contains('\n') {
            lines[start..].iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
        }
        lines.push(b'\n');
    }
    Ok(lines)
}

fn markdown(ctx: &Context, stored: &StoredSession) -> Result<String> {
    let SessionHeader { id, cwd, .. } = &stored.header;
    let title = stored.events.iter().rev().find_map(|event| event.parse::<SessionTitle>());
    let title =
        title.map_or_else(|| "Untitled session".to_owned(), |event| markdown_text(&event.title));
    let mut parts = vec![format!("# {title}\n\nSession {} in {}", code_span(id), code_span(cwd))];
    let mut view = ctx.require::<Conversation>()?.view(ctx, &stored.events);
    view.complete(&stored.events);
    parts.extend(view.nodes().iter().map(to_markdown).filter(|part| !part.trim().is_empty()));
    parts.extend(
        stored
            .damage
            .iter()
            .map(|damage| format!("> **Cut short:** {}", markdown_text(&damage.message))),
    );
    Ok(parts.join("\n\n") + "\n")
}
