//! Looking at a file: what the disk holds, what its buffer holds, and which of them counts.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::fail;
use dsh_core::files::{
    Disk, FileKind, FileText, Fingerprint, MAX_EDIT_BYTES, Stat, is_blank, shown_path,
};
use dsh_core::text::code_span;
use dsh_protocol::events::Notice;
use dsh_protocol::view::Level;
use encoding_rs::Encoding;

use super::codec::{Decoded, NAME_THE_ENCODING, is_binary};
use super::documents::{Base, Buffers};
use super::editor::{Answer, Open};

/// How long to keep trying while a file changes faster than anything can be done to it.
const RACE_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// The file is closed, or its buffer has nothing that the disk lacks.
    Saved,
    Unsaved,
    /// Unsaved, and the disk has changed too.
    Conflict,
}

pub(super) struct Sight {
    pub(super) stat: Option<Stat>,
    pub(super) disk: Option<Decoded>,
    pub(super) open: Option<Open>,
    pub(super) standing: Standing,
    /// The text that counts.
    pub(super) file: Option<FileText>,
}

/// One file, in one agent's world.
pub(super) struct Place<'a> {
    pub(super) agent: &'a Agent,
    pub(super) path: &'a Path,
    pub(super) disk: Arc<dyn Disk>,
    pub(super) buffers: Option<Arc<Buffers>>,
    pub(super) encoding: &'static Encoding,
}

