//! Review, rewind and snapshots.

mod blobs;
mod events;
mod file;
mod folders;
mod ledger;
mod lines;
mod platform;
mod rewind;
mod service;
mod snapshots;
mod undone;
mod weave;
mod wording;
mod workspace;

use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agents;
use dsh_core::commands::{Command, Commands};
use dsh_core::files::{Actor, DocumentChanged, FileChanged, editor_uri};
use dsh_core::review::{Review, ReviewChanged};
use dsh_core::session::{Persistence, SessionForked};
use dsh_kernel::{Context, NoConfig, Plugin, Service};

use file::{Action, Delta, Image};
use ledger::{Ledger, Step, owner_of};

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![ReviewPlugin, snapshots::SnapshotsPlugin]
}

struct ReviewPlugin;

impl Plugin for ReviewPlugin {
    const NAME: &'static str = "review";
    const NEEDS: &'static [&'static str] = &[Agents::KEY, Commands::KEY];
    const PROVIDES: &'static [&'static str] = &[<dyn Review>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.provide::<dyn Review>(Arc::new(service::LoggedReview))?;
        ctx.on_parallel(|changed: Arc<FileChanged>| async move {
            record(&changed);
            Ok(())
        })?;
        let place = ctx.clone();
        ctx.on_parallel(move |forked: Arc<_>| std::future::ready(inherit(&place, &forked)))?;
        let agents = ctx.get::<Agents>()?;
        ctx.on(move |DocumentChanged { path }: &DocumentChanged| {
            for agent in agents.all().iter().filter(|agent| Ledger::is_watching(agent, path)) {
                agent.ctx.emit(&ReviewChanged { uris: vec![editor_uri(agent, path)] });
            }
        })?;
        let commands = [
            Command::new("review", "Show, keep or reject the agent's changes", service::command)
                .usage("[keep|reject] [comment]")
                .arguments(|_| async { Ok(service::command_choices()) }),
            Command::new(
                "rewind",
                "Take the files and the chat back to before a turn",
                rewind::rewind,
            )
            .usage("[turn] [code|chat]")
            .arguments(|agent| async move { Ok(rewind::choices(&agent)) }),
            Command::new("redo", "Reverse the last rewind", rewind::redo),
        ];
        let registry = ctx.get::<Commands>()?;
        commands.into_iter().try_for_each(|command| registry.register(ctx, command))
    }
}

fn record(changed: &FileChanged) {
    let (owner, turn) = owner_of(changed.actor.agent());
    let (ledger, before) = (Ledger::of(&owner), Image::of_text(changed.before.clone()));
    let action = if let Actor::User(_) = changed.actor {
        ledger.staged.lock().remove(&changed.path)
    } else {
        let edits = Delta::exact(&before, &Image::of_text(changed.after.clone()));
        (!edits.is_empty()).then_some(Action::Change { turn, edits, spellings: Vec::new() })
    };
    if let Some(action) = action {
        ledger.record(&owner, vec![Step { path: changed.path.clone(), before, action }], None);
    }
}

fn inherit(
    ctx: &Context,
    SessionForked { parent, child, has_moved, .. }: &SessionForked,
) -> Result<()> {
    let has_changes = child.newest_event::<events::Recorded>().is_some();
    if has_changes && *has_moved {
        child.append(&events::Recorded::after_a_move());
        return Ok(());
    }
    let store = ctx.lookup::<dyn Persistence>().filter(|_| has_changes);
    store.map_or(Ok(()), |store| blobs::inherit(&*store, parent, child.id()))
}
