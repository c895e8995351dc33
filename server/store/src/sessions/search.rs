//! Streams what people and the model said out of a log, without parsing the rest of it.

use std::io::{self, Read};
use std::ops::ControlFlow;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::text::one_line;
use dsh_protocol::events::{AssistantMessage, EventData, SessionEvent, SessionTitle, UserMessage};
use dsh_protocol::message::Source;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, sinks};
use regex::{Regex, RegexBuilder, bytes};

const MAX_QUERY_BYTES: usize = 1000;
const SNIPPET_LEAD_BYTES: usize = 30;
const SNIPPET_BYTES: usize = 120;

pub(super) enum Said {
    Title(String),
    Prompt(String),
    Reply(String),
}

impl Said {
    fn parse(line: &[u8]) -> Option<Self> {
        let event: SessionEvent = serde_json::from_slice(line).ok()?;
        if let Some(UserMessage(message)) = event.parse() {
            return (message.source == Source::User).then(|| Self::Prompt(message.text()));
        }
        let title = event.parse().map(|event: SessionTitle| Self::Title(event.title));
        title.or_else(|| {
            event.parse().map(|reply: AssistantMessage| Self::Reply(reply.message.text()))
        })
    }
}

/// Finds the events of some types. Damaged lines are passed over.
#[derive(Clone)]
pub(super) struct Scanner {
    searcher: Searcher,
    types: RegexMatcher,
    hint: bytes::Regex,
}

impl Scanner {
    /// Only lines that match the pattern `hint`, in any case, are worth parsing.
    pub(super) fn new(types: &[&str], hint: &str) -> Result<Self> {
        let types = RegexMatcher::new_line_matcher(&format!("\"(?:{})\"", types.join("|")))?;
        let hint = bytes::RegexBuilder::new(hint).case_insensitive(true).build()?;
        Ok(Self { searcher: Searcher::new(), types, hint })
    }

    pub(super) fn scan(
        &mut self,
        log: impl Read,
        mut visit: impl FnMut(Said) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let sink = sinks::Bytes(|_, line| {
            let said = self.hint.is_match(line).then(|| Said::parse(line)).flatten();
            Ok(said.is_none_or(|said| visit(said).is_continue()))
        });
        self.searcher.search_reader(&self.types, log, sink)
    }
}

/// Words and "quoted phrases" that must all occur in a session, in any case.
#[derive(Clone)]
pub(super) struct Query {
    terms: Vec<Regex>,
    scanner: Scanner,
}

impl Query {
    /// `None` if `text` asks for nothing.
    pub(super) fn parse(text: &str) -> Result<Option<Self>> {
        if text.len() > MAX_QUERY_BYTES {
            return Err(fail!("INVALID_QUERY", "a search holds at most {MAX_QUERY_BYTES} bytes"));
        }
        let mut patterns = Vec::new();
        for (part, is_quoted) in text.split('"').zip([false, true].into_iter().cycle()) {
            let words: Vec<_> = part.split_whitespace().map(regex::escape).collect();
            patterns.extend(if is_quoted { vec![words.join(r"\s+")] } else { words });
        }
        patterns.retain(|pattern| !pattern.is_empty());
        if patterns.is_empty() {
            return Ok(None);
        }
        // A line can hold a term only if it has one of these pieces, or an escape that hides one.
        let pieces = text
            .split(|each: char| each.is_whitespace() || each.is_control() || "\"\\".contains(each));
        let mut hints: Vec<_> =
            pieces.filter(|piece| !piece.is_empty()).map(regex::escape).collect();
        hints.push(r"\\[\\u]".to_owned());
        // A title that does not match still replaces one that does.
        hints.push(SessionTitle::TYPE.to_owned());
        let compile = |pattern: &String| RegexBuilder::new(pattern).case_insensitive(true).build();
        Ok(Some(Self {
            terms: patterns.iter().map(compile).collect::<Result<_, _>>()?,
            scanner: Scanner::new(
                &[UserMessage::TYPE, AssistantMessage::TYPE, SessionTitle::TYPE],
                &hints.join("|"),
            )?,
        }))
    }

    /// The text around a match, if the log has every term. A message makes a better snippet than
    /// the title, which is shown anyway.
    pub(super) fn find(&mut self, log: impl Read) -> io::Result<Option<String>> {
        let mut missing: Vec<_> = self.terms.iter().collect();
        let (mut snippet, mut title) = (None, String::new());
        let mut take_in = |text: &str| {
            missing.retain(|term| !term.is_match(text));
            if snippet.is_none() {
                let found = self.terms.iter().find_map(|term| term.find(text));
                snippet = found.map(|found| around(text, found.start()));
            }
            if missing.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        self.scanner.scan(log, |said| match said {
            Said::Title(newer) => {
                title = newer;
                ControlFlow::Continue(())
            }
            Said::Prompt(text) | Said::Reply(text) => take_in(&text),
        })?;
        Ok(take_in(&title).break_value().and(snippet))
    }
}

fn around(text: &str, position: usize) -> String {
    let start = text.floor_char_boundary(position.saturating_sub(SNIPPET_LEAD_BYTES));
    let lead = if start > 0 { "…" } else { "" };
    format!("{lead}{}", one_line(&text[start..], SNIPPET_BYTES))
}
