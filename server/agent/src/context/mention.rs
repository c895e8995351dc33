//! How a mention is spelled: `@path`, `@"a path"`, `@path:3-9` or `@path#L3-L9`.

use super::attach::Lines;

pub(super) const DIAGNOSTICS: &str = "diagnostics";

/// No path is longer.
const MAX_BYTES: usize = 4096;

/// What may close a sentence just after a mention.
const PUNCTUATION: &[char] =
    &['.', ',', ';', ':', '!', '?', ')', ']', '\'', '"', '`', '。', '，', '、', '？', '！', '）'];

const CLAUSE_ENDS: &[char] = &['，', '。', '、', '？', '！', '）', '；', '：', '\'', '’'];

#[derive(Debug, PartialEq)]
pub(super) struct Mention<'a> {
    pub(super) path: &'a str,
    pub(super) lines: Option<Lines>,
}

/// The offset of each `@` that is not inside a word, as that of an email address is.
fn starts(text: &str) -> impl DoubleEndedIterator<Item = usize> {
    let in_word = |before: char| before.is_ascii_alphanumeric() || "_-./@".contains(before);
    let all = text.match_indices('@').map(|(at, _)| at);
    all.filter(move |at| !text[..*at].ends_with(in_word))
}

/// For each mention its readings, most literal first. Which one is meant depends on what exists.
pub(super) fn mentions(text: &str) -> impl Iterator<Item = Vec<Mention<'_>>> {
    starts(text).map(|at| {
        let rest = &text[at + 1..text.floor_char_boundary(at + 1 + MAX_BYTES)];
        if let Some((path, after)) = rest.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
            let suffix = word(after).trim_end_matches(PUNCTUATION);
            return vec![Mention { path, lines: split_lines(suffix).map(|(_, lines)| lines) }];
        }
        let whole = word(rest);
        // Chinese and Japanese put no space after their punctuation.
        let clause = whole.split(CLAUSE_ENDS).next().unwrap_or(whole);
        let bare = [whole, clause].map(|text| text.trim_end_matches(PUNCTUATION));
        let plain = [whole, bare[0], bare[1]].map(|path| Mention { path, lines: None });
        let ranged = bare.into_iter().filter_map(split_lines);
        let mut readings = Vec::from(plain);
        readings.extend(ranged.map(|(path, lines)| Mention { path, lines: Some(lines) }));
        readings.dedup();
        readings
    })
}

/// Where the mention that is being typed starts, and what it holds so far.
pub(super) fn unfinished(typed: &str) -> Option<(usize, &str)> {
    let at = starts(typed).next_back()?;
    match (&typed[at + 1..], typed[at + 1..].strip_prefix('"')) {
        (_, Some(quoted)) => (!quoted.contains(['"', '\n'])).then_some((at, quoted)),
        (plain, None) => (word(plain) == plain).then_some((at, plain)),
    }
}

pub(super) fn spell(path: &str) -> String {
    if word(path) == path { format!("@{path}") } else { format!("@\"{path}\"") }
}

fn word(text: &str) -> &str {
    text.split(char::is_whitespace).next().unwrap_or_default()
}

fn split_lines(text: &str) -> Option<(&str, Lines)> {
    let (path, range) = text.rsplit_once([':', '#'])?;
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let number =
        |text: &str| text.trim_start_matches('L').parse::<u32>().ok().map(|line| line.max(1));
    let (first, last) = (u64::from(number(first)?), u64::from(number(last)?));
    Some((path, Lines { first: first.min(last), last: first.max(last) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_its_path_and_lines() {
        let text =
            r##"See @a.rs, (@b.rs:3-9) and @"c d.rs"#L4 but not me@example.com; 看@e.rs，再改。"##;
        let found: Vec<_> = mentions(text).filter_map(|mut readings| readings.pop()).collect();
        let lines = |first, last| Some(Lines { first, last });
        let expected =
            [("a.rs", None), ("b.rs", lines(3, 9)), ("c d.rs", lines(4, 4)), ("e.rs", None)];
        assert_eq!(found, expected.map(|(path, lines)| Mention { path, lines }));
    }
}
