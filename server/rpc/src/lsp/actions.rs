//! The code actions that give a plain LSP editor the agent.

use dsh_core::text::{code_block, shorten};
use dsh_protocol::review::Hunk;
use lsp_types::{CodeActionParams, Command};
use serde_json::{Value, json};

pub(super) const PROMPT: &str = "dsh.prompt";
pub(super) const EXPLAIN: &str = "dsh.explain";
pub(super) const KEEP: &str = "dsh.keep";
pub(super) const REJECT: &str = "dsh.reject";
pub(super) const STOP: &str = "dsh.stop";
pub(super) const CHAT: &str = "dsh.chat";
pub(super) const NEW: &str = "dsh.new";
pub(super) const COMMANDS: [&str; 7] = [PROMPT, EXPLAIN, KEEP, REJECT, STOP, CHAT, NEW];

const COMMENT_OPENERS: &[&str] =
    &["//", "/*", "* ", "# ", "-- ", "<!--", ";", "% ", "(*", "\"\"\""];
const TRAILING_OPENERS: &[&str] = &[" // ", " /* ", " # ", " -- "];
const OFFERED_FIXES: usize = 5;

/// What there is to act on at a place in a buffer.
pub(super) struct Situation {
    pub(super) line: String,
    /// The file's pending hunks.
    pub(super) hunks: Vec<Hunk>,
    pub(super) is_running: bool,
    pub(super) has_session: bool,
}

pub(super) fn offer(params: &CodeActionParams, situation: &Situation) -> Vec<Command> {
    let (uri, range) = (&params.text_document.uri, params.range);
    let mut actions = Vec::new();
    let mut add = |title: &str, command: &str, arguments: Vec<Value>| {
        actions.push(Command::new(format!("dsh: {title}"), command.to_owned(), Some(arguments)));
    };

    let touched = situation.hunks.iter().filter(|hunk| {
        let end = hunk.range.end.line + u32::from(hunk.range.end.character > 0);
        hunk.range.start.line <= range.end.line
            && range.start.line < end.max(hunk.range.start.line + 1)
    });
    let ids: Vec<_> = touched.map(|hunk| &hunk.id).collect();
    if !ids.is_empty() {
        add("Keep this change", KEEP, vec![json!({"hunkIds": ids})]);
        add("Reject this change", REJECT, vec![json!({"hunkIds": ids})]);
    }
    for diagnostic in params.context.diagnostics.iter().take(OFFERED_FIXES) {
        let summary = shorten(diagnostic.message.lines().next().unwrap_or_default(), 60);
        let text = format!(
            "Fix this problem in the attached lines:\n{}",
            code_block("", &diagnostic.message)
        );
        let place = json!({"uri": uri, "range": diagnostic.range});
        add(&format!("Fix \"{summary}\""), PROMPT, vec![text.into(), place]);
    }
    let place = json!({"uri": uri, "range": range});
    if is_comment(&situation.line) {
        let text = "Do what the comment in the attached lines asks. Remove it if it was only an instruction.";
        add("Act on this comment", PROMPT, vec![text.into(), place.clone()]);
    }
    add("Explain this", EXPLAIN, vec![place]);
    if situation.hunks.len() > ids.len() {
        add("Keep all changes in this file", KEEP, vec![json!({"uri": uri})]);
        add("Reject all changes in this file", REJECT, vec![json!({"uri": uri})]);
    }
    if situation.is_running {
        add("Stop", STOP, Vec::new());
    }
    if situation.has_session {
        add("Show the conversation", CHAT, Vec::new());
    }
    actions
}

/// Only decides whether an action is offered, so a rough test across languages will do.
fn is_comment(line: &str) -> bool {
    COMMENT_OPENERS.iter().any(|opener| line.trim_start().starts_with(opener))
        || TRAILING_OPENERS.iter().any(|opener| line.contains(opener))
}
