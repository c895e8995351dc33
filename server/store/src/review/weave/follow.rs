//! Takes in what others did to the text. A line that they changed becomes theirs.

use std::collections::{BTreeSet, HashMap, HashSet};

use dsh_core::files::without_line_end;

use super::Weave;
use super::run::{Cursor, Mark, Run, Side, place_before};
use crate::review::lines::{self, LineEdit};

/// How many of the newest changes an undo in the editor is recognized across.
const UNDO_DEPTH: usize = 16;

impl Weave {
    /// If `now` is an earlier version, the change that came next. That says exactly what an undo
    /// in the editor or a checkout took back, where a diff would have to guess.
    pub(in crate::review) fn change_after(&self, now: &str) -> Option<u64> {
        let held = self.runs.iter().flat_map(Run::marks).filter(|mark| mark.holds());
        let changes: BTreeSet<_> = held.map(|mark| mark.change).collect();
        let is_now = |change: &u64| {
            let mut earlier = self.runs.iter().filter(|run| run.was_shown_before(*change));
            let rest = earlier.try_fold(now, |rest, run| {
                let rest = rest.strip_prefix(run.text())?;
                (rest.is_empty() || run.text().ends_with('\n')).then_some(rest)
            });
            rest == Some("")
        };
        let mut candidates = changes.iter().rev().take(UNDO_DEPTH).chain(changes.first()).copied();
        (!is_now(&u64::MAX)).then(|| candidates.find(is_now))?
    }

    /// Forgets this change and all later ones.
    pub(in crate::review) fn revert(&mut self, change: u64) {
        let is_gone = |mark: Mark| mark.holds() && mark.change >= change;
        self.runs.retain(|run| !run.added.is_some_and(is_gone));
        self.runs.iter_mut().for_each(|run| _ = run.removed.take_if(|mark| is_gone(*mark)));
    }

    pub(in crate::review) fn follow(&mut self, edits: &[LineEdit]) {
        if edits.is_empty() {
            return;
        }
        let (mut cursor, mut touched) = (Cursor::new(std::mem::take(&mut self.runs)), Vec::new());
        for edit in edits {
            cursor.take_until(edit.line, &mut self.runs);
            let mut region = Vec::new();
            cursor.take_until(edit.end(), &mut region);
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

    /// Puts `text` in place of the shown runs of `region`. A hidden run among them stays between
    /// the same words.
    fn replace(&mut self, region: Vec<Run>, text: &str, touched: &mut Vec<Side>) {
        let (mut parts, mut has_shown) = (vec![Vec::new()], false);
        let last_shown = region.iter().rposition(Run::is_shown).unwrap_or(0);
        for (index, run) in region.into_iter().enumerate() {
            let follows_hidden = parts
                .last()
                .and_then(|part| part.last())
                .is_some_and(|last: &Run| !last.is_shown());
            let starts_part = if run.is_shown() { follows_hidden } else { !run.is_rewound() };
            if has_shown && starts_part && index <= last_shown {
                parts.push(Vec::new());
                has_shown = false;
            }
            has_shown |= run.is_shown();
            parts.last_mut().expect("there is a part").push(run);
        }
        for (share, part) in shares(&parts, text).into_iter().zip(parts) {
            self.replace_part(part, &share, touched);
        }
    }

    fn replace_part(&mut self, region: Vec<Run>, text: &str, touched: &mut Vec<Side>) {
        let first = region.iter().position(Run::is_shown);
        let place = match first {
            None => region.iter().take_while(|run| run.is_rewound()).count(),
            Some(first) => place_before(&region[first], &region[..first]),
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

/// Deals out the lines of `text`: each part gets them up to the last that holds one of its words.
fn shares(parts: &[Vec<Run>], text: &str) -> Vec<String> {
    let typed: Vec<_> = lines::split(text).collect();
    let mut ends = vec![0; parts.len()];
    if parts.len() > 1 {
        let shown = parts.iter().enumerate().flat_map(|(index, part)| {
            part.iter().filter(|run| run.is_shown()).map(move |run| (index, run.text()))
        });
        let (old_owners, old_words) = owned_words(shown);
        let (new_owners, new_words) = owned_words(typed.iter().copied().enumerate());
        for (old, new) in lines::matches(&old_words, &new_words) {
            ends[old_owners[old]] = new_owners[new] + 1;
        }
    }
    ends[parts.len() - 1] = typed.len();
    let mut done = 0;
    let share = |end: usize| {
        let start = done;
        done = end.max(start);
        typed[start..done].concat()
    };
    ends.into_iter().map(share).collect()
}

fn owned_words<'a>(texts: impl Iterator<Item = (usize, &'a str)>) -> (Vec<usize>, Vec<&'a str>) {
    texts.flat_map(|(owner, text)| lines::words(text).map(move |word| (owner, word))).unzip()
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
