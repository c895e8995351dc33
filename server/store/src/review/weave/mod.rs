//! A text woven together with the lines that the agent removed from it.
//!
//! Each line knows which edit added it and which removed it. Hunks, rejection, rewind and redo
//! only choose which lines show, so none of them can remove a line that the agent did not write.

mod change;
mod follow;
mod run;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::Range;

use dsh_core::files::{count_line_ends, line_start};
use dsh_protocol::editor::{self, Position};
use dsh_protocol::review::{Hunk, ReviewAction};

use super::lines;
use run::{Mark, Run};

#[derive(Clone, Debug, Default)]
pub(super) struct Weave {
    runs: Vec<Run>,
    /// One mark for each kind of edit that somebody else has since written over.
    overlaps: Vec<Mark>,
    /// The turns that lost an edit for good.
    reverted: BTreeSet<u32>,
}

impl Weave {
    pub(super) fn text(&self) -> String {
        join(&self.runs, Run::is_shown)
    }

    pub(super) fn hunks(&self) -> Vec<Hunk> {
        let (mut hunks, mut position, mut done) = (Vec::new(), Position::default(), 0);
        for group in self.groups() {
            let runs = &self.runs[group.clone()];
            let (old_text, new_text) = (join(runs, Run::is_original), join(runs, Run::is_shown));
            if old_text != new_text {
                let between = self.runs[done..group.start].iter().filter(|run| run.is_shown());
                let start = between.fold(position, |position, run| after(position, run.text()));
                (position, done) = (after(start, &new_text), group.end);
                let range = editor::Range { start, end: position };
                hunks.push(Hunk { id: id_of(runs), range, old_text, new_text, note: None });
            }
        }
        // Edits that cancel out may have been aligned differently.
        if !hunks.is_empty() && self.original() == self.text() { Vec::new() } else { hunks }
    }

    /// The text with every pending hunk rejected.
    pub(super) fn original(&self) -> String {
        join(&self.runs, Run::is_original)
    }

    /// The stretches of runs between those that review would leave alone.
    fn groups(&self) -> Vec<Range<usize>> {
        let is_settled = |run: &Run| run.is_shown() && run.is_original();
        let (mut groups, mut start) = (Vec::new(), 0);
        for runs in self.runs.chunk_by(|a, b| is_settled(a) == is_settled(b)) {
            if runs.iter().flat_map(Run::marks).any(|mark| mark.is_pending()) {
                groups.push(start..start + runs.len());
            }
            start += runs.len();
        }
        groups
    }

    /// Names all that is pending. It changes with each further edit.
    pub(super) fn pending_id(&self) -> Option<String> {
        self.is_pending().then(|| id_of(&self.runs))
    }

    pub(super) fn is_pending(&self) -> bool {
        self.runs.iter().flat_map(Run::marks).any(|mark| mark.is_pending())
    }

    /// A hunk's id starts with the number of one of its edits.
    pub(super) fn has_edit(&self, edits: &BTreeSet<u64>) -> bool {
        self.runs.iter().flat_map(Run::marks).any(|mark| edits.contains(&mark.edit))
    }

    pub(super) fn resolve(&mut self, action: ReviewAction, chosen: impl Fn(&str) -> bool) {
        let mut is_chosen = vec![false; self.runs.len()];
        for group in self.groups() {
            is_chosen[group.clone()].fill(chosen(&id_of(&self.runs[group])));
        }
        let (mut is_chosen, mut rewound) = (is_chosen.into_iter(), Vec::new());
        self.runs.retain_mut(|run| {
            if is_chosen.next() != Some(true) {
                return true;
            }
            if action == ReviewAction::Keep {
                run.marks_mut().filter(|mark| mark.holds()).for_each(|mark| mark.kept = true);
                return true;
            }
            self.reverted.extend(run.marks().filter(Mark::is_pending).map(|mark| mark.turn));
            run.removed.take_if(|mark| mark.is_pending());
            let stays = !run.added.is_some_and(|mark| mark.is_pending());
            rewound
                .extend(run.removed.filter(|_| !stays).map(|mark| run::Side::Removed(mark.edit)));
            stays
        });
        self.drop_orphans(rewound);
        self.end_lines();
    }

