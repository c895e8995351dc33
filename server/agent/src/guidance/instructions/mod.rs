//! `AGENTS.md` and its kin: read before each prompt, and for a subfolder once the agent works there.

mod gather;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::agent::events::{AgentRequest, PreStep};
use dsh_core::commands::{Command, Commands};
use dsh_core::files::{Actor, FileChanged, FileObserved, shown_path};
use dsh_core::launch::Home;
use dsh_core::prompt::{SystemPrompt, if_changed};
use dsh_core::session::message;
use dsh_kernel::{Context, Next, Plugin, Service};
use dsh_protocol::events::{EventData, SurfaceOp, UserMessage};
use dsh_protocol::message::{Block, Source};
use dsh_protocol::session::CommandResult;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::has_prompt;
use super::shelf::{Place, Shelf};
use super::state::current;
use gather::gather;

const OPENING: &str = "The user's standing instructions, which replace earlier versions of these \
    files. Follow them. Later files outrank earlier ones, and the user's messages outrank all.";
const REMOVED: &str = "These instruction files were removed, and no longer apply.";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// The files that are read in each folder, in this order.
    names: Vec<String>,
    /// The limit for the files read at the start, and for those of each subfolder.
    max_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        let names = ["AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md"];
        Self { names: names.map(String::from).into(), max_bytes: 65_536 }
    }
}

/// The subfolders whose instructions the model has been given.
#[derive(Default, Serialize, Deserialize)]
struct Nested {
    folders: BTreeSet<PathBuf>,
}

impl EventData for Nested {
    const TYPE: &'static str = "instructions/nested";
}

#[derive(Default)]
struct Known {
    opening: Option<String>,
    /// Messages by subfolder.
    nested: BTreeMap<PathBuf, String>,
    /// Folders of the files that were used since the last prompt, and those not yet looked into.
    used: BTreeSet<PathBuf>,
    unexplored: Vec<PathBuf>,
    is_stale: bool,
}

fn known(agent: &Agent) -> Arc<Mutex<Known>> {
    agent.session.local()
}

/// Gives the model the instruction files of the user and the project.
pub(super) struct Instructions {
    config: Config,
    own_file: PathBuf,
}

impl Plugin for Instructions {
    const NAME: &'static str = "instructions";
    const NEEDS: &'static [&'static str] = &[Home::KEY, Commands::KEY, SystemPrompt::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let plugin =
            Arc::new(Self { config, own_file: ctx.get::<Home>()?.config.join("AGENTS.md") });
        let [reader, explorer, watcher] = [(); 3].map(|()| plugin.clone());
        let prompt = ctx.get::<SystemPrompt>()?;
        prompt.fact(ctx, Self::NAME, |agent| known(agent).lock().opening.clone())?;
        ctx.wrap(move |event: PreStep, next: Next<PreStep>| {
            let plugin = reader.clone();
            async move {
                let step = &event.step;
                let is_stale = std::mem::take(&mut known(&step.agent).lock().is_stale);
                if is_stale || step.number == 1 || has_prompt(&event) {
                    step.turn.cancel.run_until_cancelled(plugin.read_again(&step.agent)).await;
                }
                next.run(event).await
            }
        })?;
        // Outside compaction, so that what a summary has just replaced is back in the same request.
        ctx.with_priority(-200).wrap(move |event: AgentRequest, next: Next<AgentRequest>| {
            let (plugin, step) = (explorer.clone(), event.step.clone());
            async move {
                let model = next.run(event).await?;
                step.turn.cancel.run_until_cancelled(plugin.explore(&step.agent)).await;
                state_nested(&step.agent).map(|()| model)
            }
        })?;
        ctx.on(|seen: &FileObserved| note_use(&seen.actor, &seen.path))?;
        ctx.on_parallel(move |changed: Arc<FileChanged>| {
            note_use(&changed.actor, &changed.path);
            let is_ours = watcher.config.names.iter().any(|name| changed.path.ends_with(name));
            known(changed.actor.agent()).lock().is_stale |= is_ours;
            std::future::ready(Ok(()))
        })?;
        let init = Command::new("init", "Draft an AGENTS.md for this project", init);
        ctx.get::<Commands>()?.register(ctx, init.usage("[what to cover]"))
    }
}

