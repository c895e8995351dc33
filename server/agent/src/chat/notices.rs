//! Nodes for retries, the ends of turns that did not complete, commands and notices.

use dsh_core::conversation::{Fold, Nodes};
use dsh_core::text::markdown_text;
use dsh_protocol::events::{
    CommandDone, CommandRun, LlmRetry, Notice, SessionEvent, TurnEnd, TurnEndReason,
};
use dsh_protocol::view::{CommandNode, Level, NoticeNode};

pub(super) struct Notices;

impl Fold for Notices {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes) {
        if let Some(Notice { level, text }) = event.parse() {
            nodes.upsert(format!("notice:{}", event.seq), text, &NoticeNode { level, code: None });
        } else if let Some(LlmRetry { turn, step, retry, max_retries, delay_ms, failure }) =
            event.parse()
        {
            let (cause, seconds) = (markdown_text(&failure.message), delay_ms as f64 / 1000.0);
            let text = format!("Retry {retry} of {max_retries} after {seconds:.1} s: {cause}");
            let data = NoticeNode { level: Level::Warning, code: Some(failure.code) };
            nodes.upsert(format!("retry:{turn}.{step}"), text, &data);
        } else if let Some(TurnEnd { turn, reason }) = event.parse() {
            if let Some((text, data)) = explain(reason) {
                nodes.upsert(format!("end:{turn}"), text, &data);
            }
        } else if let Some(CommandRun { command_id, line }) = event.parse() {
            nodes.upsert(command_id, "", &CommandNode { line, ok: None });
        } else if let Some(CommandDone { command_id, line, ok, text }) = event.parse() {
            match text.is_empty() {
                true => nodes.remove(&command_id),
                false => nodes.upsert(command_id, text, &CommandNode { line, ok: Some(ok) }),
            }
        }
    }
}

fn explain(reason: TurnEndReason) -> Option<(String, NoticeNode)> {
    let (level, text, code) = match reason {
        TurnEndReason::Completed => return None,
        TurnEndReason::Aborted { .. } => (Level::Info, "Stopped.".to_owned(), None),
        TurnEndReason::Blocked { reason } => {
            (Level::Warning, format!("Blocked: {}", markdown_text(&reason)), None)
        }
        TurnEndReason::Error { error } => {
            (Level::Error, markdown_text(&error.message), Some(error.code))
        }
        TurnEndReason::MaxTokens => (
            Level::Warning,
            "The reply hit the output token limit. Ask the agent to go on.".to_owned(),
            None,
        ),
        TurnEndReason::Interrupted => (
            Level::Warning,
            "dsh stopped during this turn. Ask the agent to go on.".to_owned(),
            None,
        ),
    };
    Some((text, NoticeNode { level, code }))
}