    /// Whether pending edits were written over since this was last asked.
    pub(super) fn take_overlap(&mut self) -> bool {
        let pending = self.overlaps.iter_mut().filter(|mark| mark.is_pending());
        pending.map(|mark| mark.kept = true).count() > 0
    }

    /// Takes back the edits of turn `from` and later. Returns whether any had been written over.
    pub(super) fn undo(&mut self, from: u32, rewind: u64) -> bool {
        self.set_undone(|mark| mark.holds() && mark.turn >= from, Some(rewind))
    }

    pub(super) fn redo(&mut self, rewind: u64) -> bool {
        self.set_undone(|mark| mark.undone == Some(rewind), None)
    }

    fn set_undone(&mut self, chosen: impl Fn(&Mark) -> bool, undone: Option<u64>) -> bool {
        let overlapped = self.overlaps.iter().any(&chosen);
        let marks = self.runs.iter_mut().flat_map(Run::marks_mut).chain(&mut self.overlaps);
        marks.filter(|mark| chosen(mark)).for_each(|mark| mark.undone = undone);
        self.end_lines();
        overlapped
    }

    /// Makes the text, as it stands, the user's.
    pub(super) fn disown(&mut self) {
        self.runs = Vec::from_iter(Run::new(&self.text(), None));
    }

    /// Gives a line end to a former last line that is no longer the last.
    fn end_lines(&mut self) {
        let ending = first_ending(&self.runs);
        let shown = self.runs.iter_mut().filter(|run| run.is_shown());
        for run in shown.rev().skip(1).filter(|run| !run.text().ends_with('\n')) {
            run.respell(&[run.text(), ending].concat());
        }
    }

    /// The turn of each edit, with the rewind that took it back.
    pub(super) fn turns(&self) -> impl Iterator<Item = (u32, Option<u64>)> {
        let marks = self.runs.iter().flat_map(Run::marks).chain(self.overlaps.iter().copied());
        marks.map(|mark| (mark.turn, mark.undone))
    }

    pub(super) fn reverted_turns(&self) -> impl Iterator<Item = u32> {
        let undone = self.turns().filter_map(|(turn, rewind)| rewind.map(|_| turn));
        self.reverted.iter().copied().chain(undone)
    }
}

/// From the newest pending edit, so that an id from before that edit no longer resolves anything.
fn id_of(runs: &[Run]) -> String {
    let pending = runs.iter().flat_map(Run::marks).filter(Mark::is_pending);
    let newest = pending.max_by_key(|mark| (mark.edit, std::cmp::Reverse(mark.offset)));
    newest.map(|mark| format!("{}.{}", mark.edit, mark.offset)).unwrap_or_default()
}

fn join(runs: &[Run], included: impl Fn(&Run) -> bool) -> String {
    let texts = runs.iter().filter(|run| included(run)).map(Run::text);
    let mut text = String::with_capacity(texts.clone().map(str::len).sum());
    for more in texts {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push_str(first_ending(runs));
        }
        text.push_str(more);
    }
    text
}

fn first_ending(runs: &[Run]) -> &'static str {
    let endings = runs.iter().filter_map(|run| lines::split(run.text()).next()).map(lines::ending);
    { endings }.find(|ending| !ending.is_empty()).unwrap_or("\n")
}

/// Where `text` ends, if it begins at the start of a line.
fn after(start: Position, text: &str) -> Position {
    let last_line = &text[line_start(text, text.len(), 0)..];
    Position {
        line: start.line + count_line_ends(text) as u32,
        character: match text.is_empty() {
            true => start.character,
            false => last_line.encode_utf16().count() as u32,
        },
    }
}
