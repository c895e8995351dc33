//! Lines of a file as the model sees them.

use std::fmt::Write;

use super::{count_line_ends, line_start, lines_of, without_line_end};
use crate::text::shorten;

/// A longer line is shown cut short.
pub const LINE_CHARS: usize = 2000;
/// What one `read` shows at most.
pub const READ_LINES: usize = 2000;
pub const READ_BYTES: usize = 51_200;
/// Lines of a longer file are streamed from the disk, unless it is open.
pub const WHOLE_READ_BYTES: u64 = 1 << 20;

/// Which lines to read.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// From 1.
    pub first: u64,
    pub lines: usize,
    pub bytes: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    /// Without their ends. One that was cut short says so.
    pub lines: Vec<String>,
    /// The index in `lines` of the first that was cut short.
    pub first_cut: Option<usize>,
    /// Whether lines follow.
    pub more: bool,
    /// How many lines the file has, where that is cheap to know.
    pub total: Option<u64>,
    /// Sentences for the model: unsaved, in conflict, not decodable.
    pub notes: Vec<String>,
}

/// Each line after its number and a tab.
pub fn numbered(first: u64, lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut text = String::new();
    for (line, number) in lines.into_iter().zip(first..) {
        writeln!(text, "{number}\t{}", line.as_ref()).ok();
    }
    text.pop();
    text
}

/// `count` numbered lines from the one that holds byte `at`, and two more on each side.
pub fn lines_around(text: &str, at: usize, count: usize) -> String {
    const MAX_LINES: usize = 60;
    let start = line_start(text, at, 2);
    let above = count_line_ends(&text[start..at]);
    let lines = lines_of(&text[start..]).take((above + count + 2).min(MAX_LINES));
    let first = count_line_ends(&text[..start]) as u64 + 1;
    numbered(first, lines.map(|line| shorten(without_line_end(line), 500)))
}
