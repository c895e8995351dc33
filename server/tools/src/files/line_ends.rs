//! The model writes LF. These match it against, and turn it into, whatever the file uses.

use std::borrow::Cow;
use std::ops::Range;

use dsh_core::files::{diff_lines, lines_of, without_line_end};

pub(super) fn with_line_feeds(text: &str) -> Cow<'_, str> {
    match text.contains('\r') {
        true => text.replace("\r\n", "\n").replace('\r', "\n").into(),
        false => text.into(),
    }
}

/// For rising offsets: the end of the line that holds that byte, or else of the line above. A lone
/// CR counts only in a file that has no LF.
pub(super) fn line_ends_near(text: &str) -> impl FnMut(usize) -> Option<&'static str> {
    let last = text.rfind('\n');
    let lone = (last.is_none() && text.contains('\r')).then_some("\r");
    let mut next = None;
    move |at| {
        let Some(last) = last else { return lone };
        let at = at.min(last);
        next = next.filter(|feed| *feed >= at).or_else(|| Some(at + text[at..].find('\n')?));
        next.map(|feed| if text[..feed].ends_with('\r') { "\r\n" } else { "\n" })
    }
}

/// `new`, where each line that stands for one of `old` ends as that one does, and others in `end`.
pub(super) fn with_line_ends_of<'a>(old: &'a str, new: &'a str, end: &'a str) -> String {
    let ((old, old_ends), (new, mut ends)) = (split_lines(old), split_lines(new));
    ends.iter_mut().filter(|own| !own.is_empty()).for_each(|own| *own = end);
    if old_ends.iter().any(|own| !own.is_empty() && *own != end) {
        for operation in diff_lines(&old, &new) {
            for (from, to) in operation.old_range().zip(operation.new_range()) {
                if !old_ends[from].is_empty() && !ends[to].is_empty() {
                    ends[to] = old_ends[from];
                }
            }
        }
    }
    new.into_iter().zip(ends).flat_map(|(content, end)| [content, end]).collect()
}

/// The content of each line, and the end of each.
fn split_lines(text: &str) -> (Vec<&str>, Vec<&str>) {
    lines_of(text).map(|line| line.split_at(without_line_end(line).len())).unzip()
}

/// Where `needle`, which has only LF, occurs in `text`, whatever ends the lines there.
/// Occurrences may overlap.
pub(super) fn occurrences(text: &str, needle: &str) -> impl Iterator<Item = Range<usize>> {
    let haystack = if needle.contains('\n') { with_line_feeds(text) } else { text.into() };
    let finder = memchr::memmem::Finder::new(needle);
    // Starts and ends each rise, so each has its own cursor over the CRLFs that became LF.
    let is_shorter = haystack.len() < text.len();
    let cursor = || {
        let pairs =
            memchr::memmem::find_iter(if is_shorter { text.as_bytes() } else { b"" }, b"\r\n");
        let (mut pairs, mut passed) = (pairs.peekable(), 0);
        move |offset: usize| {
            while pairs.next_if(|pair| *pair < offset + passed).is_some() {
                passed += 1;
            }
            offset + passed
        }
    };
    let (mut start_of, mut end_of, mut from) = (cursor(), cursor(), 0);
    std::iter::from_fn(move || {
        let found = from + finder.find(haystack.as_bytes().get(from..)?)?;
        from = found + 1;
        Some(start_of(found)..end_of(found + needle.len()))
    })
}
