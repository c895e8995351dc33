//! Runs of lines that share one history.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use crate::review::lines;

/// What one of the agent's edits did to a line: it added or removed it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    /// Unique in the session, and rising.
    pub(super) edit: u64,
    /// The first edit of the same tool call or command.
    pub(super) change: u64,
    /// The line's index among those that the edit removed and then added.
    pub(super) offset: usize,
    pub(super) turn: u32,
    pub(super) kept: bool,
    /// What the edit removed may live on elsewhere, where a rewind would remove it too. So it
    /// returns even if the user has written over the edit.
    pub(super) anchored: bool,
    /// The rewind that took it back.
    pub(super) undone: Option<u64>,
}

impl Mark {
    pub(super) fn holds(&self) -> bool {
        self.undone.is_none()
    }

    pub(super) fn is_pending(&self) -> bool {
        self.holds() && !self.kept
    }
}

/// The lines that an edit added, or those that it removed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Side {
    Added(u64),
    Removed(u64),
}

impl Side {
    pub(super) fn opposite(self) -> Self {
        match self {
            Self::Added(edit) => Self::Removed(edit),
            Self::Removed(edit) => Self::Added(edit),
        }
    }
}

/// One line or more. With no marks, they are not the agent's business.
#[derive(Clone, Debug)]
pub(super) struct Run {
    source: Arc<str>,
    range: Range<usize>,
    pub(super) lines: usize,
    pub(super) added: Option<Mark>,
    pub(super) removed: Option<Mark>,
}

impl Run {
    pub(super) fn new(text: &str, added: Option<Mark>) -> Option<Self> {
        let (source, range, lines) = (text.into(), 0..text.len(), lines::count(text));
        (lines > 0).then_some(Self { source, range, lines, added, removed: None })
    }

    pub(super) fn text(&self) -> &str {
        &self.source[self.range.clone()]
    }

    /// `text` has as many lines as the run.
    pub(super) fn respell(&mut self, text: &str) {
        (self.source, self.range) = (text.into(), 0..text.len());
    }

    pub(super) fn is_shown(&self) -> bool {
        self.added.is_none_or(|mark| mark.holds()) && !self.removed.is_some_and(|mark| mark.holds())
    }

    /// Whether rejecting all that is pending would leave it in the file.
    pub(super) fn is_original(&self) -> bool {
        self.added.is_none_or(|mark| mark.holds() && mark.kept)
            && !self.removed.is_some_and(|mark| mark.holds() && mark.kept)
    }

    /// Whether it would show if this change and all later ones were undone.
    pub(super) fn was_shown_before(&self, change: u64) -> bool {
        let counts = |mark: Mark| mark.holds() && mark.change < change;
        self.added.is_none_or(counts) && !self.removed.is_some_and(counts)
    }

    pub(super) fn is_rewound(&self) -> bool {
        self.added.is_some_and(|mark| !mark.holds())
    }

    /// The edit that took it out of the file, if that is why it is hidden.
    pub(super) fn removed_by(&self) -> Option<u64> {
        self.removed.filter(Mark::holds).map(|mark| mark.edit)
    }

    pub(super) fn marks(&self) -> impl Iterator<Item = Mark> + use<> {
        self.added.into_iter().chain(self.removed)
    }

    pub(super) fn marks_mut(&mut self) -> impl Iterator<Item = &mut Mark> {
        self.added.iter_mut().chain(&mut self.removed)
    }

    pub(super) fn sides(&self) -> impl Iterator<Item = Side> + use<> {
        let added = self.added.map(|mark| Side::Added(mark.edit));
        added.into_iter().chain(self.removed.map(|mark| Side::Removed(mark.edit)))
    }

    /// Keeps the first `lines` lines, at least one, and returns the rest if there is any.
    fn split_off(&mut self, lines: usize) -> Option<Self> {
        if lines >= self.lines {
            return None;
        }
        let end = memchr::memchr_iter(b'\n', self.text().as_bytes()).nth(lines - 1)?;
        let mut rest = self.clone();
        self.range.end = self.range.start + end + 1;
        (rest.range.start, rest.lines, self.lines) = (self.range.end, self.lines - lines, lines);
        rest.marks_mut().for_each(|mark| mark.offset += lines);
        Some(rest)
    }

    pub(super) fn into_lines(self) -> impl Iterator<Item = Self> {
        let mut rest = Some(self);
        std::iter::from_fn(move || {
            let mut line = rest.take()?;
            rest = line.split_off(1);
            Some(line)
        })
    }
}

/// Takes runs from the front, counting the lines that are shown.
pub(super) struct Cursor {
    pub(super) rest: VecDeque<Run>,
    line: usize,
}

impl Cursor {
    pub(super) fn new(runs: Vec<Run>) -> Self {
        Self { rest: runs.into(), line: 0 }
    }

    /// Takes runs until `line` shown lines have gone by, and stops right after the last of them.
    pub(super) fn take_until(&mut self, line: usize, taken: &mut Vec<Run>) {
        while self.line < line
            && let Some(mut run) = self.rest.pop_front()
        {
            if run.is_shown() {
                if let Some(rest) = run.split_off(line - self.line) {
                    self.rest.push_front(rest);
                }
                self.line += run.lines;
            }
            taken.push(run);
        }
    }

    pub(super) fn take_hidden(&mut self, taken: &mut Vec<Run>) {
        taken.extend(std::iter::from_fn(|| self.rest.pop_front_if(|run| !run.is_shown())));
    }
}

/// Where new lines go that come just before `next`: ahead of the lines that it replaced, at the
/// end of `earlier`, so that they never part the two sides of an edit.
pub(super) fn place_before(next: &Run, earlier: &[Run]) -> usize {
    let mut edits: HashSet<_> = next.added.iter().map(|mark| mark.edit).collect();
    let replaced = earlier.iter().rev().take_while(|run| {
        let is_replaced = run.removed_by().is_some_and(|edit| edits.contains(&edit));
        edits.extend(run.added.map(|mark| mark.edit));
        is_replaced
    });
    earlier.len() - replaced.count()
}
