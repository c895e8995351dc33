//! Streams what people and the model said out of a log, without parsing the rest of it.

use std::io::{self, Read};
use std::ops::ControlFlow;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::session::one_line;
use dsh_protocol::events::{AssistantMessage, EventData, SessionEvent, SessionTitle, UserMessage};
use dsh_protocol::message::Source;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};
use regex::{Regex, RegexBuilder};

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
pub(super) struct Scanner {
    searcher: Searcher,
    types: RegexMatcher,
}

impl Scanner {
    pub(super) fn new(types: &[&str]) -> Result<Self> {
        let types = RegexMatcher::new_line_matcher(&format!("\"(?:{})\"", types.join("|")))?;
        Ok(Self { searcher: SearcherBuilder::new().line_number(false).build(), types })
    }

    pub(super) fn scan(
        &mut self,
        log: impl Read,
        visit: impl FnMut(Said) -> ControlFlow<()>,
    ) -> io::Result<()> {
        self.searcher.search_reader(&self.types, log, Visitor(visit))
    }
}

struct Visitor<F>(F);

impl<F: FnMut(Said) -> ControlFlow<()>> Sink for Visitor<F> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        Ok(Said::parse(line.bytes()).is_none_or(|said| self.0(said).is_continue()))
    }
}

/// Words and "quoted phrases" that must all occur in a session, in any case.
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
        let compile = |pattern: &String| RegexBuilder::new(pattern).case_insensitive(true).build();
        Ok(Some(Self {
            terms: patterns.iter().map(compile).collect::<Result<_, _>>()?,
            scanner: Scanner::new(&[
                UserMessage::TYPE,
                AssistantMessage::TYPE,
                SessionTitle::TYPE,
            ])?,
        }))
    }

    /// The text around a match, if the log has every term. A message makes a better snippet than
    /// the title, which is shown anyway.
    pub(super) fn find(&mut self, log: impl Read) -> io::Result<Option<String>> {
        let mut missing: Vec<_> = self.terms.iter().collect();
        let (mut in_message, mut in_title) = (None, None);
        self.scanner.scan(log, |said| {
            let (text, snippet) = match said {
                Said::Title(text) => (text, &mut in_title),
                Said::Prompt(text) | Said::Reply(text) => (text, &mut in_message),
            };
            missing.retain(|term| !term.is_match(&text));
            if snippet.is_none() {
                let found = self.terms.iter().find_map(|term| term.find(&text));
                *snippet = found.map(|found| around(&text, found.start()));
            }
            match missing.is_empty() && in_message.is_some() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })?;
        Ok(in_message.or(in_title).filter(|_| missing.is_empty()))
    }
}

fn around(text: &str, position: usize) -> String {
    let start = text.floor_char_boundary(position.saturating_sub(SNIPPET_LEAD_BYTES));
    let lead = if start > 0 { "…" } else { "" };
    format!("{lead}{}", one_line(&text[start..], SNIPPET_BYTES))
}
