//! Reads files as they are now, and makes the user's actions real in them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::failure_of;
use dsh_core::files::{
    Actor, Change, Disk, FileText, Fs, MAX_EDIT_BYTES, RawFile, documents_of, minimal_splices,
};
use dsh_protocol::review::Hunk;
use futures_util::{StreamExt, stream};

use super::blobs::digest;
use super::file::{Action, File, Image, Kind};
use super::ledger::{Ledger, Step};
use super::platform;

/// How many files are worked on at once.
pub(super) const AT_ONCE: usize = 16;
const CHANGED_MEANWHILE: &str = "it has unsaved text, or changed just now";

pub(super) struct Workspace {
    pub(super) agent: Arc<Agent>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) fs: Arc<dyn Fs>,
    pub(super) actor: Actor,
    /// The length of the log when the user's action began.
    pub(super) began_at: u64,
    pub(super) is_local: bool,
}

/// What an action does to one file.
#[derive(Default)]
pub(super) struct Effect {
    /// The hunks that it resolves.
    pub(super) hunks: Vec<Hunk>,
    /// The edits of others keep it from taking full effect.
    pub(super) overlapped: bool,
    /// The file as it was has been copied to the session's folder.
    pub(super) is_set_aside: bool,
    pub(super) before: Image,
    pub(super) after: Image,
}

impl Effect {
    pub(super) fn changes_file(&self) -> bool {
        self.changes_content() || self.new_mode().is_some()
    }

    pub(super) fn changes_content(&self) -> bool {
        self.before.kind != self.after.kind || self.before.text != self.after.text
    }

    fn new_mode(&self) -> Option<u32> {
        let has_mode = matches!(self.after.kind, Kind::Text | Kind::Binary(_));
        self.after.mode.filter(|mode| has_mode && self.before.mode.is_some_and(|old| old != *mode))
    }
}

impl Workspace {
    pub(super) fn of(agent: &Arc<Agent>) -> Result<Self> {
        Ok(Self {
            agent: agent.clone(),
            ledger: Ledger::of(agent),
            fs: agent.ctx.require()?,
            actor: Actor::User(agent.clone()),
            began_at: agent.session.next_seq(),
            is_local: agent.ctx.require::<dyn Disk>()?.is_local(),
        })
    }

    /// The file as the user sees it, and the version of its buffer.
    pub(super) async fn observe(&self, path: &Path) -> Result<(Image, Option<i32>)> {
        let metadata = self.is_local.then(|| path.symlink_metadata().ok()).flatten();
        if metadata.as_ref().is_some_and(|metadata| metadata.is_symlink()) {
            let kind = Kind::Link(path.read_link()?.to_string_lossy().into_owned());
            return Ok((Image { kind, ..Image::default() }, None));
        }
        let mode = metadata.filter(|each| each.is_file()).and_then(|each| platform::mode(&each));
        match self.fs.load(&self.actor, path).await {
            Ok(file) => Ok((image_of(file.as_ref(), mode), file.and_then(|file| file.version))),
            Err(error) => match failure_of(&error).code.as_str() {
                "FS_NOT_A_FILE" => Ok(Default::default()),
                "FS_BINARY" => {
                    let bytes = self.fs.read_bytes(&self.actor, path, MAX_EDIT_BYTES).await?;
                    Ok((Image { kind: Kind::Binary(digest(&bytes)), mode, text: "".into() }, None))
                }
                _ => Err(error),
            },
        }
    }

    /// Removals go first, since they may free the place of a file or a folder.
    pub(super) async fn perform_all(
        &self,
        actions: Vec<(PathBuf, Action)>,
    ) -> Vec<(PathBuf, Result<Effect>)> {
        let (removals, others): (Vec<_>, Vec<_>) =
            actions.into_iter().partition(|(path, action)| {
                let mut file = self.ledger.file(path);
                file.act(action, &mut 0);
                file.kind() == Kind::Absent
            });
        let mut effects = Vec::new();
        for actions in [removals, others] {
            let performed = stream::iter(actions).map(|(path, action)| async move {
                let effect = self.perform(&path, &action).await;
                (path, effect)
            });
            effects.extend(performed.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await);
        }
        effects.sort_by(|a, b| a.0.cmp(&b.0));
        effects
    }

    async fn perform(&self, path: &Path, action: &Action) -> Result<Effect> {
        let (now, _) = self.observe(path).await?;
        let (file, mut effect) = self.preview(path, now, action);
        if effect.changes_file() {
            self.ensure_not_diverted(path).await?;
        }
        let is_set_aside = self.set_aside(path, action, &effect).await?;
        if effect.before.kind == Kind::Absent && effect.after.kind != Kind::Absent {
            self.restore_folders(path)?;
        }
        let stays_text = effect.before.kind == Kind::Text
            && matches!(effect.after.kind, Kind::Text | Kind::Absent);
        if stays_text && !self.needs_exact_bytes(path, &file, &effect) {
            effect = self.edit(path, effect.before.mode, action).await?;
        } else {
            if effect.changes_content() {
                self.replace(path, &file, &effect).await?;
            }
            self.record(path, &effect, action.clone());
        }
        if let Some(mode) = effect.new_mode() {
            platform::set_mode(path, mode)?;
        }
        if effect.changes_content() && effect.after.kind == Kind::Absent {
            self.remove_new_folders(path);
        }
        Ok(Effect { is_set_aside, ..effect })
    }