impl Place<'_> {
    pub(super) fn name(&self) -> String {
        shown_path(self.agent, self.path)
    }

    pub(super) fn open(&self) -> Option<Open> {
        let buffers = self.buffers.clone()?;
        Some(Open { document: buffers.document(self.path)?, editor: buffers.editor()?, buffers })
    }

    /// Fails for anything but a regular file or none.
    pub(super) async fn stat(&self) -> Result<Option<Stat>> {
        let stat = self.disk.stat(self.path).await?;
        let what = match stat.map(|stat| stat.kind) {
            None | Some(FileKind::File) => return Ok(stat),
            Some(FileKind::Folder) => "a folder; list it with `glob`",
            Some(FileKind::Other) => "a device, pipe or socket, not a file",
        };
        Err(fail!("FS_NOT_A_FILE", "{} is {what}.", self.name()))
    }

    pub(super) async fn bytes(&self, stat: Stat, limit: u64) -> Result<Vec<u8>> {
        if stat.size <= limit {
            let bytes = self.disk.read(self.path, 0, limit.saturating_add(1)).await?;
            if bytes.len() as u64 <= limit {
                return Ok(bytes);
            }
        }
        let limit =
            if limit < 1 << 20 { format!("{limit} bytes") } else { format!("{} MiB", limit >> 20) };
        Err(fail!(
            "FS_TOO_LARGE",
            "{} is over the limit of {limit}; use a command on it.",
            self.name()
        ))
    }

    pub(super) fn binary(&self) -> anyhow::Error {
        fail!("FS_BINARY", "{} is a binary file, not text; inspect it with a command.", self.name())
    }

    pub(super) fn not_found(&self) -> anyhow::Error {
        fail!("FS_NOT_FOUND", "there is no file {}; find it with `glob`.", self.name())
    }

    pub(super) fn ensure_patience(&self, since: Instant) -> Result<()> {
        match since.elapsed() < RACE_PATIENCE {
            true => Ok(()),
            false => Err(fail!("FS_BUSY", "{} keeps changing; try again later.", self.name())),
        }
    }

    /// Like [`Self::look`], for a file that must be text.
    pub(super) async fn look_at_text(&self) -> Result<Sight> {
        let sight = self.look().await?;
        match sight.file.as_ref().is_some_and(|file| is_binary(&file.text)) {
            true => Err(self.binary()),
            false => Ok(sight),
        }
    }

    /// Like [`Self::look_quietly`], and tells the user of each conflict once.
    pub(super) async fn look(&self) -> Result<Sight> {
        let sight = self.look_quietly().await?;
        if let Some(open) = sight.open.as_ref().filter(|_| sight.standing == Standing::Conflict)
            && open.document.warned_of != Some(sight.stat)
        {
            open.update(|document| document.warned_of = Some(sight.stat));
            let text = format!(
                "{} changed on disk while its buffer has unsaved changes. The agent sees the buffer, and will not save it.",
                code_span(&self.name())
            );
            self.agent.session.append(&Notice { level: Level::Warning, text });
        }
        Ok(sight)
    }

    /// Reloads a clean buffer that the disk has left behind. An open file must be locked.
    pub(super) async fn look_quietly(&self) -> Result<Sight> {
        let started = Instant::now();
        loop {
            let stat = self.stat().await?;
            let disk = match stat {
                Some(stat) => {
                    Some(Decoded::new(self.bytes(stat, MAX_EDIT_BYTES).await?, self.encoding))
                }
                None => None,
            };
            let file = disk.as_ref().map(|disk| FileText {
                text: disk.text.clone(),
                version: None,
                lossy: disk.lossy,
            });
            let mut sight =
                Sight { stat, disk, open: self.open(), standing: Standing::Saved, file };
            // A save between reading the disk and taking the buffer would look like a conflict.
            if sight.open.is_none() || self.stat().await? == stat && self.weigh(&mut sight).await? {
                return Ok(sight);
            }
            self.ensure_patience(started)?;
        }
    }

    /// Decides between buffer and disk. False if the buffer has changed, so that it needs a new look.
    async fn weigh(&self, sight: &mut Sight) -> Result<bool> {
        let Some(open) = &sight.open else { return Ok(true) };
        let (document, was) = (&open.document, open.document.base);
        let text: Arc<str> = document.buffer.text.to_string().into();
        let on_disk = sight.file.as_ref().map(|file| &file.text).filter(|text| !is_binary(text));
        let now = Base {
            stat: sight.stat,
            disk: on_disk.map(|text| Fingerprint::of(text)),
            buffer: Fingerprint::of(&text),
            revision: Some(document.revision),
            reloaded: was.reloaded,
        };
        let unsaved = if now.disk == was.disk { Standing::Unsaved } else { Standing::Conflict };
        let was_typed_in = document.dirty || now.buffer != was.buffer;

        sight.standing = match on_disk {
            Some(on_disk) if now.disk == Some(now.buffer) => {
                let is_exact = *on_disk == text;
                if !is_exact && !document.dirty && !open.is_stock() && now.stat != was.stat {
                    return self.reload(open, now).await;
                }
                open.update(|document| document.rebase(now));
                if document.dirty && !is_exact { Standing::Unsaved } else { Standing::Saved }
            }
            None if was_typed_in => unsaved,
            // A buffer on a new file may arrive with text in it.
            None if was.stat.is_none() && !is_blank(&text) => unsaved,
            None => Standing::Saved,
            Some(_) if document.dirty || was_typed_in && unsaved == Standing::Unsaved => unsaved,
            Some(on_disk) if open.is_stock() => {
                let was_saved = document.was_in_step() || was.stat.is_none() && is_blank(&text);
                let is_lossy = sight.disk.as_ref().is_some_and(|disk| disk.lossy);
                if was_saved
                    && !was_typed_in
                    && !is_lossy
                    && open.imitate_reload(&text, on_disk).await
                {
                    return Ok(false);
                }
                unsaved
            }
            // By its stat too: the same text may have come back since a save overtook the reload.
            Some(_) if was.reloaded && (now.disk, now.stat) == (was.disk, was.stat) => {
                Standing::Saved
            }
            Some(_) => return self.reload(open, now).await,
        };

        let version = Some(document.buffer.version);
        if sight.standing != Standing::Saved || open.is_stock() && on_disk.is_some() {
            sight.file = Some(FileText { text, version, lossy: false });
        } else if let Some(file) = &mut sight.file {
            file.version = version;
        }
        Ok(true)
    }

    async fn reload(&self, open: &Open, seen: Base) -> Result<bool> {
        match open.reload().await? {
            Answer::Stale => {}
            Answer::Refused(_) => open.update(|document| document.dirty = true),
            // The user typed on top of the reloaded text before its answer was read.
            Answer::Done { saved: false } => {
                let buffer = seen.disk.unwrap_or(seen.buffer);
                open.update(|document| {
                    document.rebase(Base { buffer, revision: None, reloaded: false, ..seen })
                });
            }
            // Whatever the buffer holds now, it came from the disk that was seen, or a later one.
            Answer::Done { saved: true } => {
                let Some(open) = self.open() else { return Ok(false) };
                let buffer = Fingerprint::of(&open.document.buffer.text.to_string());
                let revision = Some(open.document.revision);
                open.update(|document| {
                    document.rebase(Base { buffer, revision, reloaded: true, ..seen })
                });
            }
        }
        Ok(false)
    }
}

impl Sight {
    /// What the model should know beside the text.
    pub(super) fn notes(&self) -> Vec<String> {
        let standing = match self.standing {
            Standing::Saved => None,
            Standing::Unsaved => {
                Some("This is the user's editor buffer, which is not saved.".into())
            }
            Standing::Conflict => Some(CONFLICT.into()),
        };
        let lossy = self.file.as_ref().zip(self.disk.as_ref()).filter(|(file, _)| file.lossy);
        standing.into_iter().chain(lossy.map(|(_, disk)| undecodable(disk.encoding))).collect()
    }
}

pub(super) const CONFLICT: &str = "Conflict: the file changed on disk while the user's editor buffer has unsaved changes. You see and edit the buffer; commands see the disk. Tell the user.";

pub(super) fn undecodable(encoding: &'static Encoding) -> String {
    format!(
        "Some bytes are not valid {} and show as \u{fffd}; only ASCII edits around them work. {NAME_THE_ENCODING}",
        encoding.name()
    )
}
