//! Why `old_string` did not match, and the real lines to copy. Nothing here decides where to write.

use std::collections::HashMap;

use dsh_core::files::{count_line_ends, lines_around, lines_of, without_line_end};

use super::line_ends::occurrences;

/// Comparing every line by similarity is for files of ordinary size.
const MAX_COMPARED_LINES: usize = 20_000;
const MIN_SIMILARITY: f64 = 0.4;
/// A line such as `}` says little of where the text is, and would cost a vote for each copy.
const MAX_REPEATS: usize = 4;

pub(super) fn explain_miss(text: &str, old: &str, new: &str) -> String {
    let quoted: Vec<_> = old.lines().collect();
    let wanted = without_numbers(&quoted).unwrap_or_else(|| quoted.clone());
    let Some(first) = by_votes(text, &wanted).or_else(|| by_similarity(text, &wanted)) else {
        return "Nothing there is like it; read the file again.".to_owned();
    };
    let at: usize = lines_of(text).take(first).map(str::len).sum();
    let real: Vec<_> = lines_of(&text[at..]).take(wanted.len()).map(without_line_end).collect();
    let applied =
        (!new.trim().is_empty()).then(|| occurrences(text, new).find(|found| found.end > at));
    let is_applied = applied.flatten().is_some_and(|found| {
        found.start < at || count_line_ends(&text[at..found.start]) < wanted.len()
    });
    let cause = if wanted != quoted {
        "Leave out the line numbers and the tab after each. "
    } else if squeezed(&real.concat()).contains(&squeezed(old)) {
        match (real.iter().any(|line| line.contains('\t')), old.contains('\t')) {
            (true, false) => "Only whitespace differs: the file has tabs where you have spaces. ",
            (false, true) => "Only whitespace differs: the file has spaces where you have tabs. ",
            _ => "Only whitespace differs. ",
        }
    } else if is_applied && !old.contains(new) {
        "new_string is already there. "
    } else {
        ""
    };
    format!("{cause}The nearest lines are now:\n{}", lines_around(text, at, wanted.len()))
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

/// The lines, if all were copied with the numbers that `read` puts before them.
fn without_numbers<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    let strip = |line: &&'a str| {
        let (number, rest) = line.split_once('\t')?;
        number.trim().parse::<u64>().ok().map(|_| rest)
    };
    lines.iter().map(strip).collect()
}

/// Each line that is equal but for indentation votes, by its length, for where the text would start.
fn by_votes(text: &str, wanted: &[&str]) -> Option<usize> {
    let mut offsets: HashMap<&str, Vec<usize>> = HashMap::new();
    for (offset, line) in wanted.iter().enumerate().filter(|(_, line)| line.trim().len() > 2) {
        offsets.entry(line.trim()).or_default().push(offset);
    }
    let mut votes: HashMap<usize, usize> = HashMap::new();
    for (index, line) in lines_of(text).map(str::trim).enumerate() {
        for offset in offsets.get(line).into_iter().flatten().take(MAX_REPEATS) {
            *votes.entry(index.saturating_sub(*offset)).or_default() += line.len();
        }
    }
    let best = votes.into_iter().max_by_key(|&(first, votes)| (votes, std::cmp::Reverse(first)));
    best.map(|(first, _)| first)
}

/// Where the line is that looks most like the longest one wanted.
fn by_similarity(text: &str, wanted: &[&str]) -> Option<usize> {
    let (offset, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let longest = squeezed(longest);
    let mut best = (MIN_SIMILARITY, None);
    for (index, line) in lines_of(text).take(MAX_COMPARED_LINES).enumerate() {
        let line = squeezed(&line[..line.floor_char_boundary(2000)]);
        let score = match line.contains(&longest) {
            true => 1.0,
            false => strsim::sorensen_dice(&line, &longest[..longest.floor_char_boundary(2000)]),
        };
        if score > best.0 {
            best = (score, Some(index.saturating_sub(offset)));
        }
    }
    best.1
}
