//! What the model has been shown of each file. Kept in memory only: after a resume it reads again.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dsh_core::files::{Actor, Splice, apply_splices, is_blank, lines_of, minimal_splices};
use dsh_core::session::Projection;
use dsh_protocol::events::{SessionEvent, SurfaceOp};
use parking_lot::Mutex;

/// A session's copies of what it saw cost at most this; then the oldest are dropped.
const REMEMBERED_BYTES: usize = 16 << 20;
pub(super) const ALL_LINES: Range<u64> = 0..u64::MAX;

#[derive(Default)]
pub(super) struct Seen {
    /// The file when the model last looked, if that is still remembered.
    pub(super) text: Option<Arc<str>>,
    /// Which lines of that text it was shown.
    lines: Vec<Range<u64>>,
    /// That text without the changes that it was not shown, if there are any.
    believed: Option<Arc<str>>,
    age: u64,
}

impl Seen {
    /// What the model takes the file to hold.
    pub(super) fn known(&self) -> Option<&Arc<str>> {
        self.believed.as_ref().or(self.text.as_ref())
    }

    pub(super) fn first_unseen_line(&self) -> Option<u64> {
        let Some(text) = &self.text else { return Some(1) };
        let mut lines = self.lines.clone();
        lines.sort_by_key(|range| range.start);
        let next = |end: u64, range: &Range<u64>| {
            if range.start <= end { end.max(range.end) } else { end }
        };
        let end = lines.iter().fold(0, next);
        (end < lines_of(text).count() as u64).then(|| end + 1)
    }

    fn bytes(&self) -> usize {
        self.text.iter().chain(&self.believed).map(|text| text.len()).sum()
    }
}

/// How often a compaction or a rewind has taken messages out of the history.
#[derive(Default)]
struct Rewrites(u64);

impl Projection for Rewrites {
    fn apply(&mut self, event: &SessionEvent) {
        self.0 += u64::from(event.surface_op.is_some_and(|op| op != SurfaceOp::Append));
    }
}

#[derive(Default)]
pub(super) struct Memory {
    files: HashMap<PathBuf, Seen>,
    clock: u64,
    bytes: usize,
    rewrites: u64,
}

impl Memory {
    pub(super) fn of(actor: &Actor) -> Arc<Mutex<Self>> {
        let session = &actor.agent().session;
        let (shared, rewrites) =
            (session.local::<Mutex<Self>>(), session.project(|Rewrites(count)| *count));
        let mut memory = shared.lock();
        if std::mem::replace(&mut memory.rewrites, rewrites) != rewrites {
            memory.files.values_mut().for_each(|seen| seen.lines.clear());
        }
        drop(memory);
        shared
    }

    pub(super) fn get(&self, path: &Path) -> Option<&Seen> {
        self.files.get(path)
    }

    /// The model was shown these lines, from 0. A file that is too long to load has no `text`.
    pub(super) fn observe(&mut self, path: &Path, text: Option<Arc<str>>, shown: Range<u64>) {
        let seen = self.files.get(path);
        let same = seen.filter(|seen| seen.text == text);
        let mut lines = same.map(|seen| seen.lines.clone()).unwrap_or_default();
        if !lines.contains(&shown) {
            lines.push(shown.clone());
        }
        let older = seen.and_then(Seen::known).zip(text.as_ref()).filter(|(old, now)| old != now);
        let believed = older.and_then(|(known, now)| as_shown(known, now, &shown));
        self.remember(path, Seen { text, lines, believed, age: 0 });
    }

    /// The model knows the outcome of its own change only as far as it knew the text before.
    pub(super) fn follow(&mut self, path: &Path, before: &str, after: Option<Arc<str>>) {
        let seen = self.files.get(path);
        let knew_all =
            is_blank(before) || seen.is_some_and(|seen| seen.first_unseen_line().is_none());
        let text = match (seen.and_then(Seen::known), after) {
            (Some(known), Some(after)) if **known != *before && !is_blank(before) => {
                Some(as_known(known, before, &after).into())
            }
            (_, after) => after,
        };
        let lines = Vec::from_iter(knew_all.then_some(ALL_LINES));
        self.remember(path, Seen { text, lines, ..Seen::default() });
    }

    fn remember(&mut self, path: &Path, seen: Seen) {
        // One huge file must not push all the others out.
        let seen = if seen.bytes() > REMEMBERED_BYTES { Seen::default() } else { seen };
        self.clock += 1;
        self.bytes += seen.bytes();
        let old = self.files.insert(path.to_owned(), Seen { age: self.clock, ..seen });
        self.bytes -= old.map_or(0, |old| old.bytes());
        while self.bytes > REMEMBERED_BYTES {
            let kept = self.files.values_mut().filter(|seen| seen.text.is_some());
            let Some(oldest) = kept.min_by_key(|seen| seen.age) else { break };
            self.bytes -= std::mem::take(oldest).bytes();
        }
    }
}

/// `now` without the changes since `known` that lie outside the `shown` lines, if there are any.
fn as_shown(known: &str, now: &str, shown: &Range<u64>) -> Option<Arc<str>> {
    let offset = |line| lines_of(now).take(line as usize).map(str::len).sum::<usize>();
    let (start, end) = (offset(shown.start), offset(shown.end));
    let mut unseen = minimal_splices(now, known);
    unseen
        .retain(|Splice { range, .. }| range.end < start || range.start >= end && end < now.len());
    (!unseen.is_empty()).then(|| apply_splices(now, &unseen).into())
}

/// `after` without the changes that others had made between `known` and `before`.
fn as_known(known: &str, before: &str, after: &str) -> String {
    let own = minimal_splices(before, after);
    let mut splices = minimal_splices(before, known);
    splices.retain(|Splice { range, .. }| {
        let next = own.partition_point(|own| own.range.end <= range.start);
        own.get(next).is_none_or(|own| range.end <= own.range.start)
    });
    splices.extend(own);
    splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
    apply_splices(before, &splices)
}
