//! Turns what changed during a command into reviewable steps, and names the rest.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::files::{Fs, documents_of};

use super::Config;
use super::entry::{Content, Difference, Entry, Skip};
use super::windows::{Seen, Window};
use crate::review::blobs::digest;
use crate::review::events::FoldersRemoved;
use crate::review::file::{Action, Delta, Image, Kind, Spelling};
use crate::review::ledger::{Ledger, Step};
use crate::review::lines::same_but_for_line_ends;
use crate::review::platform::CLOCK_SLACK;
use crate::review::wording::named;

const UNSAVED: &str = "changed on disk while the editor held unsaved text";
const CONTESTED: &str = "changed while another session ran a command too";
const WRITTEN: &str = "what you or another session wrote while a command ran";
const MOVED_IN: &str = "moved in from a place that snapshots do not cover";
const ONLY_COPY: &str = "made by a command that removed a file which cannot be restored";
const SESSION_FULL: &str = "the session's snapshots are at `maxSessionBytes`";
const UNSTORED: &str = "no copy could be stored";
const ENCODING: &str = "only the encoding changed";
const BACKGROUND: &str = "changed between commands, perhaps by a background job or a terminal";

fn why_skipped(skip: Skip) -> &'static str {
    match skip {
        Skip::Secret => "secret files are never copied",
        Skip::Ignored => "ignored files are never copied",
        Skip::TooLarge => "larger than the snapshots' `maxFileBytes`",
        Skip::Full => "the workspace's snapshot is at `maxBytes`",
        Skip::Unreadable => "could not be read",
    }
}

struct Commit<'a> {
    ledger: &'a Ledger,
    fs: Arc<dyn Fs>,
    turn: u32,
    steps: Vec<Step>,
    bytes: u64,
}

/// Blocks. Returns one sentence for each reason why a change is not covered.
pub(super) fn commit(
    owner: &Agent,
    turn: u32,
    window: &Window,
    config: Config,
) -> Result<Vec<String>> {
    let Seen { differences, contested, mut written, .. } = std::mem::take(&mut *window.seen.lock());
    let (ledger, documents) = (Ledger::of(owner), documents_of(owner));
    let room = config.max_session_bytes.saturating_sub(ledger.command_bytes());
    let fs = owner.ctx.require()?;
    let mut commit = Commit { ledger: &ledger, fs, turn, steps: Vec::new(), bytes: 0 };
    let copied = differences.values().filter_map(|each| each.before.as_ref());
    let copied = copied.filter(|entry| entry.skip().is_none());
    let moved: HashSet<_> = copied.clone().map(|entry| entry.stamp.inode).collect();
    let restorable: HashSet<_> = copied.filter_map(Entry::hash).collect();
    let has_lost_a_file = differences
        .values()
        .any(|each| each.after.is_none() && each.before.as_ref().and_then(Entry::skip).is_some());
    let folders = differences.iter().filter(|(path, _)| path.to_str().is_some());
    let modes: BTreeMap<_, _> =
        folders.filter_map(|(path, each)| Some((path.clone(), each.folder_mode?))).collect();
    if !modes.is_empty() {
        owner.session.append(&FoldersRemoved { modes });
    }
    let mut missed = BTreeMap::<_, Vec<_>>::new();
    for (path, difference) in differences {
        // Removing an old file under a new name would destroy what may be its only copy.
        let is_moved_in = difference.after.as_ref().is_some_and(|Entry { stamp, .. }| {
            let is_old = stamp.created.is_some_and(|time| time + CLOCK_SLACK < window.opened);
            is_old && !moved.contains(&stamp.inode)
        });
        // What was lost may live on in a new file, as after `gzip`.
        let may_be_only_copy = has_lost_a_file
            && difference.before.is_none()
            && difference
                .after
                .as_ref()
                .and_then(Entry::hash)
                .is_some_and(|hash| !restorable.contains(&hash));
        let sides = difference.before.iter().chain(&difference.after);
        let size: u64 = sides.clone().map(Entry::bytes).sum();
        let skip = sides.clone().find_map(Entry::skip);
        let reason = match (&difference.before, &difference.after) {
            (None, None) => None,
            (Some(before), Some(after)) if before.is_like(after) => None,
            _ if skip.is_some() => skip.map(why_skipped),
            _ if path.to_str().is_none() => Some(UNSTORED),
            _ if documents.as_ref().is_some_and(|open| open.is_unsaved(&path)) => Some(UNSAVED),
            _ if contested.contains(&path) => Some(CONTESTED),
            _ if is_moved_in => Some(MOVED_IN),
            _ if may_be_only_copy => Some(ONLY_COPY),
            _ if commit.bytes + size > room => Some(SESSION_FULL),
            _ => commit.add(&difference, written.remove(&path)).unwrap_or(Some(UNSTORED)),
        };
        if let Some(reason) = reason {
            missed.entry(reason).or_default().push(path);
        }
    }
    if !commit.steps.is_empty() {
        ledger.record(owner, commit.steps, Some(commit.bytes));
    }
    Ok(missed.iter().map(|(reason, paths)| sentence(owner, paths, reason)).collect())
}

