//! The agent's changes that the user has not yet kept or rejected.

use crate::editor::Range;
use crate::{wire_enums, wire_structs};

wire_structs! {
    pub struct ReviewListParams {
        pub session_id: String,
        /// Only these files. Default: all.
        pub uris: Option<Vec<String>>,
    }

    pub struct ReviewList {
        pub files: Vec<ReviewFile>,
    }

    pub struct ReviewFile {
        pub uri: String,
        pub status: FileStatus,
        /// The version of the open buffer that the ranges refer to.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub version: Option<i32>,
        pub hunks: Vec<Hunk>,
    }

    pub struct Hunk {
        /// Stays the same while the user types, and changes when the agent edits the hunk again.
        pub id: String,
        /// The whole lines that hold `newText` now; empty where lines were only removed.
        pub range: Range,
        /// What rejecting the hunk would put there.
        pub old_text: String,
        pub new_text: String,
        /// Describes a change that shows in no line, such as one to a binary file or a mode. The
        /// range and both texts are then empty.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub note: Option<String>,
    }

    /// With neither `hunkIds` nor `uri`, resolves every hunk. So a misspelt field is an error.
    #[serde(deny_unknown_fields)]
    pub struct ResolveParams {
        pub session_id: String,
        pub action: ReviewAction,
        pub hunk_ids: Option<Vec<String>>,
        pub uri: Option<String>,
        /// Goes to the model.
        pub comment: Option<String>,
    }

    pub struct Resolved {
        pub resolved: usize,
        /// One sentence for each change that could not be undone.
        pub problems: Vec<String>,
    }

    pub struct OriginalParams {
        pub session_id: String,
        pub uri: String,
    }

    pub struct ReviewChanged {
        pub session_id: String,
        pub uris: Vec<String>,
    }
}

wire_enums! {
    #[derive(Copy, Eq)]
    pub enum FileStatus {
        Modified,
        Created,
        Deleted,
    }

    #[derive(Copy, Eq)]
    pub enum ReviewAction {
        Keep,
        Reject,
    }
}
