//! Tells what a listing shows of one log, from the index where that is fresh.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::Result;
use dsh_core::session::MAX_TITLE_BYTES;
use dsh_core::text::one_line;
use dsh_protocol::events::{EventData, SessionTitle, UserMessage};
use dsh_protocol::session::SessionSummary;

use super::index::{Entry, Index, Stamp};
use super::parse::read_header;
use super::search::{Query, Said, Scanner};
use super::store::Place;

pub(super) struct Summarizer<'a> {
    root: &'a Path,
    index: &'a Index,
    cwd: Option<&'a Path>,
    query: Option<Query>,
    titles: Option<Scanner>,
    /// What the index lacks, by id. A later entry outdates an earlier one.
    pub(super) learned: Vec<(String, Entry)>,
}

impl<'a> Summarizer<'a> {
    pub(super) fn new(
        root: &'a Path,
        index: &'a Index,
        cwd: Option<&'a str>,
        query: Option<Query>,
    ) -> Self {
        Self { root, index, cwd: cwd.map(Path::new), query, titles: None, learned: Vec::new() }
    }

    /// `None` for a log that is not to be listed.
    pub(super) fn summarize(&mut self, id: &str, stamp: Stamp) -> Result<Option<SessionSummary>> {
        let place = || Place::new(self.root, id);
        let known = self.index.sessions.get(id).filter(|entry| entry.stamp == stamp);
        let cwd = match known {
            Some(entry) => entry.cwd.clone(),
            None => {
                let cwd = read_header(&place()?)?.0.cwd;
                self.learned.push((id.to_owned(), Entry { stamp, cwd: cwd.clone(), title: None }));
                cwd
            }
        };
        if self.cwd.is_some_and(|wanted| wanted != Path::new(&cwd)) {
            return Ok(None);
        }
        let snippet = match &mut self.query {
            None => None,
            Some(query) => match query.find(File::open(place()?.log)?)? {
                None => return Ok(None),
                found => found,
            },
        };
        let title = match known.and_then(|entry| entry.title.clone()) {
            Some(title) => title,
            None => {
                let title = self.read_title(&place()?)?;
                let entry = Entry { stamp, cwd: cwd.clone(), title: Some(title.clone()) };
                self.learned.push((id.to_owned(), entry));
                title
            }
        };
        let (session_id, updated_at) = (id.to_owned(), stamp.0);
        Ok((!title.is_empty()).then_some(SessionSummary {
            session_id,
            title,
            cwd,
            updated_at,
            snippet,
        }))
    }

    /// The newest title, else the start of the first prompt, else nothing.
    fn read_title(&mut self, place: &Place) -> Result<String> {
        let scanner = match &mut self.titles {
            Some(scanner) => scanner,
            none => none.insert(Scanner::new(&[SessionTitle::TYPE, UserMessage::TYPE], "")?),
        };
        let mut title = None;
        scanner.scan(File::open(&place.log)?, |said| {
            match said {
                Said::Title(text) => title = Some(text),
                Said::Prompt(text) => _ = title.get_or_insert(text),
                Said::Reply(_) => {}
            }
            ControlFlow::Continue(())
        })?;
        let shown = |title: String| match one_line(&title, MAX_TITLE_BYTES) {
            blank if blank.is_empty() => "Untitled".to_owned(),
            line => line,
        };
        Ok(title.map(shown).unwrap_or_default())
    }
}
