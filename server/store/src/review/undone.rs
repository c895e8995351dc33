//! Keeps what a command wrote when a rewind or a rejection takes it out of the workspace. No
//! snapshot can tell whether it was the last copy of something, such as an ignored file.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use dsh_core::files::MAX_EDIT_BYTES;
use dsh_protocol::review::ReviewAction;

use super::file::{Action, Kind};
use super::workspace::{Effect, Workspace};

impl Workspace {
    /// Returns whether a copy was made. Rejecting one hunk of a file that stays makes none, since
    /// the user is looking at those very lines.
    pub(super) async fn set_aside(
        &self,
        path: &Path,
        action: &Action,
        effect: &Effect,
    ) -> Result<bool> {
        let is_sweeping = match action {
            Action::Undo { .. } => true,
            Action::Resolve { action: ReviewAction::Reject, ids } => {
                ids.is_none()
                    || effect.after.kind == Kind::Absent
                    || effect.before.kind != Kind::Text
            }
            _ => false,
        };
        let has_content = matches!(effect.before.kind, Kind::Text | Kind::Binary(_));
        let is_at_risk =
            has_content && effect.changes_content() && self.ledger.is_from_command(path);
        if !(is_sweeping && is_at_risk && path.exists()) {
            return Ok(false);
        }
        let Some(folder) = self.undone_folder()? else { return Ok(false) };
        let bytes = self.fs.read_bytes(&self.actor, path, MAX_EDIT_BYTES).await?;
        let inside = path.strip_prefix(self.agent.session.cwd()).unwrap_or(path).components();
        let names: PathBuf = inside.filter(|part| matches!(part, Component::Normal(_))).collect();
        let saved = self.ledger.blobs.save_as(&folder.join(names), &bytes);
        saved.context("what a command wrote there cannot be set aside").map(|()| true)
    }

    /// Each action of the user's has its own. A profile that stores nothing has none.
    pub(super) fn undone_folder(&self) -> Result<Option<PathBuf>> {
        let folder = self.ledger.blobs.session_folder()?;
        Ok(folder.map(|folder| folder.join("undone").join(self.began_at.to_string())))
    }
}
