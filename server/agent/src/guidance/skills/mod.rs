//! Skills, which the model or the user loads, and prompt files, which are the user's own commands.

mod document;
mod library;

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::agent::events::{AgentCreated, PreStep};
use dsh_core::commands::{Command, Commands, CommandsWanted};
use dsh_core::fail;
use dsh_core::launch::Home;
use dsh_core::prompt::SystemPrompt;
use dsh_core::session::{message, plugin_message};
use dsh_core::text::{code_span, markdown_text, shorten};
use dsh_core::tools::{Access, Call, Output, Tool, Tools};
use dsh_kernel::{Context, Next, Plugin, Service, suggest};
use dsh_protocol::message::{Block, Source};
use dsh_protocol::session::CommandResult;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::shelf::{Place, Shelf};
use super::{has_prompt, tagged};
use document::fill;
use library::{Entry, Kind, Library};

/// Shared among the descriptions in the catalog.
const CATALOG_BYTES: usize = 16_000;
const NO_SKILLS: &str = "No skills are available any more.";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// More folders of skills, on this machine.
    skill_folders: Vec<PathBuf>,
    /// More folders of prompt files, on this machine.
    command_folders: Vec<PathBuf>,
}

/// Offers skills to the model, and skills and prompt files as slash commands.
pub(super) struct Skills {
    ctx: Context,
    own_folders: [(Kind, Vec<Place>); 2],
}

#[derive(Default)]
struct Offered {
    library: Library,
    /// What the session's commands were made from, by which instance of the plugin.
    commands_for: (Vec<Entry>, Weak<Skills>),
    commands: Option<Context>,
}

/// What the model is told.
#[derive(Default)]
struct Catalog(Mutex<Option<String>>);

impl Plugin for Skills {
    const NAME: &'static str = "skills";
    const NEEDS: &'static [&'static str] =
        &[Home::KEY, Commands::KEY, SystemPrompt::KEY, Tools::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let home = ctx.get::<Home>()?.config.clone();
        let own_folders = [
            (Kind::Skill, Kind::Skill.own_folders(config.skill_folders, home.join("skills"))?),
            (
                Kind::Prompt,
                Kind::Prompt.own_folders(config.command_folders, home.join("commands"))?,
            ),
        ];
        let plugin = Arc::new(Self { ctx: ctx.clone(), own_folders });
        let [starter, refresher, stepper, lister] = [(); 4].map(|()| plugin.clone());
        ctx.on_parallel(move |created: Arc<AgentCreated>| {
            let plugin = starter.clone();
            async move { plugin.refresh(&created.agent).await.map(drop) }
        })?;
        ctx.on_parallel(move |wanted: Arc<CommandsWanted>| {
            let plugin = refresher.clone();
            async move { plugin.refresh(&wanted.agent).await.map(drop) }
        })?;
        ctx.wrap(move |event: PreStep, next: Next<PreStep>| {
            let plugin = stepper.clone();
            async move {
                if event.step.number == 1 || has_prompt(&event) {
                    plugin.update_catalog(&event.step.agent).await?;
                }
                next.run(event).await
            }
        })?;
        let prompt = ctx.get::<SystemPrompt>()?;
        prompt.fact(ctx, Self::NAME, |agent| agent.session.local::<Catalog>().0.lock().clone())?;
        let list = Command::new("skills", "List skills and prompt files", move |agent, _| {
            lister.clone().list(agent)
        });
        ctx.get::<Commands>()?.register(ctx, list)?;
        ctx.get::<Tools>()?.register(ctx, SkillTool(plugin))
    }
}

impl Skills {
    /// Returns what there is now, and the files that were skipped.
    async fn refresh(self: &Arc<Self>, agent: &Arc<Agent>) -> Result<(Vec<Entry>, Vec<String>)> {
        let offered = agent.session.local::<tokio::sync::Mutex<Offered>>();
        let mut offered = offered.lock().await;
        offered.library.scan(&Shelf::of(agent).await, &self.own_folders).await;
        let (entries, this) = (offered.library.entries.clone(), Arc::downgrade(self));
        if offered.commands_for.0 != entries || !offered.commands_for.1.ptr_eq(&this) {
            if let Some(old) = offered.commands.take() {
                old.dispose().await;
            }
            offered.commands = self.register_commands(agent, &entries)?;
            offered.commands_for = (entries.clone(), this);
        }
        Ok((entries, offered.library.problems.clone()))
    }

