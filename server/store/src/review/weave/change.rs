//! Takes in the agent's edits, in pieces that the user can write over one by one.

use std::collections::HashSet;

use dsh_core::files::common_ends;

use super::run::{Cursor, Mark, Run, place_before};
use super::{Weave, join};
use crate::review::lines::{self, LineEdit, words};

/// How far ahead a removed line looks for its new form.
const PAIRING_REACH: usize = 8;

/// Some old lines, and the new ones that take their place.
struct Piece<'a> {
    old: &'a [&'a str],
    new: &'a [&'a str],
}

impl Weave {
    /// `next_edit` numbers the pieces.
    pub(in crate::review) fn change(&mut self, edits: &[LineEdit], turn: u32, next_edit: &mut u64) {
        self.forget_redo();
        let removes = edits.iter().any(|edit| edit.removed > 0);
        let added: HashSet<_> =
            edits.iter().filter(|_| removes).flat_map(|edit| words(&edit.text)).collect();
        let (mut cursor, change) = (Cursor::new(std::mem::take(&mut self.runs)), *next_edit);
        for edit in edits {
            cursor.take_until(edit.line, &mut self.runs);
            cursor.take_hidden(&mut self.runs);
            let mut region = Vec::new();
            cursor.take_until(edit.end(), &mut region);
            let old_text = join(&region, Run::is_shown);
            let [old, new] = [&old_text, &edit.text].map(|text| Vec::from_iter(lines::split(text)));
            let (mut region, mut done) = (Cursor::new(region), 0);
            for piece in pieces(&old, &new) {
                let (edit, anchored) = (*next_edit, piece.may_have_moved(&added));
                let mut mark =
                    Mark { edit, change, offset: 0, turn, kept: false, anchored, undone: None };
                let first = self.runs.len();
                done += piece.old.len();
                region.take_until(done, &mut self.runs);
                for run in self.runs[first..].iter_mut().filter(|run| run.is_shown()) {
                    run.removed = Some(mark);
                    mark.offset += run.lines;
                }
                let next = region.rest.front().or(cursor.rest.front());
                let place = match next.filter(|_| piece.old.is_empty()) {
                    Some(next) => place_before(next, &self.runs),
                    None => self.runs.len(),
                };
                self.runs.splice(place..place, Run::new(&piece.new.concat(), Some(mark)));
                *next_edit += 1;
            }
            self.runs.extend(region.rest);
        }
        self.runs.extend(cursor.rest);
    }

    fn forget_redo(&mut self) {
        let undone = self.runs.iter().flat_map(Run::marks).filter(|mark| !mark.holds());
        self.reverted.extend(undone.map(|mark| mark.turn));
        self.runs.retain(|run| !run.is_rewound());
        self.runs.iter_mut().for_each(|run| _ = run.removed.take_if(|mark| !mark.holds()));
    }
}

impl Piece<'_> {
    /// `added` holds the words of all the new lines of the change.
    fn may_have_moved(&self, added: &HashSet<&str>) -> bool {
        if self.old.len() > self.new.len() {
            return true;
        }
        let lost = words_only_in(self.old, self.new);
        !lost.is_empty() && lost.is_subset(added)
    }
}

/// A line and its new form make a piece of their own, unless words have moved between lines.
fn pieces<'a>(old: &'a [&'a str], new: &'a [&'a str]) -> Vec<Piece<'a>> {
    let (mut pieces, mut old_done, mut new_done) = (Vec::new(), 0, 0);
    for (index, line) in old.iter().enumerate() {
        let mut ahead = new[new_done..].iter().take(PAIRING_REACH);
        if let Some(partner) = ahead.position(|other| alike(line, other)).map(|gap| new_done + gap)
        {
            pieces.push(Piece { old: &old[old_done..index], new: &new[new_done..partner] });
            pieces.push(Piece { old: &old[index..=index], new: &new[partner..=partner] });
            (old_done, new_done) = (index + 1, partner + 1);
        }
    }
    pieces.push(Piece { old: &old[old_done..], new: &new[new_done..] });
    pieces.retain(|piece| piece.old.len() + piece.new.len() > 0);
    if pieces.len() > 1 {
        let lost: HashSet<_> =
            pieces.iter().flat_map(|each| words_only_in(each.old, each.new)).collect();
        if pieces.iter().any(|each| !words_only_in(each.new, each.old).is_disjoint(&lost)) {
            return vec![Piece { old, new }];
        }
    }
    pieces
}

fn alike(old: &str, new: &str) -> bool {
    let (old, new) = (old.trim(), new.trim());
    let (head, tail) = common_ends(old, new);
    (head + tail) * 2 >= old.len().max(new.len())
}

fn words_only_in<'a>(lines: &[&'a str], others: &[&str]) -> HashSet<&'a str> {
    let mut only: HashSet<_> = lines.iter().flat_map(|line| words(line)).collect();
    if !only.is_empty() {
        others.iter().flat_map(|line| words(line)).for_each(|word| _ = only.remove(word));
    }
    only
}
