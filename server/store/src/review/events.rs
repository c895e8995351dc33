//! What review puts in the session log.

use std::collections::BTreeMap;
use std::path::PathBuf;

use dsh_core::session::Projection;
use dsh_protocol::events::{EventData, SessionEvent, TurnStart};
use serde::{Deserialize, Serialize};

use super::file::{Action, Delta};

/// Raise it whenever the same entries would give other lines or other hunk ids.
pub(super) const FORMAT: u32 = 1;

/// One action on one file.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) path: PathBuf,
    /// The file's history starts here, so `outside` holds all of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) first: bool,
    /// What others did since the file's previous entry. It yields the before-image.
    #[serde(default, skip_serializing_if = "Delta::is_empty")]
    pub(super) outside: Delta,
    pub(super) action: Action,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Recorded {
    pub(super) version: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) entries: Vec<Entry>,
    /// Holds the entries instead, when they are large.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) blob: Option<String>,
    /// What the entries of a command take, with the blobs that they name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) bytes: Option<u64>,
    /// The session works in another folder from here on, so the earlier entries are void.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) moved: bool,
}

impl Recorded {
    pub(super) fn after_a_move() -> Self {
        Self { version: FORMAT, entries: Vec::new(), blob: None, bytes: None, moved: true }
    }
}

impl EventData for Recorded {
    const TYPE: &'static str = "review/recorded";
}

/// Commands ran in this turn. Logged for the first, and for each that left something uncovered.
#[derive(Serialize, Deserialize)]
pub(super) struct CommandsRan {
    pub(super) turn: u32,
    /// One Markdown sentence for each kind of change that cannot be undone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) uncovered: Vec<String>,
}

impl EventData for CommandsRan {
    const TYPE: &'static str = "review/commands-ran";
}

/// A command removed these folders, which had these Unix permission bits.
#[derive(Serialize, Deserialize)]
pub(super) struct FoldersRemoved {
    pub(super) modes: BTreeMap<PathBuf, u32>,
}

impl EventData for FoldersRemoved {
    const TYPE: &'static str = "review/folders-removed";
}

/// With `chat`, it restores the history to just before the turn.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Rewound {
    /// The seq of the command's own first event, which is also where a redo returns to.
    pub(super) id: u64,
    pub(super) turn: u32,
    pub(super) code: bool,
    pub(super) chat: bool,
}

impl EventData for Rewound {
    const TYPE: &'static str = "review/rewound";
}

#[derive(Serialize, Deserialize)]
pub(super) struct Redone {
    pub(super) id: u64,
}

impl EventData for Redone {
    const TYPE: &'static str = "review/redone";
}

/// The rewinds since the last turn that have not been redone, oldest first.
#[derive(Default)]
pub(super) struct Redoable(pub(super) Vec<Rewound>);

impl Projection for Redoable {
    fn apply(&mut self, event: &SessionEvent) {
        if event.is::<TurnStart>() {
            self.0.clear();
        } else if let Some(Redone { id }) = event.parse() {
            self.0.retain(|rewound| rewound.id != id);
        } else {
            self.0.extend(event.parse::<Rewound>());
        }
    }
}
