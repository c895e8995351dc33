use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::files::{Actor, Change, FileText, Fs, Splice, count_line_ends, shown_path};
use dsh_core::tools::{Access, Call, Output, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::line_ends::{line_ends_near, occurrences, with_line_ends_of, with_line_feeds};
use super::nearest::explain_miss;
use super::write::report;

const LISTED_MATCHES: usize = 10;
const MAX_REPLACEMENTS: usize = 100_000;

pub(super) struct Edit;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    file_path: String,
    /// Exact text, with its indentation and without line numbers. It must occur only once.
    old_string: String,
    new_string: String,
    /// Replace every occurrence.
    #[serde(default)]
    replace_all: Option<bool>,
}

impl Tool for Edit {
    const NAME: &'static str = "edit";
    const DESCRIPTION: &'static str = "Replace text in a file that you have read. Line ends are \
        matched for you, and the user's typing elsewhere in the file is kept.";
    const ACCESS: Access = Access::Write;
    type Args = Args;

    async fn run(&self, call: &Arc<Call>, args: Args) -> Result<Output> {
        let (old, new) = (with_line_feeds(&args.old_string), with_line_feeds(&args.new_string));
        if old.is_empty() {
            return Err(fail!(
                "INVALID_ARGS",
                "old_string is empty. To insert, quote a neighbouring line in both strings; to create a file, use `write`."
            ));
        } else if old == new {
            return Err(fail!(
                "INVALID_ARGS",
                "old_string and new_string are the same, apart from any line ends."
            ));
        }
        let fs = call.agent.ctx.require::<dyn Fs>()?;
        let path = fs.resolve(&call.agent, &args.file_path).await?;
        let (name, mut count) = (shown_path(&call.agent, &path), 0);
        let mut plan = |file: Option<&FileText>| {
            let Some(FileText { text, .. }) = file else {
                return Err(fail!("FS_NOT_FOUND", "there is no file {name}; `write` creates one."));
            };
            let ranges = match args.replace_all {
                Some(true) => find_all(text, &old)?,
                _ => find_only(text, &old, &name)?.into_iter().collect(),
            };
            if ranges.is_empty() {
                let why = explain_miss(text, &old, &new);
                return Err(fail!(
                    "FS_NO_MATCH",
                    "old_string is not in {name}, so nothing changed. {why}"
                ));
            }
            count = ranges.len();
            Ok(Change::Splice(replace(text, ranges, &new)))
        };
        let changed = fs.change(&Actor::Tool(call.clone()), &path, &mut plan).await?;
        let summary = match count {
            1 => format!("Edited {name} at line {}.", changed.line),
            _ => format!("Edited {name} in {count} places, from line {}.", changed.line),
        };
        Ok(report(summary, &path, changed))
    }
}

fn replace(text: &str, ranges: Vec<Range<usize>>, new: &str) -> Vec<Splice> {
    let mut end_near = line_ends_near(text);
    let splice = |range: Range<usize>| {
        let end = end_near(range.start).unwrap_or("\n");
        Splice { text: with_line_ends_of(&text[range.clone()], new, end), range }
    };
    ranges.into_iter().map(splice).collect()
}

fn find_only(text: &str, old: &str, name: &str) -> Result<Option<Range<usize>>> {
    let mut ranges: Vec<_> = occurrences(text, old).take(LISTED_MATCHES + 1).collect();
    if ranges.len() < 2 {
        return Ok(ranges.pop());
    }
    let line = |range: &Range<usize>| (count_line_ends(&text[..range.start]) + 1).to_string();
    let lines: Vec<_> = ranges.iter().take(LISTED_MATCHES).map(line).collect();
    Err(fail!(
        "FS_AMBIGUOUS",
        "old_string occurs in {name} at lines {}{}, so nothing changed. Quote more of the text around the one you mean, or set replace_all.",
        lines.join(", "),
        if ranges.len() > LISTED_MATCHES { " and more" } else { "" }
    ))
}

fn find_all(text: &str, old: &str) -> Result<Vec<Range<usize>>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for range in occurrences(text, old) {
        if ranges.len() == MAX_REPLACEMENTS {
            return Err(fail!(
                "FS_TOO_LARGE",
                "old_string occurs more often than the limit of {MAX_REPLACEMENTS}; use a command."
            ));
        } else if ranges.last().is_none_or(|last| last.end <= range.start) {
            ranges.push(range);
        }
    }
    Ok(ranges)
}
