//! Edits as data, and the diffs between texts. Lines end as in LSP: at LF, CRLF or CR.

use std::fmt::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

/// After this long a diff settles for a coarser answer, which is still correct.
const DIFF_PATIENCE: Duration = Duration::from_millis(200);
const CONTEXT_LINES: usize = 3;

/// Puts `text` in place of a range of bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

/// `splices` are in order and disjoint.
pub fn apply_splices(text: &str, splices: &[Splice]) -> String {
    let added: usize = splices.iter().map(|splice| splice.text.len()).sum();
    let (mut result, mut done) = (String::with_capacity(text.len() + added), 0);
    for splice in splices {
        result.extend([&text[done..splice.range.start], &splice.text]);
        done = splice.range.end;
    }
    result + &text[done..]
}

/// The lines of `text`, each with its end.
pub fn lines_of(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = match text.bytes().position(|byte| matches!(byte, b'\n' | b'\r')) {
            Some(at) if text[at..].starts_with("\r\n") => at + 2,
            Some(at) => at + 1,
            None => text.len(),
        };
        let (line, rest) = text.split_at(end);
        text = rest;
        (end > 0).then_some(line)
    })
}

pub fn without_line_end(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

/// Whether `text` is what an editor holds for an empty file.
pub fn is_blank(text: &str) -> bool {
    matches!(text, "" | "\n" | "\r\n")
}

/// How many lines end in `text`.
pub fn count_line_ends(text: &str) -> usize {
    ropey::str_utils::byte_to_line_idx(text, text.len())
}

/// Where the line that holds byte `at` starts, or the one `back` lines above it.
pub fn line_start(text: &str, at: usize, back: usize) -> usize {
    let bytes = text.as_bytes();
    let starts = (1..=at).rev().filter(|&index| {
        matches!(bytes[index - 1], b'\n' | b'\r') && !splits_line_end(text, index)
    });
    { starts }.nth(back).unwrap_or(0)
}

pub fn diff_lines(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let deadline = Some(Instant::now() + DIFF_PATIENCE);
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, deadline)
}

/// Small splices that turn `old` into `new`. None splits a character or a CRLF.
pub fn minimal_splices(old: &str, new: &str) -> Vec<Splice> {
    let (head, tail) = common_ends(old, new);
    let start = line_start(old, head, 0);
    let tail = tail - lines_of(&old[old.len() - tail..]).next().map_or(0, str::len);
    let old_lines: Vec<_> = lines_of(&old[start..old.len() - tail]).collect();
    let new_lines: Vec<_> = lines_of(&new[start..new.len() - tail]).collect();
    let (mut splices, mut at) = (Vec::new(), start);
    for operation in diff_lines(&old_lines, &new_lines) {
        let length: usize = old_lines[operation.old_range()].iter().map(|line| line.len()).sum();
        if operation.tag() != DiffTag::Equal {
            let added = new_lines[operation.new_range()].concat();
            let (head, tail) = common_ends(&old[at..at + length], &added);
            let text = added[head..added.len() - tail].to_owned();
            splices.push(Splice { range: at + head..at + length - tail, text });
        }
        at += length;
    }
    splices
}

/// Unified diff hunks with no file header and LF line ends. Costs what lies between the first
/// difference and the last.
pub fn unified_diff(old: &str, new: &str) -> String {
    let (head, tail) = common_ends(old, new);
    let start = line_start(old, head, CONTEXT_LINES);
    let context = lines_of(&old[old.len() - tail..]).take(CONTEXT_LINES + 1);
    let tail = tail - context.map(str::len).sum::<usize>();
    let old_lines: Vec<_> = lines_of(&old[start..old.len() - tail]).collect();
    let new_lines: Vec<_> = lines_of(&new[start..new.len() - tail]).collect();
    let (skipped, mut diff) = (count_line_ends(&old[..start]), String::new());
    let span = |start: usize, end: usize| {
        format!("{},{}", skipped + start + usize::from(end > start), end - start)
    };
    for hunk in similar::group_diff_ops(diff_lines(&old_lines, &new_lines), CONTEXT_LINES) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
        let old_span = span(first.old_range().start, last.old_range().end);
        let new_span = span(first.new_range().start, last.new_range().end);
        writeln!(diff, "@@ -{old_span} +{new_span} @@").ok();
        for operation in &hunk {
            let (removed, added) = (operation.old_range(), operation.new_range());
            if operation.tag() == DiffTag::Equal {
                push_lines(&mut diff, ' ', &old_lines[removed]);
            } else {
                push_lines(&mut diff, '-', &old_lines[removed]);
                push_lines(&mut diff, '+', &new_lines[added]);
            }
        }
    }
    diff
}

fn push_lines(diff: &mut String, sign: char, lines: &[&str]) {
    for line in lines {
        let content = without_line_end(line);
        writeln!(diff, "{sign}{content}").ok();
        if content.len() == line.len() {
            diff.push_str("\\ No newline at end of file\n");
        }
    }
}

/// How many bytes two texts share at their start, and then at their end.
pub fn common_ends(old: &str, new: &str) -> (usize, usize) {
    const BLOCK: usize = 256;
    let whole = |text: &str, at: usize| text.is_char_boundary(at) && !splits_line_end(text, at);
    let (left, right) = (old.as_bytes(), new.as_bytes());
    let blocks = left.chunks_exact(BLOCK).zip(right.chunks_exact(BLOCK));
    let mut head = blocks.take_while(|(a, b)| a == b).count() * BLOCK;
    head += left[head..].iter().zip(&right[head..]).take_while(|(a, b)| a == b).count();
    while !(whole(old, head) && whole(new, head)) {
        head -= 1;
    }
    let (left, right) = (&left[head..], &right[head..]);
    let blocks = left.rchunks_exact(BLOCK).zip(right.rchunks_exact(BLOCK));
    let mut tail = blocks.take_while(|(a, b)| a == b).count() * BLOCK;
    let bytes = left.iter().rev().skip(tail).zip(right.iter().rev().skip(tail));
    tail += bytes.take_while(|(a, b)| a == b).count();
    while !(whole(old, old.len() - tail) && whole(new, new.len() - tail)) {
        tail -= 1;
    }
    (head, tail)
}

fn splits_line_end(text: &str, at: usize) -> bool {
    at > 0 && text.as_bytes().get(at - 1..=at) == Some(b"\r\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn minimal_splices_give_the_new_text(old in "[ab\r\n🙂é]{0,24}", new in "[ab\r\n🙃è]{0,24}") {
            let splices = minimal_splices(&old, &new);
            prop_assert_eq!(apply_splices(&old, &splices), new);
            for Splice { range, .. } in splices {
                prop_assert!(!splits_line_end(&old, range.start) && !splits_line_end(&old, range.end));
            }
        }
    }

    #[test]
    fn a_diff_numbers_lines_from_the_start_of_the_file() {
        let old: String = (1..=20).map(|number| format!("{number}\r\n")).collect();
        let diff = unified_diff(&old, &old.replace("10", "ten"));
        assert_eq!(diff, "@@ -7,7 +7,7 @@\n 7\n 8\n 9\n-10\n+ten\n 11\n 12\n 13\n");
        assert_eq!(unified_diff("", "a\n"), "@@ -0,0 +1,1 @@\n+a\n");
        assert_eq!(unified_diff(&old, &old), "");
    }
}
