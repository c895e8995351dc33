//! Commands see only the disk: the agent's edits are saved before one, and buffers reload after it.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::files::shown_path;
use dsh_core::text::code_span;
use dsh_core::tools::{Access, Execute, Output};
use dsh_kernel::{Context, Next};
use dsh_protocol::events::Notice;
use dsh_protocol::view::Level;
use futures_util::future::join_all;

use super::editor::Answer;
use super::fs::{Files, buffers_of};
use super::sight::Standing;

/// Outside the review's snapshots, so that a save is not taken for the command's work.
const PRIORITY: i32 = -20;
const NAMED_FILES: usize = 20;

pub(super) fn register(ctx: &Context, files: Arc<Files>) -> Result<()> {
    Ok(ctx.with_priority(PRIORITY).wrap(move |event, next| around(files.clone(), event, next))?)
}

async fn around(files: Arc<Files>, event: Execute, next: Next<Execute>) -> Result<Output> {
    let agent = event.call.agent.clone();
    let buffers = (event.call.access == Access::Execute).then(|| buffers_of(&agent));
    let Some(buffers) = buffers.flatten() else { return next.run(event).await };
    let mut notes = Vec::new();
    for path in buffers.paths() {
        match save_own_edits(&files, &agent, &path).await {
            Ok(note) => notes.extend(note),
            Err(error) => {
                notes.push(format!("{} was not saved: {error:#}", shown_path(&agent, &path)))
            }
        }
    }

    let mut output = next.run(event).await?;

    let (paths, roots) = (buffers.paths(), agent.roots());
    let standings = join_all(paths.iter().map(|path| refresh(&files, &agent, path))).await;
    for (standing, sentence) in [
        (Standing::Unsaved, "Unsaved in the user's editor, so commands see older text or no file"),
        (
            Standing::Conflict,
            "Conflict: changed on disk, and unsaved in the user's editor; tell the user",
        ),
    ] {
        let found = paths.iter().zip(&standings).filter(|(path, found)| {
            found.as_ref().is_ok_and(|found| *found == standing)
                && roots.iter().any(|root| path.starts_with(root))
        });
        let mut names: Vec<_> = found.map(|(path, _)| shown_path(&agent, path)).collect();
        if names.len() > NAMED_FILES {
            let more = names.split_off(NAMED_FILES).len();
            names.push(format!("and {more} more"));
        }
        notes.extend((!names.is_empty()).then(|| format!("{sentence}: {}", names.join(", "))));
    }
    notes.into_iter().for_each(|note| output.note(note));
    Ok(output)
}

/// Returns a note for the model if saving altered the text.
async fn save_own_edits(files: &Files, agent: &Agent, path: &Path) -> Result<Option<String>> {
    let (place, started) = (files.place(agent, path)?, Instant::now());
    while place.open().is_some_and(|open| open.document.edited_by.contains(agent.root().id())) {
        let _lock = files.lock(path).await;
        let sight = place.look().await?;
        let (Some(open), Some(file)) = (&sight.open, &sight.file) else { break };
        if sight.standing == Standing::Saved || !sight.can_be_saved() {
            break;
        }
        match open.save().await? {
            Answer::Stale => place.ensure_patience(started)?,
            Answer::Refused(reason) => anyhow::bail!("{reason}"),
            Answer::Done { .. } => {
                let name = place.name();
                let text = format!(
                    "Saved {}, with your unsaved changes, so that the command sees the agent's edit.",
                    code_span(&name)
                );
                agent.session.append(&Notice { level: Level::Info, text });
                let note = place.after_save(open, &file.text).await;
                return Ok(note.map(|note| format!("{name}: {note}")));
            }
        }
    }
    Ok(None)
}

async fn refresh(files: &Files, agent: &Agent, path: &Path) -> Result<Standing> {
    let place = files.place(agent, path)?;
    let Some(open) = place.open() else { return Ok(Standing::Saved) };
    if !open.document.may_be_unsaved() && place.stat().await? == open.document.base.stat {
        return Ok(Standing::Saved);
    }
    let _lock = files.lock(path).await;
    Ok(place.look().await?.standing)
}
