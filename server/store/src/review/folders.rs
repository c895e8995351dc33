//! Folders follow their files: those that the agent made go with its last file in them, and those
//! that a command removed come back with their modes.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use dsh_core::session::Projection;
use dsh_protocol::events::{CommandDone, CommandRun, EventData, SessionEvent, TurnEnd, TurnStart};

use super::events::FoldersRemoved;
use super::platform::{self, CLOCK_SLACK};
use super::workspace::Workspace;

/// Spans of time, in milliseconds since the Unix epoch.
#[derive(Default)]
struct Spans(Vec<RangeInclusive<u64>>);

impl Spans {
    fn follow<Start: EventData, End: EventData>(&mut self, event: &SessionEvent) {
        if event.is::<Start>() {
            self.0.push(event.time.saturating_sub(CLOCK_SLACK.as_millis() as u64)..=u64::MAX);
        } else if event.is::<End>() {
            let open = self.0.iter_mut().rev().take_while(|span| *span.end() == u64::MAX);
            open.for_each(|span| *span = *span.start()..=event.time);
        }
    }
}

#[derive(Default)]
struct History {
    turns: Spans,
    /// Of slash commands, since a rewind makes folders too.
    commands: Spans,
    modes: HashMap<PathBuf, u32>,
}

impl Projection for History {
    fn apply(&mut self, event: &SessionEvent) {
        self.turns.follow::<TurnStart, TurnEnd>(event);
        self.commands.follow::<CommandRun, CommandDone>(event);
        self.modes.extend(event.parse().into_iter().flat_map(|FoldersRemoved { modes }| modes));
    }
}

impl Workspace {
    /// Makes the missing folders above `path`. Their owner may always enter and write them.
    pub(super) fn restore_folders(&self, path: &Path) -> Result<()> {
        let above = path.ancestors().skip(1).filter(|_| self.is_local);
        let missing: Vec<_> = above.take_while(|folder| !folder.exists()).collect();
        for folder in missing.into_iter().rev() {
            std::fs::create_dir_all(folder)?;
            let mode = self.agent.session.project(|past: &History| past.modes.get(folder).copied());
            mode.map(|mode| platform::set_mode(folder, mode | 0o700)).transpose()?;
        }
        Ok(())
    }

    /// Removes the folders above a removed file that are empty, and that this session made.
    pub(super) fn remove_new_folders(&self, path: &Path) {
        let roots = self.agent.roots();
        for folder in path.ancestors().skip(1).take_while(|_| self.is_local) {
            let is_inside = roots.iter().any(|root| folder.starts_with(root) && folder != root);
            if !(is_inside
                && self.was_made_by_the_session(folder)
                && std::fs::remove_dir(folder).is_ok())
            {
                break;
            }
        }
    }

    fn was_made_by_the_session(&self, folder: &Path) -> bool {
        let created = folder.metadata().and_then(|metadata| metadata.created()).ok();
        created.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).is_some_and(|since| {
            let time = since.as_millis() as u64;
            self.agent.session.project(|History { turns, commands, .. }| {
                turns.0.iter().chain(&commands.0).any(|span| span.contains(&time))
            })
        })
    }
}
