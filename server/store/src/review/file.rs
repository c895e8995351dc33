//! All that one session did to one path.

use std::collections::BTreeSet;
use std::sync::Arc;

use dsh_protocol::review::{FileStatus, Hunk, ReviewAction};
use serde::{Deserialize, Serialize};

use super::lines::{self, LineEdit};
use super::weave::Weave;

/// What is at a path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Kind {
    #[default]
    Absent,
    Text,
    /// The name of a blob.
    Binary(String),
    Link(String),
}

impl Kind {
    fn line(&self) -> String {
        match self {
            Self::Absent => String::new(),
            kind => format!("{}\n", serde_json::json!(kind)),
        }
    }

    fn of(line: &str) -> Self {
        serde_json::from_str(line).unwrap_or_default()
    }
}

/// A path at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Image {
    pub(super) kind: Kind,
    /// Unix permission bits, where they are known.
    pub(super) mode: Option<u32>,
    /// Empty unless the kind is text.
    pub(super) text: Arc<str>,
}

impl Image {
    pub(super) fn of_text(text: Option<Arc<str>>) -> Self {
        text.map_or_else(Self::default, |text| Self { kind: Kind::Text, mode: None, text })
    }
}

/// The edits from one image to another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Delta {
    /// The text went back to what it was before this change of the agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    reverts: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kind: Vec<LineEdit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mode: Vec<LineEdit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    text: Vec<LineEdit>,
}

