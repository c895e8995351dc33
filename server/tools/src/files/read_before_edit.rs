//! The model may change only what it has seen. The user's work elsewhere in a file does not stop
//! an edit, but it does stop an overwrite.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::files::{
    Actor, Change, FileChanged, FileObserved, FsIntent, LINE_CHARS, Splice, apply_splices,
    is_blank, lines_around, lines_of, minimal_splices, shown_path, unified_diff, without_line_end,
};
use dsh_kernel::{Context, Next, NoConfig, Plugin};
use parking_lot::Mutex;

/// A session's copies of what it saw cost at most this; then the oldest are dropped.
const REMEMBERED_BYTES: usize = 16 << 20;
const ALL_LINES: Range<u64> = 0..u64::MAX;
const SHOWN_DIFF_BYTES: usize = 8000;
/// Each check searches the file, and a wholesale replacement means every occurrence anyway.
const CHECKED_SPLICES: usize = 100;

/// Refuses to edit a file that the model has not read, or to overwrite text that it has not seen.
pub(super) struct ReadBeforeEdit;

impl Plugin for ReadBeforeEdit {
    const NAME: &'static str = "read-before-edit";
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.on(observe)?;
        ctx.on_parallel(|event: Arc<FileChanged>| async move {
            follow(&event);
            Ok(())
        })?;
        Ok(ctx.wrap(|intent: FsIntent, next: Next<FsIntent>| async move {
            check(&intent)?;
            next.run(intent).await
        })?)
    }
}

#[derive(Default)]
struct Seen {
    /// The file when the model last looked, if that is still remembered.
    text: Option<Arc<str>>,
    /// Which lines of that text it was shown.
    lines: Vec<Range<u64>>,
    age: u64,
}

impl Seen {
    fn first_unseen_line(&self) -> Option<u64> {
        let mut lines = self.lines.clone();
        lines.sort_by_key(|range| range.start);
        let next = |end: u64, range: &Range<u64>| {
            if range.start <= end { end.max(range.end) } else { end }
        };
        let end = lines.iter().fold(0, next);
        let total = self.text.as_deref().map_or(u64::MAX, |text| lines_of(text).count() as u64);
        (end < total).then_some(end.saturating_add(1))
    }
}

/// Kept in memory only: after a resume the model reads again.
#[derive(Default)]
struct Memory {
    files: HashMap<PathBuf, Seen>,
    clock: u64,
    bytes: usize,
}

impl Memory {
    fn of(actor: &Actor) -> Arc<Mutex<Self>> {
        actor.agent().session.local()
    }

    fn remember(&mut self, path: PathBuf, text: Option<Arc<str>>, lines: Vec<Range<u64>>) {
        let size = |text: &Option<Arc<str>>| text.as_ref().map_or(0, |text| text.len());
        self.clock += 1;
        self.bytes += size(&text);
        let old = self.files.insert(path, Seen { text, lines, age: self.clock });
        self.bytes -= old.map_or(0, |old| size(&old.text));
        while self.bytes > REMEMBERED_BYTES {
            let kept = self.files.values_mut().filter(|seen| seen.text.is_some());
            let Some(oldest) = kept.min_by_key(|seen| seen.age) else { break };
            self.bytes -= size(&oldest.text.take());
        }
    }
}

fn observe(event: &FileObserved) {
    let memory = Memory::of(&event.actor);
    let mut memory = memory.lock();
    let same = memory.files.get(&event.path).filter(|seen| seen.text == event.text);
    let mut lines = same.map(|seen| seen.lines.clone()).unwrap_or_default();
    if !lines.contains(&event.lines) {
        lines.push(event.lines.clone());
    }
    memory.remember(event.path.clone(), event.text.clone(), lines);
}

/// The model knows the outcome of its own change only as far as it knew the text before.
fn follow(event: &FileChanged) {
    let Actor::Tool(_) = event.actor else { return };
    let memory = Memory::of(&event.actor);
    let mut memory = memory.lock();
    let seen = memory.files.get(&event.path);
    let (before, after) = (event.before.as_deref().unwrap_or_default(), event.after.clone());
    let knew_all = is_blank(before) || seen.is_some_and(|seen| seen.first_unseen_line().is_none());
    let text = match (seen.and_then(|seen| seen.text.as_deref()), after) {
        (Some(known), Some(after)) if known != before && !is_blank(before) => {
            Some(as_known(known, before, &after).into())
        }
        (_, after) => after,
    };
    memory.remember(event.path.clone(), text, knew_all.then_some(ALL_LINES).into_iter().collect());
}

/// `after` without the changes that others had made between `known` and `before`.
fn as_known(known: &str, before: &str, after: &str) -> String {
    let own = minimal_splices(before, after);
    let mut splices = minimal_splices(before, known);
    splices.retain(|Splice { range, .. }| {
        let next = own.partition_point(|own| own.range.end <= range.start);
        own.get(next).is_none_or(|own| range.end <= own.range.start)
    });
    splices.extend(own);
    splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
    apply_splices(before, &splices)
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
    let Some(seen) = memory.files.get(&intent.path) else {
        return Err(fail!(
            "FS_NOT_OBSERVED",
            "{name} exists, and you have not read it. Read it first."
        ));
    };
    let older = seen.text.clone().filter(|text| text != current);
    match (&*intent.change, older) {
        (Change::Keep, _) | (Change::Splice(_), None) => Ok(()),
        (Change::Splice(splices), Some(older)) => {
            let mut checked = splices.iter().take(CHECKED_SPLICES);
            let Some(Splice { range, .. }) =
                checked.find(|splice| was_extended(&older, current, &splice.range))
            else {
                return Ok(());
            };
            let lines =
                lines_around(current, range.start, lines_of(&current[range.clone()]).count());
            memory.remember(intent.path.clone(), Some(current.clone()), Vec::new());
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
            Some(_) => {
                Err(fail!("FS_NOT_OBSERVED", "read all of {name} again first, or use `edit`."))
            }
        },
        (Change::Write(_) | Change::Delete, Some(older)) => {
            let diff = unified_diff(&older, current);
            let advice = if diff.len() <= SHOWN_DIFF_BYTES && seen.first_unseen_line().is_none() {
                memory.remember(intent.path.clone(), Some(current.clone()), vec![ALL_LINES]);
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
