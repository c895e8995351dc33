//! Takes in what others did to the text. A line that they changed becomes theirs.

use std::collections::{BTreeSet, HashMap, HashSet};

use dsh_core::files::without_line_end;

use super::Weave;
use super::run::{Cursor, Run, Side};
use crate::review::lines::{self, LineEdit};

/// How many of the newest changes an undo in the editor is recognized across.
const UNDO_DEPTH: usize = 16;

impl Weave {
    /// What others have made of the text.
    pub(in crate::review) fn edits_to(&self, now: &str) -> Vec<LineEdit> {
        let text = self.text();
        if text == now {
            return Vec::new();
        }
        self.undoing_edits(now).unwrap_or_else(|| lines::typed_edits(&text, now))
    }

    /// If `now` is an earlier version, edits that line up with the agent's, as a diff's may not.
    fn undoing_edits(&self, now: &str) -> Option<Vec<LineEdit>> {
        let changes: BTreeSet<_> =
            self.runs.iter().flat_map(Run::marks).map(|mark| mark.change).collect();
        let change = changes.into_iter().rev().take(UNDO_DEPTH).chain([0]).find(|change| {
            let mut earlier = self.runs.iter().filter(|run| run.was_shown_before(*change));
            earlier.try_fold(now, |rest, run| rest.strip_prefix(run.text())) == Some("")
        })?;
        let stays = |run: &Run| run.is_shown() && run.was_shown_before(change);
        let (mut edits, mut line) = (Vec::new(), 0);
        for runs in self.runs.chunk_by(|a, b| stays(a) == stays(b)) {
            let removed = runs.iter().filter(|run| run.is_shown()).map(|run| run.lines).sum();
            if !stays(&runs[0]) {
                let earlier = runs.iter().filter(|run| run.was_shown_before(change));
                let text = earlier.map(Run::text).collect();
                edits.push(LineEdit { line, removed, text, respelled: false });
            }
            line += removed;
        }
        // Two former last lines, with no line end between them, would be one line now.
        let count = |edit: &LineEdit| lines::count(&edit.text) as isize - edit.removed as isize;
        let total = line as isize + edits.iter().map(count).sum::<isize>();
        (total == lines::count(now) as isize).then_some(edits)
    }

    pub(in crate::review) fn follow(&mut self, edits: &[LineEdit]) {
        if edits.is_empty() {
            return;
        }
        let (mut cursor, mut touched) = (Cursor::new(std::mem::take(&mut self.runs)), Vec::new());
        for edit in edits {
            cursor.take_until(edit.line, &mut self.runs);
            let mut region = Vec::new();
            cursor.take_until(edit.line + edit.removed, &mut region);
            cursor.take_hidden(&mut region);
            match edit.respelled {
                true => self.runs.extend(respelled(region, &edit.text)),
                false => self.retype(region, &edit.text, &mut touched),
            }
        }
        self.runs.extend(cursor.rest);
        self.drop_orphans(touched);
    }

    /// Lines that put back all that an edit removed are an undo in the editor, and not new text.
    fn retype(&mut self, region: Vec<Run>, text: &str, touched: &mut Vec<Side>) {
        if text.is_empty() || region.iter().all(|run| run.removed_by().is_none()) {
            return self.replace(region, text, touched);
        }
        let region: Vec<_> = region.into_iter().flat_map(Run::into_lines).collect();
        let typed: Vec<_> = lines::split(text).collect();
        let returning = returning_lines(&region, &typed);
        let (mut region, mut runs_done, mut typed_done) = (region.into_iter(), 0, 0);
        for (run_index, typed_index) in returning {
            let before = region.by_ref().take(run_index - runs_done).collect();
            self.replace(before, &typed[typed_done..typed_index].concat(), touched);
            self.runs.extend(region.next().map(|mut run| {
                run.removed = None;
                run.respell(typed[typed_index]);
                run
            }));
            (runs_done, typed_done) = (run_index + 1, typed_index + 1);
        }
        self.replace(region.collect(), &typed[typed_done..].concat(), touched);
    }