async fn init(agent: Arc<Agent>, wishes: String) -> Result<CommandResult> {
    let task = format!("{}\n{wishes}", include_str!("init.md"));
    agent.followup(message(Source::User, vec![Block::text(task.trim_end())]));
    Ok(CommandResult::done(""))
}

fn note_use(actor: &Actor, file: &Path) {
    let known = known(actor.agent());
    let mut known = known.lock();
    if let Some(folder) = file.parent().filter(|_| !matches!(actor, Actor::User(_)))
        && known.used.insert(folder.to_owned())
    {
        known.unexplored.push(folder.to_owned());
    }
}

fn sender(agent: &Agent, folder: &Path) -> String {
    format!("{} for {}", Instructions::NAME, shown_path(agent, folder))
}

fn state_nested(agent: &Agent) -> Result<()> {
    let nested = known(agent).lock().nested.clone();
    for (folder, text) in nested {
        if let Some(message) = if_changed(agent, &sender(agent, &folder), text) {
            agent.session.append_to_history(&UserMessage(message), SurfaceOp::Append)?;
        }
    }
    Ok(())
}

/// What to say in place of files that are gone, unless the model knows nothing of them.
fn removal(agent: &Agent, sender: &str, text: String) -> Option<String> {
    agent.session.newest_from(sender).filter(|said| said.text() != text).map(|_| text)
}

impl Instructions {
    fn files_in(&self, folder: &Path) -> Vec<Place> {
        self.config.names.iter().map(|name| Place::Project(folder.join(name))).collect()
    }

    async fn read_again(&self, agent: &Arc<Agent>) {
        let shelf = Shelf::of(agent).await;
        let mut files = vec![Place::Own(self.own_file.clone())];
        files.extend(shelf.folders.iter().flat_map(|folder| self.files_in(folder)));
        let opening = match gather(&shelf, files, self.config.max_bytes).await {
            Some(files) => Some(format!("{OPENING}\n\n{files}")),
            None => removal(agent, Self::NAME, format!("The standing instructions: {REMOVED}")),
        };
        let mut nested = BTreeMap::new();
        for folder in current::<Nested>(&agent.session).unwrap_or_default().folders {
            let gone = format!("Instructions for {}: {REMOVED}", shown_path(agent, &folder));
            let text = self.read_nested(&shelf, &folder).await;
            let text = text.or_else(|| removal(agent, &sender(agent, &folder), gone));
            nested.extend(text.map(|text| (folder, text)));
        }
        let known = known(agent);
        let mut known = known.lock();
        (known.opening, known.nested, known.used) = (opening, nested, BTreeSet::new());
    }

    async fn read_nested(&self, shelf: &Shelf<'_>, folder: &Path) -> Option<String> {
        let files = gather(shelf, self.files_in(folder), self.config.max_bytes).await?;
        let folder = shown_path(shelf.agent, folder);
        Some(format!(
            "For the files under {folder}, these outrank broader instructions.\n\n{files}"
        ))
    }

    /// Looks for instructions on the way down to the files that were used.
    async fn explore(&self, agent: &Arc<Agent>) {
        let mut used = std::mem::take(&mut known(agent).lock().unexplored);
        used.retain(|folder| folder != agent.session.cwd());
        if used.is_empty() {
            return;
        }
        let shelf = Shelf::of(agent).await;
        let is_below = |folder: &&Path| {
            shelf.folders.iter().all(|read| read != folder)
                && shelf.folders.iter().any(|read| folder.starts_with(read))
        };
        let folders = used.iter().flat_map(|folder| folder.ancestors()).filter(is_below);
        let folders: BTreeSet<_> = folders.map(Path::to_owned).collect();
        let mut logged = current::<Nested>(&agent.session).unwrap_or_default();
        for folder in folders {
            let is_known = known(agent).lock().nested.contains_key(&folder);
            if !is_known && let Some(text) = self.read_nested(&shelf, &folder).await {
                known(agent).lock().nested.insert(folder.clone(), text);
                if logged.folders.insert(folder) {
                    agent.session.append(&logged);
                }
            }
        }
    }
}
