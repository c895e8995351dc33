//! Gives review the before-images of what commands change.

mod commit;
mod entry;
mod pack;
mod tree;
mod watcher;
mod windows;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::files::{Disk, DocumentSaved, Documents, FileChanged, secrets_of};
use dsh_core::launch::Home;
use dsh_core::process::Jobs;
use dsh_core::terminals::Terminals;
use dsh_core::text::markdown_text;
use dsh_core::tools::{Access, Call, Execute, Output, PostExecute};
use dsh_kernel::{Context, Next, Plugin, Service};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::events::CommandsRan;
use super::ledger::owner_of;
use super::rewind::Rewinding;
use windows::{Phase, SharedTree, Snapshots, Window};

const REMOTE: &str = "what commands changed, since snapshots do not cover a remote machine.";
const TOO_MANY: &str = "what commands changed in a workspace with over `maxFiles` files.";

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// How many bytes of one workspace root are copied.
    max_bytes: u64,
    /// A larger file is not copied.
    max_file_bytes: u64,
    /// A root with more files and folders than this is not covered at all.
    max_files: usize,
    /// How many bytes of the files that its commands changed one session records.
    max_session_bytes: u64,
    /// How many folders of a root are watched. The rest are looked through at each command.
    max_watches: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_bytes: 1 << 30,
            max_file_bytes: 8 << 20,
            max_files: 500_000,
            max_session_bytes: 512 << 20,
            max_watches: 100_000,
        }
    }
}

/// What one session has of the snapshots.
#[derive(Default)]
struct Held {
    trees: Vec<SharedTree>,
    /// Of the commands that have run and are not yet recorded, by call id.
    finished: HashMap<String, Arc<Window>>,
    background: Option<Arc<Window>>,
}

pub(super) struct SnapshotsPlugin;

impl Plugin for SnapshotsPlugin {
    const NAME: &'static str = "snapshots";
    const NEEDS: &'static [&'static str] = &[Home::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let snapshots = Arc::new(Snapshots::new(config, ctx.get::<Home>()?.data.clone()));
        let shared = snapshots.clone();
        ctx.with_priority(-10)
            .wrap(move |event, next| around_command(shared.clone(), event, next))?;
        // By now the editor has been asked to reload, so each save of the user's has been reported.
        let shared = snapshots.clone();
        ctx.with_priority(-100).wrap(move |event: PostExecute, next: Next<PostExecute>| {
            let snapshots = shared.clone();
            async move {
                record(&snapshots, &event.call).await;
                next.run(event).await
            }
        })?;
        let shared = snapshots.clone();
        ctx.on_parallel(move |event: Arc<Rewinding>| {
            let snapshots = shared.clone();
            async move {
                if let Some(window) = end_background(&event.agent) {
                    snapshots.turn(&window, Phase::Paused).await?;
                    log(&event.agent, commit::background(&event.agent, &window));
                    begin_background(&snapshots, &event.agent);
                }
                Ok(())
            }
        })?;
        let shared = snapshots.clone();
        ctx.on_parallel(move |changed: Arc<FileChanged>| {
            shared.note_write(&changed.path, || changed.after.clone());
            async { Ok(()) }
        })?;
        let place = ctx.clone();
        Ok(ctx.on(move |DocumentSaved { path }: &DocumentSaved| {
            if let Some(buffer) = place.lookup::<dyn Documents>().and_then(|open| open.buffer(path))
            {
                snapshots.note_write(path, || Some(buffer.text.to_string().into()));
            }
        })?)
    }
}

fn held(agent: &Agent) -> Arc<Mutex<Held>> {
    agent.session.local()
}

async fn around_command(
    snapshots: Arc<Snapshots>,
    event: Execute,
    next: Next<Execute>,
) -> Result<Output> {
    let call = event.call.clone();
    if call.access != Access::Execute {
        return next.run(event).await;
    }
    let (owner, _) = owner_of(&call.agent);
    if !call.agent.ctx.lookup::<dyn Disk>().is_some_and(|disk| disk.is_local()) {
        log(&owner, [REMOTE.to_owned()]);
        return next.run(event).await;
    }
    let begun = tokio::select! {
        begun = begin(&snapshots, &call.agent, &owner) => begun,
        () = call.cancel.cancelled() => {
            return Err(dsh_core::fail!("ABORTED_BEFORE_DISPATCH", "the turn was stopped before this call ran."));
        }
    };
    let window = begun.inspect_err(|error| log(&owner, [failed(error)]));
    let output = next.run(event).await;
    if let Ok(window) = window {
        snapshots.turn(&window, Phase::Paused).await?;
        held(&call.agent).lock().finished.insert(call.id.clone(), window);
    }
    output
}

/// The first command in a workspace waits here for its copy.
async fn begin(
    snapshots: &Arc<Snapshots>,
    agent: &Arc<Agent>,
    owner: &Arc<Agent>,
) -> Result<Arc<Window>> {
    let window = snapshots.window(owner.id(), agent.roots(), Phase::Paused);
    let trees = match snapshots.covered(&window) {
        Some(trees) => trees,
        None => {
            let secrets = secrets_of(agent);
            let (snapshots, window) = (snapshots.clone(), window.clone());
            spawn_blocking(move || snapshots.cover(&window, &secrets)).await??
        }
    };
    held(owner).lock().trees = trees;
    let too_many = snapshots.turn(&window, Phase::Command).await?.then(|| TOO_MANY.to_owned());
    let background = end_background(agent).and_then(|window| commit::background(owner, &window));
    log(owner, too_many.into_iter().chain(background));
    Ok(window)
}

async fn record(snapshots: &Snapshots, call: &Call) {
    let Some(window) = held(&call.agent).lock().finished.remove(&call.id) else { return };
    begin_background(snapshots, &call.agent);
    if window.seen.lock().differences.is_empty() {
        return;
    }
    let ((owner, turn), config) = (owner_of(&call.agent), snapshots.config);
    let commit = move || {
        let uncovered = commit::commit(&owner, turn, &window, config);
        log(&owner, uncovered.unwrap_or_else(|error| vec![failed(&error)]));
    };
    spawn_blocking(commit).await.ok();
}

fn begin_background(snapshots: &Snapshots, agent: &Arc<Agent>) {
    let jobs = agent.ctx.lookup::<dyn Jobs>().map(|jobs| jobs.list(agent)).unwrap_or_default();
    let terminals = agent.ctx.lookup::<dyn Terminals>().map(|open| open.list(agent));
    if jobs.iter().any(|job| job.state.is_live()) || terminals.is_some_and(|open| !open.is_empty())
    {
        let window = snapshots.window(owner_of(agent).0.id(), agent.roots(), Phase::Background);
        held(agent).lock().background = Some(window);
    }
}

fn end_background(agent: &Agent) -> Option<Arc<Window>> {
    held(agent).lock().background.take()
}

fn failed(error: &anyhow::Error) -> String {
    format!(
        "what a command changed, since its snapshot failed: {}",
        markdown_text(&format!("{error:#}"))
    )
}

/// Logs that commands ran in this turn, unless that and `uncovered` are logged already.
fn log(agent: &Arc<Agent>, uncovered: impl IntoIterator<Item = String>) {
    let (owner, turn) = owner_of(agent);
    let session = &owner.session;
    let known = session.newest::<CommandsRan>().filter(|ran| ran.turn == turn);
    let mut uncovered = Vec::from_iter(uncovered);
    uncovered.retain(|each| !known.as_ref().is_some_and(|ran| ran.uncovered.contains(each)));
    if known.is_none() || !uncovered.is_empty() {
        session.append(&CommandsRan { turn, uncovered });
    }
}