impl Delta {
    /// The agent's change. Creating or deleting a file is no change of its mode.
    pub(super) fn exact(before: &Image, after: &Image) -> Self {
        let modes = before.mode.zip(after.mode).unwrap_or_default();
        Self {
            reverts: None,
            kind: lines::exact_edits(&before.kind.line(), &after.kind.line()),
            mode: lines::exact_edits(&mode_line(modes.0), &mode_line(modes.1)),
            text: lines::exact_edits(&before.text, &after.text),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

fn mode_line(mode: u32) -> String {
    format!("{mode:o}\n")
}

/// The bytes of a version whose text alone does not give them back: it has a BOM, another
/// encoding, or bytes that do not decode.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Spelling {
    /// The digest of the text.
    pub(super) text: String,
    pub(super) blob: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(super) enum Action {
    Change {
        turn: u32,
        edits: Delta,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        spellings: Vec<Spelling>,
    },
    /// With no ids, every hunk.
    Resolve {
        action: ReviewAction,
        ids: Option<BTreeSet<String>>,
    },
    Undo {
        from: u32,
        rewind: u64,
    },
    Redo {
        rewind: u64,
    },
}

/// The kind and the mode are woven like the text, as one line each.
#[derive(Clone, Default)]
pub(super) struct File {
    kind: Weave,
    mode: Weave,
    text: Weave,
    /// Oldest first.
    pub(super) spellings: Vec<Spelling>,
}

impl File {
    pub(super) fn image(&self) -> Image {
        Image { kind: self.kind(), mode: self.mode(), text: self.text.text().into() }
    }

    pub(super) fn kind(&self) -> Kind {
        Kind::of(&self.kind.text())
    }

    pub(super) fn mode(&self) -> Option<u32> {
        u32::from_str_radix(self.mode.text().trim(), 8).ok()
    }

    pub(super) fn original(&self) -> String {
        self.text.original()
    }

    /// What others have done since the file was last recorded.
    pub(super) fn edits_to(&self, now: &Image) -> Delta {
        let mode = now.mode.map(|mode| lines::exact_edits(&self.mode.text(), &mode_line(mode)));
        let reverts = self.text.change_after(&now.text);
        let typed = reverts.is_none().then(|| lines::typed_edits(&self.text.text(), &now.text));
        Delta {
            reverts,
            kind: lines::exact_edits(&self.kind.text(), &now.kind.line()),
            mode: mode.unwrap_or_default(),
            text: typed.unwrap_or_default(),
        }
    }

    pub(super) fn follow(&mut self, edits: &Delta) {
        self.kind.follow(&edits.kind);
        self.mode.follow(&edits.mode);
        self.text.follow(&edits.text);
        edits.reverts.inspect(|change| self.text.revert(*change));
        if !edits.kind.is_empty() {
            self.kind.supersede();
        }
        // The emptied buffer of a removed file is nobody's work.
        if !edits.kind.is_empty() && (self.kind() != Kind::Text || !edits.text.is_empty()) {
            self.text.supersede();
        }
    }

    /// Returns whether the edits of others kept the action from taking full effect.
    pub(super) fn act(&mut self, action: &Action, next_edit: &mut u64) -> bool {
        match action {
            Action::Change { turn, edits, spellings } => {
                self.kind.change(&edits.kind, *turn, next_edit);
                self.mode.change(&edits.mode, *turn, next_edit);
                self.text.change(&edits.text, *turn, next_edit);
                self.spellings.extend_from_slice(spellings);
                false
            }
            Action::Resolve { action, ids } => self.resolve(*action, ids.as_ref()),
            Action::Undo { from, rewind } => {
                self.act_on_all(|each| each.undo(*from, *rewind), Weave::disown)
            }
            Action::Redo { rewind } => self.act_on_all(|each| each.redo(*rewind), Weave::disown),
        }
    }

    /// The kind and the mode go with the last hunk.
    fn resolve(&mut self, action: ReviewAction, ids: Option<&BTreeSet<String>>) -> bool {
        let chosen = |id: &str| ids.is_none_or(|ids| ids.contains(id));
        if !self.hunks().iter().all(|hunk| chosen(&hunk.id)) {
            self.text.resolve(action, chosen);
            return false;
        }
        let resolve_all = |weave: &mut Weave| {
            weave.resolve(action, |_| true);
            weave.take_overlap()
        };
        self.act_on_all(resolve_all, |kind| kind.resolve(ReviewAction::Keep, |_| true))
    }

    /// A file that still holds text stays a text file: its kind gets `instead`.
    fn act_on_all(&mut self, act: impl Fn(&mut Weave) -> bool, instead: fn(&mut Weave)) -> bool {
        let mut kind = self.kind.clone();
        let overlapped = act(&mut self.text) | act(&mut kind) | act(&mut self.mode);
        if Kind::of(&kind.text()) == Kind::Text || self.text.text().is_empty() {
            self.kind = kind;
            return overlapped;
        }
        instead(&mut self.kind);
        true
    }

    /// A change that shows in no line is one hunk with a note.
    pub(super) fn hunks(&self) -> Vec<Hunk> {
        let hunks = self.text.hunks();
        if !hunks.is_empty() {
            return hunks;
        }
        let (old_kind, kind) = (Kind::of(&self.kind.original()), self.kind());
        let (old_mode, mode) = (self.mode.original(), self.mode.text());
        let (id, note) = match (&old_kind, &kind) {
            (old, new) if old != new => {
                let note = match (old, new) {
                    (_, Kind::Link(target)) => format!("Link to {target}"),
                    (Kind::Link(target), _) => format!("Was a link to {target}"),
                    (Kind::Binary(_), _) | (_, Kind::Binary(_)) => "Binary file".to_owned(),
                    _ => "Empty file".to_owned(),
                };
                (self.kind.pending_id(), note)
            }
            (_, Kind::Text | Kind::Binary(_)) if old_mode != mode => {
                (self.mode.pending_id(), format!("Mode {} → {}", old_mode.trim(), mode.trim()))
            }
            _ => return Vec::new(),
        };
        let (range, old_text, new_text) = Default::default();
        Vec::from_iter(id.map(|id| Hunk { id, range, old_text, new_text, note: Some(note) }))
    }

    pub(super) fn status(&self) -> FileStatus {
        match (Kind::of(&self.kind.original()), self.kind()) {
            (_, Kind::Absent) => FileStatus::Deleted,
            (Kind::Absent, _) => FileStatus::Created,
            _ => FileStatus::Modified,
        }
    }

    fn weaves(&self) -> impl Iterator<Item = &Weave> {
        [&self.kind, &self.mode, &self.text].into_iter()
    }

    pub(super) fn is_pending(&self) -> bool {
        self.weaves().any(Weave::is_pending)
    }

    pub(super) fn has_edit(&self, edits: &BTreeSet<u64>) -> bool {
        self.weaves().any(|weave| weave.has_edit(edits))
    }

    /// The turns whose edits are in the file.
    pub(super) fn turns_in_place(&self) -> impl Iterator<Item = u32> {
        let turns = self.weaves().flat_map(Weave::turns);
        turns.filter(|(_, rewind)| rewind.is_none()).map(|(turn, _)| turn)
    }

    /// The turns that have lost an edit to a rejection or a rewind.
    pub(super) fn reverted_turns(&self) -> impl Iterator<Item = u32> {
        self.weaves().flat_map(Weave::reverted_turns)
    }

    pub(super) fn was_undone_by(&self, rewind: u64) -> bool {
        self.weaves().flat_map(Weave::turns).any(|(_, undone)| undone == Some(rewind))
    }
}
