//! `/resume`, `/export` and `/delete`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use dsh_core::agent::{Agent, Agents};
use dsh_core::commands::{Command, Commands};
use dsh_core::presets::preset_of;
use dsh_core::session::{Persistence, Sessions, age, export};
use dsh_core::text::{code_span, markdown_text};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::events::{CommandDone, CommandRun, Notice};
use dsh_protocol::session::{
    Choice, ClientAction, CommandResult, ExportFormat, ListParams, SessionSummary,
};
use dsh_protocol::view::Level;
use url::Url;

const MAX_CHOICES: usize = 100;
const CONFIRMED: &str = "--yes";
const DECLINED: &str = "--no";

pub(super) struct StoreCommands;

impl Plugin for StoreCommands {
    const NAME: &'static str = "session-store-commands";
    const NEEDS: &'static [&'static str] = &[Commands::KEY, <dyn Persistence>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let owner = ctx.clone();
        let delete = move |agent, input| delete(owner.clone(), agent, input);
        let commands = [
            Command::new("resume", "Find an earlier session and go on with it", resume)
                .usage("[words|id]"),
            Command::new("export", "Save this session as Markdown or JSONL", save)
                .usage("[file.md|file.jsonl]"),
            Command::new("delete", "Delete a session for good", delete)
                .usage("[id]")
                .arguments(|agent| async move { choices(&agent, "delete", "").await }),
        ];
        let registry = ctx.get::<Commands>()?;
        commands.into_iter().try_for_each(|command| registry.register(ctx, command))
    }
}

/// This folder's sessions, or those of any folder that match `query`.
async fn choices(agent: &Agent, command: &str, query: &str) -> Result<Vec<Choice>> {
    let here = &agent.session.header.cwd;
    let (cwd, query) = (query.is_empty().then(|| here.clone()), Some(query.to_owned()));
    let params = ListParams { cwd, query, cursor: None, limit: Some(MAX_CHOICES) };
    let listed = agent.ctx.require::<dyn Persistence>()?.list(params).await?;
    let choice = |SessionSummary { session_id, title, cwd, updated_at, snippet }| {
        let details = [Some(age(updated_at)), (cwd != *here).then_some(cwd), snippet];
        Choice {
            label: title,
            description: details.into_iter().flatten().collect::<Vec<_>>().join(" · "),
            line: format!("/{command} {session_id}"),
            current: session_id == agent.id(),
        }
    };
    Ok(listed.sessions.into_iter().map(choice).collect())
}

async fn resume(agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    if !input.is_empty() && agent.ctx.require::<dyn Persistence>()?.ids().await?.contains(&input) {
        return Ok(CommandResult::done("").then(ClientAction::OpenSession { session_id: input }));
    }
    let choices = choices(&agent, "resume", &input).await?;
    Ok(match (choices.is_empty(), input.is_empty()) {
        (false, _) => CommandResult::choose("Resume a session", choices),
        (true, true) => CommandResult::done(
            "This folder has no sessions yet; `/resume <words>` searches all folders.",
        ),
        (true, false) => CommandResult::done(format!("No session mentions {}.", code_span(&input))),
    })
}

async fn save(agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    let named = match (input.as_str(), input.strip_prefix("~/").zip(std::env::home_dir())) {
        ("", _) => PathBuf::from(format!("dsh-{}.md", agent.id())),
        (_, Some((rest, home))) => home.join(rest),
        (path, None) => PathBuf::from(path),
    };
    let path = agent.session.cwd().join(named);
    let is_jsonl = path.extension().is_some_and(|extension| extension == "jsonl");
    let format = if is_jsonl { ExportFormat::Jsonl } else { ExportFormat::Markdown };
    let mut stored = agent.ctx.require::<Sessions>()?.read(agent.id()).await?;
    stored.events.pop_if(|event| event.is::<CommandRun>());
    let (text, target) = (export(&agent.ctx, &stored, format)?, path.clone());
    let shown = code_span(&path.to_string_lossy());
    let written = tokio::task::spawn_blocking(move || write_new(&target, &text)).await?;
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => anyhow!("{shown} exists; name another file: `/export <file>`."),
        kind => anyhow!("Cannot write {shown}: {kind}."),
    })?;
    let uri = Url::from_file_path(&path).ok().context("the path is not absolute")?.into();
    Ok(CommandResult::done(format!("Exported to {shown}.")).then(ClientAction::OpenFile { uri }))
}

/// Writes an owner-only file, whole or not at all, where there is none.
fn write_new(path: &Path, text: &str) -> std::io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    draft.persist_noclobber(path)?;
    Ok(())
}

async fn delete(owner: Context, agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    if input == DECLINED {
        return Ok(CommandResult::done(""));
    }
    let confirmed = input.strip_suffix(CONFIRMED).map(str::trim_end);
    let id = Some(confirmed.unwrap_or(&input)).filter(|id| !id.is_empty()).unwrap_or(agent.id());
    if confirmed.is_none() {
        let choice =
            |label: &str, line| Choice { label: label.to_owned(), line, ..Choice::default() };
        let which =
            if id == agent.id() { "this session".to_owned() } else { format!("session {id}") };
        let choices = vec![
            choice("Keep it", format!("/delete {DECLINED}")),
            choice("Delete it", format!("/delete {id} {CONFIRMED}")),
        ];
        return Ok(CommandResult::choose(format!("Delete {which} for good?"), choices));
    }
    let agents = agent.ctx.require::<Agents>()?;
    if id != agent.id() {
        agents.delete(id).await?;
        return Ok(CommandResult::done(format!("Deleted session {}.", code_span(id))));
    }
    let successor = agents.create_like(&agent, &preset_of(&agent.session)).await?;
    let session_id = successor.id().to_owned();
    owner.spawn(delete_once_answered(agents, agent.session.next_seq(), agent, successor))?;
    Ok(CommandResult::done("").then(ClientAction::OpenSession { session_id }))
}

/// A command runs within its session, so deleting that session at once would cut off the answer.
async fn delete_once_answered(
    agents: Arc<Agents>,
    from: u64,
    agent: Arc<Agent>,
    successor: Arc<Agent>,
) -> Result<()> {
    let mut next = from;
    while agent.session.newest_event::<CommandDone>().is_none_or(|done| done.seq < from) {
        agent.session.reached(next).await;
        next += 1;
    }
    if let Err(error) = agents.delete(agent.id()).await {
        let text = format!("The session was not deleted: {}", markdown_text(&format!("{error:#}")));
        successor.session.append(&Notice { level: Level::Error, text });
    }
    Ok(())
}
