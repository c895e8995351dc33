//! Lists and searches sessions, newest first, opening only the logs that a page needs.

use std::collections::HashSet;
use std::fs::{self, DirEntry, File};
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::session::{MAX_TITLE_BYTES, in_parts};
use dsh_core::text::one_line;
use dsh_protocol::events::{EventData, SessionTitle, UserMessage};
use dsh_protocol::session::{ListParams, SessionList, SessionSummary};

use super::index::{Entry, Index, Stamp};
use super::parse::read_header;
use super::search::{Query, Said, Scanner};
use super::store::{EXTENSION, Place, is_valid_id};

const DEFAULT_LIMIT: usize = 50;
const LOGS_PER_THREAD: usize = 1000;

struct Log {
    id: String,
    stamp: Stamp,
}

impl Log {
    fn of(entry: &DirEntry) -> Option<Self> {
        let mut id = entry.file_name().into_string().ok()?;
        id.truncate(id.strip_suffix(EXTENSION).filter(|id| is_valid_id(id))?.len());
        let metadata = entry.metadata().ok()?;
        let changed = metadata.modified().ok()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        Some(Self { id, stamp: Stamp(changed.as_millis() as u64, metadata.len()) })
    }

    /// Listings descend by this, and a cursor spells it.
    fn rank(&self) -> (u64, &str) {
        (self.stamp.0, &self.id)
    }
}

pub(super) fn list(root: &Path, params: &ListParams) -> Result<SessionList> {
    let mut query = Query::parse(params.query.as_deref().unwrap_or_default())?;
    let after = params.cursor.as_deref().map(parse_cursor).transpose()?;
    let limit = params.limit.unwrap_or(DEFAULT_LIMIT).max(1);
    let (logs, index) = std::thread::scope(|scope| {
        let index = scope.spawn(|| Index::load(root));
        (newest_first(root), index.join().expect("loading the index does not panic"))
    });
    let logs = logs?;
    let mut lister = Lister { root, index, has_learned: false, titles: None };
    let unseen = logs.iter().filter(|log| after.is_none_or(|after| log.rank() < after));
    let mut matches = unseen.filter_map(|log| {
        // One unreadable log must not hide the others.
        lister
            .summarize(log, params.cwd.as_deref(), query.as_mut())
            .inspect_err(|error| tracing::warn!("session {} is not listed: {error:#}", log.id))
            .ok()?
    });
    let sessions: Vec<_> = matches.by_ref().take(limit).collect();
    let last = sessions.last().filter(|_| matches.next().is_some());
    let cursor = last.map(|last| format!("{}.{}", last.updated_at, last.session_id));
    lister.remember(&logs);
    Ok(SessionList { sessions, cursor })
}

/// Every id that has a log, newest first, whatever the log holds.
pub(super) fn ids(root: &Path) -> Result<Vec<String>> {
    Ok(newest_first(root)?.into_iter().map(|log| log.id).collect())
}

fn parse_cursor(cursor: &str) -> Result<(u64, &str)> {
    let rank = cursor.split_once('.').and_then(|(time, id)| Some((time.parse().ok()?, id)));
    rank.ok_or_else(|| fail!("INVALID_CURSOR", "pass the `cursor` of the previous page, or none"))
}

fn newest_first(root: &Path) -> Result<Vec<Log>> {
    let entries: Vec<_> = match fs::read_dir(root) {
        Ok(entries) => entries.flatten().collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => {
            return Err(fail!("STORAGE_FAILED", "cannot list {}: {error}", root.display()));
        }
    };
    let parts = in_parts(entries.len(), LOGS_PER_THREAD, |part| {
        entries[part].iter().filter_map(Log::of).collect::<Vec<_>>()
    });
    let mut logs: Vec<_> = parts.into_iter().flatten().collect();
    logs.sort_unstable_by(|a, b| b.rank().cmp(&a.rank()));
    Ok(logs)
}

struct Lister<'a> {
    root: &'a Path,
    index: Index,
    has_learned: bool,
    titles: Option<Scanner>,
}

impl Lister<'_> {
    fn summarize(
        &mut self,
        log: &Log,
        cwd: Option<&str>,
        query: Option<&mut Query>,
    ) -> Result<Option<SessionSummary>> {
        let place = || Place::new(self.root, &log.id);
        let entry = match self.index.sessions.get_mut(&log.id) {
            Some(entry) if entry.stamp == log.stamp => entry,
            _ => {
                let entry =
                    Entry { stamp: log.stamp, cwd: read_header(&place()?)?.0.cwd, title: None };
                self.has_learned = true;
                self.index.sessions.entry(log.id.clone()).insert_entry(entry).into_mut()
            }
        };
        if cwd.is_some_and(|cwd| Path::new(cwd) != Path::new(&entry.cwd)) {
            return Ok(None);
        }
        let snippet = match query {
            None => None,
            Some(query) => match query.find(File::open(place()?.log)?)? {
                None => return Ok(None),
                found => found,
            },
        };
        if entry.title.is_none() {
            let scanner = match &mut self.titles {
                Some(scanner) => scanner,
                none => none.insert(Scanner::new(&[SessionTitle::TYPE, UserMessage::TYPE], "")?),
            };
            entry.title = Some(read_title(scanner, &place()?)?);
            self.has_learned = true;
        }
        Ok(entry.title.clone().filter(|title| !title.is_empty()).map(|title| SessionSummary {
            session_id: log.id.clone(),
            title,
            cwd: entry.cwd.clone(),
            updated_at: log.stamp.0,
            snippet,
        }))
    }

    fn remember(mut self, logs: &[Log]) {
        if self.index.sessions.len() > logs.len() {
            let present: HashSet<_> = logs.iter().map(|log| &log.id).collect();
            self.index.sessions.retain(|id, _| present.contains(id));
            self.has_learned = true;
        }
        if self.has_learned {
            self.index.save(self.root);
        }
    }
}

/// The newest title, else the start of the first prompt, else nothing.
fn read_title(scanner: &mut Scanner, place: &Place) -> io::Result<String> {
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