    /// Puts `text` in place of the shown runs of `region`.
    fn replace(&mut self, region: Vec<Run>, text: &str, touched: &mut Vec<Side>) {
        let first = region.iter().position(Run::is_shown);
        let inside = first.unwrap_or(0)..region.iter().rposition(Run::is_shown).unwrap_or(0);
        // New lines never come between the two sides of an edit.
        let place = match first {
            None => region.iter().take_while(|run| run.is_rewound()).count(),
            Some(first) => {
                let edit = region[first].added.map(|mark| mark.edit);
                let earlier = region[..first].iter().rev();
                first - earlier.take_while(|run| edit.is_some() && run.removed_by() == edit).count()
            }
        };
        let mut typed = Run::new(text, None);
        for (index, run) in region.into_iter().enumerate() {
            self.runs.extend(typed.take_if(|_| index == place));
            if run.is_shown() {
                touched.extend(run.sides());
                if !text.is_empty() {
                    self.note_overlap(&run);
                }
                continue;
            }
            if inside.contains(&index) {
                self.note_overlap(&run);
            }
            self.runs.push(run);
        }
        self.runs.extend(typed);
    }

    /// Where nothing is left of one side of an edit, its hidden side has no place to return to.
    pub(super) fn drop_orphans(&mut self, mut touched: Vec<Side>) {
        while !touched.is_empty() {
            let mut gone: HashSet<_> = touched.drain(..).collect();
            self.runs.iter().flat_map(Run::sides).for_each(|side| _ = gone.remove(&side));
            let is_orphan = |run: &Run| {
                !run.removed.is_some_and(|mark| mark.holds() && mark.anchored)
                    && run.sides().any(|side| gone.contains(&side.opposite()))
            };
            touched.extend(self.drop_hidden(is_orphan).iter().flat_map(Run::sides));
        }
    }

    /// Forgets all that could be put back, because somebody replaced the whole.
    pub(in crate::review) fn supersede(&mut self) {
        self.drop_hidden(|_| true);
    }

    fn drop_hidden(&mut self, unwanted: impl Fn(&Run) -> bool) -> Vec<Run> {
        let dropped: Vec<_> =
            self.runs.extract_if(.., |run| !run.is_shown() && unwanted(run)).collect();
        dropped.iter().for_each(|run| self.note_overlap(run));
        dropped
    }

    fn note_overlap(&mut self, run: &Run) {
        for mark in run.marks() {
            let mut known = self.overlaps.iter().map(|each| (each.turn, each.kept, each.undone));
            if !known.any(|each| each == (mark.turn, mark.kept, mark.undone)) {
                self.overlaps.push(mark);
            }
        }
    }
}

/// Pairs of an index into `region`, whose runs are single lines, and one into `typed`.
fn returning_lines(region: &[Run], typed: &[&str]) -> Vec<(usize, usize)> {
    let removed: Vec<_> =
        (0..region.len()).filter_map(|index| Some((index, region[index].removed_by()?))).collect();
    let texts: Vec<_> = removed.iter().map(|(index, _)| region[*index].text()).collect();
    let matches = lines::matches(&texts, typed);
    let mut missing = HashMap::<u64, usize>::new();
    removed.iter().for_each(|(_, edit)| *missing.entry(*edit).or_default() += 1);
    matches.iter().for_each(|(old, _)| *missing.entry(removed[*old].1).or_default() -= 1);
    let whole = matches.into_iter().filter(|(old, _)| missing[&removed[*old].1] == 0);
    whole.map(|(old, new)| (removed[old].0, new)).collect()
}

/// Hidden lines take the new line end too, so that they fit in when they return.
fn respelled(mut region: Vec<Run>, text: &str) -> Vec<Run> {
    let (mut spellings, ending) = (lines::split(text), lines::ending(text));
    for run in &mut region {
        if run.is_shown() {
            run.respell(&spellings.by_ref().take(run.lines).collect::<String>());
        } else if !ending.is_empty() {
            let ended = lines::split(run.text()).flat_map(|line| [without_line_end(line), ending]);
            run.respell(&ended.collect::<String>());
        }
    }
    region
}