/// Nothing tells a job's changes from another program's, so they are only named.
pub(super) fn background(owner: &Agent, window: &Window) -> Option<String> {
    let Seen { mut differences, written, .. } = std::mem::take(&mut *window.seen.lock());
    differences.retain(|_, each| each.before.as_ref().and_then(Entry::skip) != Some(Skip::Ignored));
    differences.retain(|_, each| each.before.is_some() || each.after.is_some());
    let paths: Vec<_> =
        differences.into_keys().filter(|path| !written.contains_key(path)).collect();
    (!paths.is_empty()).then(|| sentence(owner, &paths, BACKGROUND))
}

fn sentence(owner: &Agent, paths: &[PathBuf], reason: &str) -> String {
    format!("{} ({reason}).", named(owner, paths))
}

impl Commit<'_> {
    /// `written` is what somebody else put there meanwhile. Only what came after it is the
    /// command's. Returns why a part of the difference is left out.
    fn add(
        &mut self,
        difference: &Difference,
        written: Option<Option<Arc<str>>>,
    ) -> Result<Option<&'static str>> {
        let (mut before, old_bytes) = self.read(difference.before.as_ref())?;
        let (after, new_bytes) = self.read(difference.after.as_ref())?;
        // A removed file's mode is remembered for its return, and a new one's for a redo.
        before.mode =
            before.mode.or_else(|| self.ledger.file(&difference.path).mode()).or(after.mode);
        let is_like =
            |a: &Image, b: &Image| a.kind == b.kind && same_but_for_line_ends(&a.text, &b.text);
        let written = written.map(Image::of_text).filter(|written| !is_like(written, &before));
        let mut versions = vec![(&after, &new_bytes)];
        let reason = written.is_some().then_some(WRITTEN);
        match written {
            Some(written) if is_like(&written, &after) => return Ok(reason),
            Some(written) => before = Image { mode: before.mode, ..written },
            None => versions.insert(0, (&before, &old_bytes)),
        }
        let edits = Delta::exact(&before, &after);
        if edits.is_empty() {
            return Ok(Some(ENCODING));
        }
        let is_plain = versions.iter().all(|(image, bytes)| image.text.as_bytes() == *bytes);
        let mut spellings = Vec::new();
        for (image, bytes) in versions {
            self.bytes += bytes.len() as u64;
            if !is_plain && matches!(image.kind, Kind::Text | Kind::Binary(_)) {
                let (text, blob) = (digest(image.text.as_bytes()), self.ledger.blobs.put(bytes)?);
                spellings.extend((image.kind == Kind::Text).then_some(Spelling { text, blob }));
            }
        }
        let action = Action::Change { turn: self.turn, edits, spellings };
        self.steps.push(Step { path: difference.path.clone(), before, action });
        Ok(reason)
    }

    fn read(&self, entry: Option<&Entry>) -> Result<(Image, Vec<u8>)> {
        let mode = entry.and_then(|entry| entry.stamp.mode);
        let (kind, text, bytes) = match entry.map(|entry| &entry.content) {
            None | Some(Content::Skipped(_)) => Default::default(),
            Some(Content::Link(target)) => {
                (Kind::Link(target.to_string_lossy().into_owned()), None, Vec::new())
            }
            Some(Content::Copy(copy)) => {
                let bytes = copy.read()?;
                match self.fs.decode(&bytes) {
                    Some(file) => (Kind::Text, Some(file.text), bytes),
                    None => (Kind::Binary(digest(&bytes)), None, bytes),
                }
            }
        };
        Ok((Image { kind, mode, text: text.unwrap_or_default() }, bytes))
    }
}
