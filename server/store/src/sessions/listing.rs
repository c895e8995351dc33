//! Lists and searches sessions, newest first, opening only the logs that a page needs.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::io::ErrorKind;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::session::in_parts;
use dsh_protocol::session::{ListParams, SessionList, SessionSummary};
use parking_lot::Mutex;

use super::index::{Entry, Index, Stamp};
use super::search::Query;
use super::store::{EXTENSION, is_valid_id};
use super::summary::Summarizer;

const DEFAULT_LIMIT: usize = 50;
const STAMPS_PER_THREAD: usize = 1000;
const SUMMARIES_PER_THREAD: usize = 100;
const SEARCHES_PER_THREAD: usize = 4;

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
    let query = Query::parse(params.query.as_deref().unwrap_or_default())?;
    let after = params.cursor.as_deref().map(parse_cursor).transpose()?;
    let limit = params.limit.unwrap_or(DEFAULT_LIMIT).max(1);
    let (logs, mut index) = std::thread::scope(|scope| {
        let index = scope.spawn(|| Index::load(root));
        (newest_first(root), index.join().expect("loading the index does not panic"))
    });
    let logs = logs?;
    let unseen = &logs[logs.partition_point(|log| after.is_some_and(|it| log.rank() >= it))..];
    // One more than a page tells whether there is a next.
    let (wanted, cwd) = (limit.saturating_add(1), params.cwd.as_deref());
    let (mut sessions, learned) = summarize(root, &index, unseen, cwd, query, wanted);
    let has_more = sessions.len() > limit;
    sessions.truncate(limit);
    let last = sessions.last().filter(|_| has_more);
    let cursor = last.map(|last| format!("{}.{}", last.updated_at, last.session_id));
    if !learned.is_empty() || index.sessions.len() > logs.len() {
        let present: HashSet<_> = logs.iter().map(|log| &log.id).collect();
        index.sessions.retain(|id, _| present.contains(id));
        index.sessions.extend(learned);
        index.save(root);
    }
    Ok(SessionList { sessions, cursor })
}

/// At least `wanted` summaries if there are as many, and the entries that the index lacked.
fn summarize(
    root: &Path,
    index: &Index,
    mut unseen: &[Log],
    cwd: Option<&str>,
    query: Option<Query>,
    wanted: usize,
) -> (Vec<SessionSummary>, Vec<(String, Entry)>) {
    let per_thread = if query.is_some() { SEARCHES_PER_THREAD } else { SUMMARIES_PER_THREAD };
    let query = Mutex::new(query);
    let (mut sessions, mut learned, mut batch) = (Vec::new(), Vec::new(), wanted);
    while sessions.len() < wanted && !unseen.is_empty() {
        let logs = unseen.split_off(..batch.min(unseen.len())).unwrap_or_default();
        batch = batch.saturating_mul(2);
        let parts = in_parts(logs.len(), per_thread, |part| {
            let mut summarizer = Summarizer::new(root, index, cwd, query.lock().clone());
            let summaries = logs[part].iter().filter_map(|Log { id, stamp }| {
                // One unreadable log must not hide the others.
                let summary = summarizer.summarize(id, *stamp);
                summary
                    .inspect_err(|error| tracing::warn!("session {id} is not listed: {error:#}"))
                    .ok()?
            });
            (summaries.collect::<Vec<_>>(), summarizer.learned)
        });
        for (summaries, entries) in parts {
            sessions.extend(summaries);
            learned.extend(entries);
        }
    }
    (sessions, learned)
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
    let parts = in_parts(entries.len(), STAMPS_PER_THREAD, |part| {
        entries[part].iter().filter_map(Log::of).collect::<Vec<_>>()
    });
    let mut logs: Vec<_> = parts.into_iter().flatten().collect();
    logs.sort_unstable_by(|a, b| b.rank().cmp(&a.rank()));
    Ok(logs)
}