    fn preview(&self, path: &Path, before: Image, action: &Action) -> (File, Effect) {
        let (mut file, mut hunks) = (self.ledger.file_at(path, &before), Vec::new());
        if let Action::Resolve { ids, .. } = action {
            hunks = file.hunks();
            hunks.retain(|hunk| ids.as_ref().is_none_or(|ids| ids.contains(&hunk.id)));
        }
        let overlapped = file.act(action, &mut 0);
        let after = file.image();
        (file, Effect { hunks, overlapped, is_set_aside: false, before, after })
    }

    fn record(&self, path: &Path, effect: &Effect, action: Action) {
        let step = Step { path: path.to_owned(), before: effect.before.clone(), action };
        self.ledger.record(&self.agent, vec![step], None);
    }

    /// A command may have put a link in place of a folder, to steer a write out of the workspace.
    async fn ensure_not_diverted(&self, path: &Path) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        let real = self.agent.ctx.require::<dyn Disk>()?.canonicalize(folder).await?;
        ensure!(real == folder, "its folder is now a link to {}", real.display());
        Ok(())
    }

    fn needs_exact_bytes(&self, path: &Path, file: &File, effect: &Effect) -> bool {
        let is_unsaved = documents_of(&self.agent).is_some_and(|open| open.is_unsaved(path));
        effect.changes_content() && !is_unsaved && spelling_of(file, &effect.after.text).is_some()
    }

    /// Plans under the file's lock, from the newest text. It is also recorded under that lock, by
    /// the listener of `fs/changed`, so that no edit of the agent's comes in between.
    async fn edit(&self, path: &Path, mode: Option<u32>, action: &Action) -> Result<Effect> {
        let mut effect = Effect::default();
        let mut plan = |now: Option<&FileText>| {
            effect = self.preview(path, image_of(now, mode), action).1;
            if !effect.changes_content() {
                self.ledger.staged.lock().remove(path);
                self.record(path, &effect, action.clone());
                return Ok(Change::Keep);
            }
            self.ledger.staged.lock().insert(path.to_owned(), action.clone());
            match (now, &effect.after.kind) {
                (Some(now), Kind::Text) => {
                    Ok(Change::Splice(minimal_splices(&now.text, &effect.after.text)))
                }
                (_, Kind::Absent) => Ok(Change::Delete),
                _ => Err(anyhow::anyhow!(CHANGED_MEANWHILE)),
            }
        };
        let changed = self.fs.change(&self.actor, path, &mut plan).await;
        self.ledger.staged.lock().remove(path);
        changed.map(|_| effect)
    }

    /// Puts whole contents on disk.
    async fn replace(&self, path: &Path, file: &File, effect: &Effect) -> Result<()> {
        let Effect { before, after, .. } = effect;
        let bytes = match &after.kind {
            Kind::Absent | Kind::Link(_) => None,
            Kind::Binary(blob) => Some(self.ledger.blobs.get(blob)?),
            Kind::Text => {
                let newest = file.spellings.last().map(|spelling| &*spelling.blob);
                match spelling_of(file, &after.text).or(newest) {
                    Some(blob) => Some(self.ledger.blobs.get(blob)?),
                    None => Some(after.text.as_bytes().to_vec()),
                }
            }
        };
        let written = bytes.as_ref().and_then(|bytes| self.fs.decode(bytes));
        let was_link = matches!(before.kind, Kind::Link(_));
        if was_link {
            std::fs::remove_file(path)?;
        }
        let expect = |found: Option<&[u8]>| match (&before.kind, found) {
            (Kind::Absent | Kind::Link(_), None) => true,
            (Kind::Binary(blob), Some(bytes)) => digest(bytes) == *blob,
            (Kind::Text, Some(bytes)) => self.fs.decode(bytes).is_some_and(|found| {
                super::lines::same_but_for_line_ends(&found.text, &before.text)
            }),
            _ => false,
        };
        let content = bytes.map(|bytes| RawFile { bytes, mode: after.mode });
        ensure!(self.fs.restore(&self.actor, path, &expect, content).await?, CHANGED_MEANWHILE);
        match (&after.kind, written) {
            (Kind::Link(target), _) => platform::link(target, path).context("cannot make the link"),
            // Another version's bytes gave the file its encoding, and an edit gives it its text.
            (Kind::Text, Some(written)) if written.text != after.text => {
                let mut plan = |now: Option<&FileText>| {
                    let now = now.filter(|now| now.text == written.text);
                    let text = &now.context(CHANGED_MEANWHILE)?.text;
                    Ok(Change::Splice(minimal_splices(text, &after.text)))
                };
                self.fs.change(&self.actor, path, &mut plan).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}

fn image_of(file: Option<&FileText>, mode: Option<u32>) -> Image {
    Image { mode, ..Image::of_text(file.map(|file| file.text.clone())) }
}

fn spelling_of<'a>(file: &'a File, text: &str) -> Option<&'a str> {
    file.spellings.first()?;
    let text = digest(text.as_bytes());
    file.spellings.iter().rfind(|spelling| spelling.text == text).map(|spelling| &*spelling.blob)
}
