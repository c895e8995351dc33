//! Landing one planned change, on the disk or in a buffer.

use std::sync::Arc;

use anyhow::{Result, ensure};
use dsh_core::fail;
use dsh_core::files::{
    Actor, Change, Changed, Fingerprint, MAX_EDIT_BYTES, Splice, WriteOptions, apply_splices,
    count_line_ends, minimal_splices, unified_diff,
};
use dsh_core::text::shorten;
use dsh_protocol::editor::SavePolicy;

use super::codec::{Decoded, has_regular_lines};
use super::documents::Base;
use super::editor::{Answer, Open};
use super::sight::{CONFLICT, Place, Sight, Standing};

const FORMATTER_DIFF_BYTES: usize = 4000;

/// A change, worked out against the text that was seen.
pub(super) struct Draft {
    splices: Vec<Splice>,
    pub(super) changed: Changed,
}

impl Draft {
    pub(super) fn new(before: Option<Arc<str>>, change: &Change) -> Result<Self> {
        let old = before.as_deref().unwrap_or_default();
        let (splices, after) = match change {
            Change::Keep => (Vec::new(), before.clone()),
            Change::Delete => (vec![Splice { range: 0..old.len(), text: String::new() }], None),
            Change::Write(text) => (minimal_splices(old, text), Some(text.as_str().into())),
            Change::Splice(splices) => {
                let splices = narrowed(old, splices)?;
                let after = apply_splices(old, &splices).into();
                (splices, Some(after))
            }
        };
        let new = after.as_deref().unwrap_or_default();
        let diff = if splices.is_empty() { String::new() } else { unified_diff(old, new) };
        let line = splices.first().map_or(0, |first| count_line_ends(&old[..first.range.start]));
        let changed = Changed { before, after, diff, line: line as u64 + 1, notes: Vec::new() };
        Ok(Self { splices, changed })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.changed.before == self.changed.after
    }

    fn after(&self) -> &str {
        self.changed.after.as_deref().unwrap_or_default()
    }
}

/// The same change, touching only what differs, so that cursors and marks stay where they are.
fn narrowed(text: &str, splices: &[Splice]) -> Result<Vec<Splice>> {
    let (mut narrow, mut done, mut size) = (Vec::with_capacity(splices.len()), 0, text.len());
    for Splice { range, text: new } in splices {
        ensure!(
            range.start >= done && text.get(range.clone()).is_some(),
            "a splice is out of place"
        );
        size = size + new.len() - range.len();
        if size as u64 > MAX_EDIT_BYTES {
            return Err(fail!("FS_TOO_LARGE", "the file would pass the limit of 64 MiB."));
        }
        narrow.extend(minimal_splices(&text[range.clone()], new).into_iter().map(|part| Splice {
            range: range.start + part.range.start..range.start + part.range.end,
            ..part
        }));
        done = range.end;
    }
    Ok(narrow)
}