    fn register_commands(&self, agent: &Agent, entries: &[Entry]) -> Result<Option<Context>> {
        if entries.is_empty() {
            return Ok(None);
        }
        let (ctx, commands) = (agent.adopt(&self.ctx)?, agent.ctx.require::<Commands>()?);
        let taken = commands.list(agent);
        for entry in entries.iter().filter(|entry| entry.for_user) {
            // A repository must not change what `/permission` or `/trust` does.
            let is_taken = taken.iter().any(|command| command.name == entry.name);
            let name = format!("{}{}", if is_taken { "my:" } else { "" }, entry.name);
            let (invoked, description) = (entry.clone(), shorten(&entry.description, 120));
            let command = Command::new(&name, &description, move |agent, input| {
                invoke(invoked.clone(), agent, input)
            });
            if let Err(error) = commands.register(&ctx, command.usage(&entry.usage)) {
                tracing::warn!("/{name} is not offered: {error:#}");
            }
        }
        Ok(Some(ctx))
    }

    async fn update_catalog(self: &Arc<Self>, agent: &Arc<Agent>) -> Result<()> {
        let (mut skills, problems) = self.refresh(agent).await?;
        problems.iter().for_each(|problem| agent.warn_once(problem));
        skills.retain(|entry| entry.for_model);
        let tools = agent.ctx.require::<Tools>()?;
        let has_tool = || tools.schemas(agent).iter().any(|tool| tool.name == SkillTool::NAME);
        let text = if !skills.is_empty() && has_tool() {
            Some(catalog(&skills))
        } else {
            let said = agent.session.newest_from(Self::NAME);
            said.filter(|said| said.text() != NO_SKILLS).map(|_| NO_SKILLS.to_owned())
        };
        *agent.session.local::<Catalog>().0.lock() = text;
        Ok(())
    }

    async fn list(self: Arc<Self>, agent: Arc<Agent>) -> Result<CommandResult> {
        let (entries, problems) = self.refresh(&agent).await?;
        let line = |entry: &Entry| {
            let file = dsh_core::files::shown_path(&agent, entry.file.path());
            let description = markdown_text(&entry.description);
            format!("- {} {description} ({})", code_span(&entry.name), code_span(&file))
        };
        let problems = problems.iter().map(|problem| format!("- {problem}"));
        let lines: Vec<_> = entries.iter().map(line).chain(problems).collect();
        Ok(CommandResult::done(match lines.is_empty() {
            true => "There are none. Add `.agents/skills/<name>/SKILL.md` or \
                     `.agents/commands/<name>.md`."
                .to_owned(),
            false => lines.join("\n"),
        }))
    }
}

fn catalog(skills: &[Entry]) -> String {
    let mut text =
        "When a task fits one of these skills, load it with the `skill` tool before you \
                    start. This list replaces any earlier one."
            .to_owned();
    for Entry { name, description, .. } in skills {
        text += &format!("\n- {name}: {}", shorten(description, CATALOG_BYTES / skills.len()));
    }
    text
}

async fn load(skill: &Entry, agent: &Arc<Agent>, input: Option<&str>) -> Result<String> {
    let mut body = skill.body(&Shelf::of(agent).await).await?;
    if let Some(input) = input {
        body = body.replace("$ARGUMENTS", input);
    }
    let (text, folder) = (tagged("skill", "name", &skill.name, &body), skill.folder().display());
    Ok(format!("{text}\nFollow this skill. The files that it names are in {folder}."))
}

async fn invoke(entry: Entry, agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    let prompt = match entry.kind {
        Kind::Prompt => fill(&entry.body(&Shelf::of(&agent).await).await?, &input),
        Kind::Skill => {
            agent.inject(plugin_message("skill", load(&entry, &agent, Some(&input)).await?));
            format!("Use the skill {}. {input}", entry.name)
        }
    };
    agent.followup(message(Source::User, vec![Block::text(prompt.trim_end())]));
    Ok(CommandResult::done(""))
}

struct SkillTool(Arc<Skills>);

#[derive(Deserialize, JsonSchema)]
struct SkillArgs {
    name: String,
}

impl Tool for SkillTool {
    const NAME: &'static str = "skill";
    const DESCRIPTION: &'static str = "Load the instructions of a skill that was listed for you.";
    const ACCESS: Access = Access::Read;
    type Args = SkillArgs;

    async fn run(&self, call: &Arc<Call>, SkillArgs { name }: SkillArgs) -> Result<Output> {
        let (mut skills, _) = self.0.refresh(&call.agent).await?;
        skills.retain(|entry| entry.for_model);
        let Some(skill) = skills.iter().find(|skill| skill.name == name) else {
            let hint = suggest(&name, skills.iter().map(|skill| &skill.name));
            return Err(fail!("UNKNOWN_SKILL", "there is no skill `{name}` for you{hint}."));
        };
        Ok(Output::text(load(skill, &call.agent, None).await?))
    }
}
