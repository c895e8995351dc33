//! Differences between texts, in whole lines. Only LF ends a line here, so joining lines never
//! fuses two of them.

use std::collections::HashSet;
use std::ops::Range;

use dsh_core::files::{common_ends, diff_lines, without_line_end};
use serde::{Deserialize, Serialize};
use similar::DiffTag;

const LONG_DIFF_LINES: usize = 1000;

/// Puts `text` in place of `removed` lines, from `line` on. Lines count from 0, in the old text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LineEdit {
    pub(super) line: usize,
    pub(super) removed: usize,
    pub(super) text: String,
    /// The same lines with other line ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) respelled: bool,
}

impl LineEdit {
    /// A damaged log may hold any numbers.
    pub(super) fn end(&self) -> usize {
        self.line.saturating_add(self.removed)
    }
}

pub(super) fn split(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive('\n')
}

pub(super) fn count(text: &str) -> usize {
    let unended = !text.is_empty() && !text.ends_with('\n');
    memchr::memchr_iter(b'\n', text.as_bytes()).count() + usize::from(unended)
}

pub(super) fn ending(line: &str) -> &'static str {
    ["\r\n", "\n"].into_iter().find(|end| line.ends_with(end)).unwrap_or_default()
}

/// Edits in which every differing byte counts.
pub(super) fn exact_edits(old: &str, new: &str) -> Vec<LineEdit> {
    edits(old, new, |line| line)
}

/// Edits that tell typing from the line ends that an editor changes by itself.
pub(super) fn typed_edits(old: &str, new: &str) -> Vec<LineEdit> {
    edits(old, new, without_line_end)
}

pub(super) fn same_but_for_line_ends(old: &str, new: &str) -> bool {
    split(old).map(without_line_end).eq(split(new).map(without_line_end))
}

fn edits(old: &str, new: &str, key: fn(&str) -> &str) -> Vec<LineEdit> {
    let (head, tail) = common_ends(old, new);
    if head == old.len() && head == new.len() {
        return Vec::new();
    }
    // A whole file comes or goes: lists of its lines would take many times its size.
    if old.is_empty() || new.is_empty() {
        return vec![LineEdit { line: 0, removed: count(old), text: new.into(), respelled: false }];
    }
    let start = old[..head].rfind('\n').map_or(0, |at| at + 1);
    let tail = tail - split(&old[old.len() - tail..]).next().map_or(0, str::len);
    let old_lines: Vec<_> = split(&old[start..old.len() - tail]).collect();
    let new_lines: Vec<_> = split(&new[start..new.len() - tail]).collect();
    let [old_keys, new_keys] = [&old_lines, &new_lines]
        .map(|lines| lines.iter().map(|line| key(line)).collect::<Vec<_>>());
    let (skipped, mut edits) = (count(&old[..start]), Vec::<LineEdit>::new());
    let mut push = |old: Range<usize>, new: Range<usize>, respelled| {
        let (line, text) = (skipped + old.start, new_lines[new].concat());
        match edits.last_mut() {
            Some(last) if last.end() == line && last.respelled == respelled => {
                last.removed += old.len();
                last.text += &text;
            }
            _ => edits.push(LineEdit { line, removed: old.len(), text, respelled }),
        }
    };
    let (mut old_done, mut new_done) = (0, 0);
    let ends = (old_lines.len(), new_lines.len());
    for (old, new) in shared(&old_keys, &new_keys).into_iter().chain([ends]) {
        if (old, new) != (old_done, new_done) {
            push(old_done..old, new_done..new, false);
        }
        if old_lines.get(old) != new_lines.get(new) {
            push(old..old + 1, new..new + 1, true);
        }
        (old_done, new_done) = (old + 1, new + 1);
    }
    edits
}

/// The indices of the lines that two lists share, in order, line ends apart.
pub(super) fn matches(old: &[&str], new: &[&str]) -> Vec<(usize, usize)> {
    let [old, new] =
        [old, new].map(|lines| lines.iter().map(|line| without_line_end(line)).collect::<Vec<_>>());
    shared(&old, &new)
}

/// In long lists, lines that only one side has are set aside first. Thousands of scattered edits
/// then leave little to compare, and the diff does not run out of time and turn coarse.
fn shared(old: &[&str], new: &[&str]) -> Vec<(usize, usize)> {
    let is_long = old.len() + new.len() > LONG_DIFF_LINES;
    let [(old_places, old), (new_places, new)] = [(old, new), (new, old)].map(|(own, other)| {
        let other: HashSet<_> = other.iter().filter(|_| is_long).collect();
        let candidates =
            own.iter().enumerate().filter(|(_, line)| !is_long || other.contains(line));
        candidates.map(|(place, line)| (place, *line)).unzip::<_, _, Vec<_>, Vec<_>>()
    });
    if old == new {
        return old_places.into_iter().zip(new_places).collect();
    }
    let equal = diff_lines(&old, &new).into_iter().filter(|each| each.tag() == DiffTag::Equal);
    let pairs = equal.flat_map(|each| each.old_range().zip(each.new_range()));
    pairs.map(|(old, new)| (old_places[old], new_places[new])).collect()
}

/// Runs of ASCII letters and digits, and each other character that is not a space.
pub(super) fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let plain = text.bytes().take_while(u8::is_ascii_alphanumeric).count();
        let (word, rest) = text.split_at(plain.max(text.chars().next()?.len_utf8()));
        text = rest;
        Some(word)
    })
}