impl Place<'_> {
    /// Whether file and buffer are still as they were seen.
    pub(super) async fn is_as_seen(&self, sight: &Sight) -> Result<bool> {
        let revision = |open: &Open| open.document.revision;
        Ok(self.stat().await? == sight.stat
            && self.open().as_ref().map(revision) == sight.open.as_ref().map(revision))
    }

    /// False if the text moved first, in which case nothing has changed.
    pub(super) async fn land(
        &self,
        actor: &Actor,
        sight: &Sight,
        draft: &mut Draft,
    ) -> Result<bool> {
        if draft.changed.after.is_none() {
            return self.delete(sight, draft).await;
        }
        let Some(open) = &sight.open else { return self.land_on_disk(actor, sight, draft).await };
        let can_save = !open.is_stock()
            && sight.standing == Standing::Saved
            && sight.disk.as_ref().is_some_and(|disk| {
                disk.survives_saving() && open.document.buffer.text == *disk.text
            })
            && !draft.after().is_empty()
            && has_regular_lines(draft.after());
        let only_in_buffer =
            sight.standing != Standing::Saved || open.is_stock() && sight.file.is_some();
        match can_save || only_in_buffer {
            true => self.land_in_buffer(actor, sight, open, draft, can_save).await,
            false => self.land_on_disk(actor, sight, draft).await,
        }
    }

    async fn land_on_disk(&self, actor: &Actor, sight: &Sight, draft: &Draft) -> Result<bool> {
        let empty = Decoded::new(Vec::new(), self.encoding);
        let bytes = sight.disk.as_ref().unwrap_or(&empty).splice(&draft.splices, draft.after())?;
        // The user may undo what a command did to a file that is marked read-only.
        let mode = sight.stat.filter(|_| matches!(actor, Actor::User(_))).map(|stat| stat.mode);
        let options = WriteOptions { expected: sight.stat, mode };
        if !self.disk.write(self.path, bytes, options).await? {
            return Ok(false);
        }
        if self.open().is_none() {
            return Ok(true);
        }
        // The look reloads the buffer. If the user has begun to type, the change belongs beside
        // that typing instead, or their next save would drop it.
        let Ok(now) = self.look_quietly().await else { return Ok(true) };
        let is_ours = now.disk.as_ref().is_some_and(|disk| *disk.text == *draft.after());
        if now.standing != Standing::Conflict || !is_ours {
            return Ok(true);
        }
        let Some(old) = &sight.disk else {
            return self.disk.remove(self.path).await.map(|()| false);
        };
        let options = WriteOptions { expected: now.stat, mode };
        self.disk.write(self.path, old.bytes.clone(), options).await?;
        Ok(false)
    }

    async fn land_in_buffer(
        &self,
        actor: &Actor,
        sight: &Sight,
        open: &Open,
        draft: &mut Draft,
        can_save: bool,
    ) -> Result<bool> {
        if let Some(disk) = &sight.disk {
            draft.splices.iter().try_for_each(|splice| disk.encode(&splice.text).map(drop))?;
        }
        let save = if can_save { SavePolicy::IfClean } else { SavePolicy::Never };
        let note = match open.edit(&draft.splices, save).await? {
            Answer::Stale => return Ok(false),
            Answer::Refused(reason) => return Err(self.refused(&reason)),
            Answer::Done { saved: true } => self.after_save(open, draft.after()).await,
            Answer::Done { saved: false } => {
                if !matches!(actor, Actor::User(_)) {
                    open.update(|document| {
                        _ = document.edited_by.insert(self.agent.root().id().into())
                    });
                }
                Some(match sight.standing {
                    Standing::Conflict => CONFLICT.into(),
                    _ if sight.can_be_saved() => "The edit is in the user's editor buffer, which will be saved before your next command.".into(),
                    _ => "The edit is in the user's editor buffer and is unsaved: commands see the old text until the user saves.".into(),
                })
            }
        };
        draft.changed.notes.extend(note);
        Ok(true)
    }

    /// Records that the editor saved `text`, which it may not announce. Returns a note for the
    /// model if something, such as a formatter, made other text of it.
    pub(super) async fn after_save(&self, open: &Open, text: &str) -> Option<String> {
        open.buffers.announce_save(self.path.to_owned());
        let saved = Fingerprint::of(text);
        let base =
            Base { stat: None, disk: Some(saved), buffer: saved, revision: None, reloaded: false };
        let bytes = self.disk.read(self.path, 0, MAX_EDIT_BYTES).await.ok()?;
        let on_disk = Decoded::new(bytes, self.encoding).text;
        let is_known = Some(Fingerprint::of(&on_disk));
        open.update(|document| {
            if document.base.disk != is_known {
                document.base = base;
            }
            document.edited_by.clear();
        });
        (*on_disk != *text).then(|| {
            let diff = unified_diff(text, &on_disk);
            format!("Saving changed the file further:\n{}", shorten(&diff, FORMATTER_DIFF_BYTES))
        })
    }

    async fn delete(&self, sight: &Sight, draft: &Draft) -> Result<bool> {
        if sight.standing == Standing::Conflict {
            return Err(fail!(
                "FS_CONFLICT",
                "{} changed both on disk and in its buffer; save or reload it first.",
                self.name()
            ));
        }
        // An editor keeps the buffer of a deleted file, and would save it again if it is modified.
        if let Some(open) = sight.open.as_ref().filter(|_| sight.standing == Standing::Unsaved) {
            match open.edit(&draft.splices, SavePolicy::Never).await? {
                Answer::Stale => return Ok(false),
                Answer::Refused(reason) => return Err(self.refused(&reason)),
                Answer::Done { .. } => open.update(|document| document.edited_by.clear()),
            }
        } else if !self.is_as_seen(sight).await? {
            return Ok(false);
        }
        self.disk.remove(self.path).await?;
        if let Some(open) = &sight.open {
            open.update(|document| document.base.disk = None);
        }
        Ok(true)
    }

    fn refused(&self, reason: &str) -> anyhow::Error {
        fail!("FS_EDITOR_REFUSED", "the editor did not change {}: {reason}", self.name())
    }
}

impl Sight {
    /// Whether saving the buffer would write its text and harm nothing else.
    pub(super) fn can_be_saved(&self) -> bool {
        self.standing != Standing::Conflict
            && self.open.as_ref().is_some_and(|open| !open.is_stock())
            && self.disk.as_ref().is_none_or(Decoded::survives_saving)
    }
}
