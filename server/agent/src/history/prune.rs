//! Shortens long tool output and attached context, with no model.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::compaction::{CompactionPrune, message_tokens, text_tokens};
use dsh_core::session::{LoggedMessage, Session};
use dsh_core::text::head_and_tail;
use dsh_protocol::events::SurfaceOp;
use dsh_protocol::message::{Block, Message, Source};

use super::budget::MIN_SHARE;

/// The messages that would be replaced, each by its shorter form.
pub(super) struct Pruning {
    replacements: Vec<(u64, Message)>,
    pub(super) saved: u64,
}

impl Pruning {
    /// Brings the tool results among `messages` down to about `limit` tokens each.
    pub(super) fn of_results(messages: &[Arc<LoggedMessage>], limit: u64) -> Self {
        let is_result =
            |message: &&Arc<LoggedMessage>| matches!(message.source, Source::Tool { .. });
        Self::new(messages.iter().filter(is_result), limit)
    }

    /// Cuts the longest of `messages` until all fit in `room`. What the user typed and what the
    /// model wrote are never cut.
    pub(super) fn to_fit(messages: &[Arc<LoggedMessage>], room: u64) -> Self {
        let (mut cuttable, whole): (Vec<_>, Vec<_>) = messages.iter().partition(|message| {
            matches!(message.source, Source::Tool { .. } | Source::Plugin { .. })
        });
        let mut left = room.saturating_sub(whole.iter().map(|message| message.tokens()).sum());
        cuttable.sort_by_key(|message| std::cmp::Reverse(message.tokens()));
        while let Some(shortest) = cuttable.last()
            && shortest.tokens() <= left / cuttable.len() as u64
        {
            left -= shortest.tokens();
            cuttable.pop();
        }
        let limit = left / cuttable.len().max(1) as u64;
        Self::new(cuttable.into_iter(), limit.max(MIN_SHARE))
    }

    fn new<'a>(messages: impl Iterator<Item = &'a Arc<LoggedMessage>>, limit: u64) -> Self {
        let mut pruning = Self { replacements: Vec::new(), saved: 0 };
        // The slack keeps a message that was cut before from being cut again.
        for message in messages.filter(|message| message.tokens() > limit + MIN_SHARE) {
            let shorter = Message { content: shorten(message, limit), ..Message::clone(message) };
            pruning.saved += message.tokens().saturating_sub(message_tokens(&shorter));
            pruning.replacements.push((message.seq(), shorter));
        }
        pruning
    }

    pub(super) fn apply(self, session: &Session) -> Result<()> {
        for (seq, message) in self.replacements {
            let op = SurfaceOp::Replace { start: seq, end: seq };
            session.append_to_history(&CompactionPrune { message }, op)?;
        }
        Ok(())
    }
}

fn shorten(message: &Message, limit: u64) -> Vec<Block> {
    let text = message.text();
    // The gap in spilled output says where all of it is kept.
    let is_gap = |line: &&str| line.starts_with("[… ") && line.ends_with(" …]") && line.len() < 500;
    let gap = text.lines().filter(is_gap).max_by_key(|line| line.len()).unwrap_or_default();
    let kept = within(&text, limit.saturating_sub(text_tokens(gap)));
    let gap = if kept.contains(gap) { "" } else { gap };
    let content =
        vec![Block::text(format!("{kept}\n[Shortened to save context.]\n{gap}").trim_end())];
    match message.content.first() {
        Some(Block::ToolResult { tool_call_id, is_error, .. }) => {
            let (tool_call_id, is_error) = (tool_call_id.clone(), *is_error);
            vec![Block::ToolResult { tool_call_id, content, is_error }]
        }
        _ => content,
    }
}

/// The start and a little of the end of `text`, in about `limit` tokens.
pub(super) fn within(text: &str, limit: u64) -> Cow<'_, str> {
    cut(text, limit, 0.8)
}

/// `text` in about `limit` tokens, of which the share `head` is from its start.
pub(super) fn cut(text: &str, limit: u64, head: f64) -> Cow<'_, str> {
    let mut bytes = text.len().min((limit as usize).saturating_mul(4));
    loop {
        let first = (bytes as f64 * head) as usize;
        let kept = head_and_tail(text, first, bytes - first);
        if bytes == 0 || text_tokens(&kept) <= limit {
            return kept;
        }
        bytes = bytes * 9 / 10;
    }
}
