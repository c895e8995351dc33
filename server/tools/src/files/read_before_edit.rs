//! The model may change only what it has seen. The user's work elsewhere in a file does not stop
//! an edit, but it does stop an overwrite.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::files::{
    Actor, Change, FileChanged, FileObserved, FsIntent, LINE_CHARS, Splice, WHOLE_READ_BYTES,
    count_line_ends, is_blank, lines_around, lines_of, shown_path, unified_diff, without_line_end,
};
use dsh_kernel::{Context, Next, NoConfig, Plugin};

use super::seen::{ALL_LINES, Memory};

const SHOWN_DIFF_BYTES: usize = 8000;
/// Each check searches the file, and a wholesale replacement means every occurrence anyway.
const CHECKED_SPLICES: usize = 100;

/// Refuses to edit a file that the model has not read, or to overwrite text that it has not seen.
pub(super) struct ReadBeforeEdit;

impl Plugin for ReadBeforeEdit {
    const NAME: &'static str = "read-before-edit";
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.on(|FileObserved { actor, path, text, lines }: &FileObserved| {
            Memory::of(actor).lock().observe(path, text.clone(), lines.clone());
        })?;
        ctx.on_parallel(|event: Arc<FileChanged>| async move {
            let FileChanged { actor, path, before, after } = &*event;
            if let Actor::Tool(_) = actor {
                let before = before.as_deref().unwrap_or_default();
                Memory::of(actor).lock().follow(path, before, after.clone());
            }
            Ok(())
        })?;
        Ok(ctx.wrap(|intent: FsIntent, next: Next<FsIntent>| async move {
            check(&intent)?;
            next.run(intent).await
        })?)
    }
}

fn check(intent: &FsIntent) -> Result<()> {
    let (Actor::Tool(call), Some(current)) = (&intent.actor, &intent.current) else {
        return Ok(());
    };
    if is_blank(current) {
        return Ok(());
    }
    let (memory, name) = (Memory::of(&intent.actor), shown_path(&call.agent, &intent.path));
    let mut memory = memory.lock();
    let Some(seen) = memory.get(&intent.path) else {
        return Err(fail!(
            "FS_NOT_OBSERVED",
            "{name} exists, and you have not read it. Read it first."
        ));
    };
    let older = seen.known().filter(|text| *text != current).cloned();
    match (&*intent.change, older) {
        (Change::Keep, _) | (Change::Splice(_), None) => Ok(()),
        (Change::Splice(splices), Some(older)) => {
            let mut checked = splices.iter().take(CHECKED_SPLICES);
            let Some(Splice { range, .. }) =
                checked.find(|splice| was_extended(&older, current, &splice.range))
            else {
                return Ok(());
            };
            let (first, count) = (
                count_line_ends(&current[..range.start]),
                lines_of(&current[range.clone()]).count(),
            );
            memory.observe(
                &intent.path,
                Some(current.clone()),
                first as u64..(first + count) as u64,
            );
            let lines = lines_around(current, range.start, count);
            Err(fail!(
                "FS_STALE_VERSION",
                "that part of {name} has changed since you read it, so nothing changed. It is now:\n{lines}"
            ))
        }
        (Change::Write(_) | Change::Delete, None) => match seen.first_unseen_line() {
            None => Ok(()),
            Some(line) if is_too_long_to_show(current, line) => Err(fail!(
                "FS_NOT_OBSERVED",
                "line {line} of {name} is too long for `read` to show whole, so this would destroy text that you have not seen. Use `edit`."
            )),
            Some(line) if seen.text.is_some() => Err(fail!(
                "FS_NOT_OBSERVED",
                "{name} may hold text that you have not seen, from line {line} on. Read it, or use `edit`."
            )),
            Some(_) if current.len() as u64 > WHOLE_READ_BYTES => Err(fail!(
                "FS_TOO_LARGE",
                "{name} is too large to replace whole. Use `edit`, or a command."
            )),
            Some(_) => {
                Err(fail!("FS_NOT_OBSERVED", "read all of {name} again first, or use `edit`."))
            }
        },
        (Change::Write(_) | Change::Delete, Some(older)) => {
            let diff = unified_diff(&older, current);
            let advice = if diff.len() <= SHOWN_DIFF_BYTES && seen.first_unseen_line().is_none() {
                memory.observe(&intent.path, Some(current.clone()), ALL_LINES);
                format!("Keep these changes in what you write:\n{diff}")
            } else {
                "Read it again.".to_owned()
            };
            Err(fail!(
                "FS_STALE_VERSION",
                "{name} has changed since you read it, so nothing changed. {advice}"
            ))
        }
    }
}

fn is_too_long_to_show(text: &str, number: u64) -> bool {
    let line = lines_of(text).nth(number as usize - 1).map(without_line_end);
    line.is_some_and(|line| line.chars().nth(LINE_CHARS).is_some())
}

/// Whether typing has run on from the matched text, as `n=1` still matches in `n=12`.
fn was_extended(older: &str, current: &str, range: &Range<usize>) -> bool {
    let matched = &current[range.clone()];
    let joined = |inner: Option<char>, outer: Option<char>| match (inner, outer) {
        (Some(inner), Some(outer)) if !inner.is_whitespace() && !outer.is_whitespace() => {
            outer.len_utf8()
        }
        _ => 0,
    };
    let start =
        range.start - joined(matched.chars().next(), current[..range.start].chars().next_back());
    let end = range.end + joined(matched.chars().next_back(), current[range.end..].chars().next());
    (start..end) != *range && !older.contains(&current[start..end]) && older.contains(matched)
}
