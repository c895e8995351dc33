//! Runs one task with no server: progress on stderr, the answer on stdout.

mod progress;
mod structured;

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use dsh_core::agent::events::TurnEnded;
use dsh_core::agent::{Agent, Agents};
use dsh_core::commands::Commands;
use dsh_core::goals::{GoalStatus, Goals};
use dsh_core::launch::{Flags, Launch, Stopping};
use dsh_core::llm::Llm;
use dsh_kernel::{Context, Plugin, Service};
use dsh_protocol::events::{CancelCause, TurnEndReason};
use dsh_protocol::session::{ClientAction, Content};
use dsh_wire::MAX_FRAME_BYTES;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;

use crate::methods::agent::user_message;
use progress::Progress;
use structured::Submit;

const PIPE_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct OneShot;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// The task, when the command line gives none.
    task: Option<String>,
    /// Printed on stderr first.
    intro: Option<String>,
    /// Work in a temporary folder that holds these files, instead of the current one.
    scratch: Option<BTreeMap<PathBuf, String>>,
}

impl Plugin for OneShot {
    const NAME: &'static str = "one-shot";
    const NEEDS: &'static [&'static str] = &[Launch::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        Launch::open_door(ctx, 2, |ctx, flags| async move {
            run(&ctx, &flags, config).await.map(|completed| (!completed).into())
        })
    }
}

/// Returns whether the task completed.
async fn run(ctx: &Context, flags: &Flags, config: Config) -> Result<bool> {
    let task = match flags.task.clone().or(config.task) {
        Some(task) if task != "-" && flags.task.is_some() => with_piped_input(task).await?,
        Some(task) if task != "-" => task,
        _ => task_from_stdin().await?,
    };
    ensure!(!task.trim().is_empty(), "the task is empty; pass it as an argument or on stdin");
    config.intro.inspect(|intro| eprintln!("{}", intro.trim_end()));
    let submit = flags.output_schema.as_deref().map(Submit::read).transpose()?;
    let agents = ctx.require::<Agents>()?;
    let agent = match (&flags.resume, config.scratch) {
        (Some(id), _) => agents.resume(id).await?,
        (None, Some(files)) => agents.create(&scratch_folder(ctx, files)?).await?,
        (None, None) => {
            agents
                .create(&std::path::absolute(flags.cwd.as_deref().unwrap_or(".".as_ref()))?)
                .await?
        }
    };
    let progress = Progress::follow(ctx, &agent, flags.json)?;
    if let Some(model) = &flags.model {
        agent.ctx.require::<Llm>()?.select(&agent, model)?;
    }
    let interrupted = agent.clone();
    ctx.with_priority(-1).on_parallel(move |_: Arc<Stopping>| {
        interrupted.cancel(CancelCause::User);
        async { Ok(()) }
    })?;
    submit.iter().try_for_each(|submit| submit.offer(&agent))?;
    let (mut completed, mut answer) = work(&agent, task).await?;
    if let Some(submit) = submit {
        answer = submit.answer().filter(|_| completed).unwrap_or_default();
        if completed && answer.is_empty() {
            eprintln!("dsh: the model gave no answer that fits --output-schema");
            completed = false;
        }
    }
    let printed = progress.finish(&answer).inspect_err(|error| eprintln!("dsh: {error:#}"));
    Ok(completed && printed.is_ok())
}

/// A task that names a slash command runs that command.
async fn work(agent: &Arc<Agent>, task: String) -> Result<(bool, String)> {
    let registry = agent.ctx.require::<Commands>()?;
    let blocked = || {
        let goal = agent.ctx.lookup::<dyn Goals>()?.get(agent);
        goal.filter(|goal| goal.status == GoalStatus::Blocked)
    };
    let blocked_before = blocked();
    let mut outcome = (true, String::new());
    let last_turn = Arc::new(parking_lot::Mutex::new(None));
    let seen = last_turn.clone();
    agent.ctx.on(move |ended: &TurnEnded| *seen.lock() = Some(ended.outcome.clone()))?;
    if registry.names_one(agent, &task).await {
        let result = registry.run(agent, &task).await?;
        let choices =
            result.choices.iter().map(|choice| format!("\n{}\t{}", choice.line, choice.label));
        let opened = result.actions.iter().filter_map(|action| match action {
            ClientAction::OpenSession { session_id } => Some(format!("\n{session_id}")),
            _ => None,
        });
        let text = result.text + &choices.chain(opened).collect::<String>();
        outcome = (result.ok, text.trim_start().to_owned());
    } else {
        agent.followup(user_message(Content::Text(task))?);
    }
    agent.idle().await;
    if let Some(turn) = last_turn.lock().take() {
        outcome = (turn.result.reason == TurnEndReason::Completed, turn.result.text.clone());
    }
    if let Some(goal) = blocked().filter(|goal| blocked_before.as_ref() != Some(goal)) {
        eprintln!("dsh: the goal is blocked: {}", goal.note.escape_debug());
        outcome.0 = false;
    }
    Ok(outcome)
}

/// As in `git diff | dsh "Review this"`.
async fn with_piped_input(task: String) -> Result<String> {
    if !is_stdin_redirected() {
        return Ok(task);
    }
    let mut reading = pin!(task_from_stdin());
    let input = match tokio::time::timeout(PIPE_PATIENCE, &mut reading).await {
        Ok(input) => input?,
        Err(_) => {
            eprintln!("dsh: reading stdin to its end; if it holds no input, add `< /dev/null`");
            reading.await?
        }
    };
    Ok(if input.is_empty() { task } else { format!("{task}\n\n{input}") })
}

/// A pipe or a file. A socket is what some programs hand to every child, and never close.
#[cfg(unix)]
fn is_stdin_redirected() -> bool {
    use std::os::fd::AsFd;
    use std::os::unix::fs::FileTypeExt;
    let stdin = std::io::stdin().as_fd().try_clone_to_owned().map(std::fs::File::from);
    let kind = stdin.and_then(|stdin| stdin.metadata()).map(|metadata| metadata.file_type());
    kind.is_ok_and(|kind| kind.is_fifo() || kind.is_file())
}

#[cfg(not(unix))]
fn is_stdin_redirected() -> bool {
    !std::io::stdin().is_terminal()
}

async fn task_from_stdin() -> Result<String> {
    ensure!(
        !std::io::stdin().is_terminal(),
        "there is no task; pass it as an argument or on stdin"
    );
    let mut bytes = Vec::new();
    tokio::io::stdin().take(MAX_FRAME_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    ensure!(bytes.len() <= MAX_FRAME_BYTES, "the task is over the limit of 64 MiB");
    Ok(dsh_kernel::config_file::decode(&bytes, "the task on stdin")?.trim_end().to_owned())
}

fn scratch_folder(ctx: &Context, files: BTreeMap<PathBuf, String>) -> Result<PathBuf> {
    let folder = tempfile::Builder::new().prefix("dsh-scratch-").tempdir()?;
    for (name, text) in files {
        ensure!(
            name.is_relative(),
            "the scratch file {} must have a relative path",
            name.display()
        );
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().context("a scratch file needs a name")?)?;
        std::fs::write(path, text)?;
    }
    let path = folder.path().to_owned();
    ctx.defer(async move { drop(folder) })?;
    Ok(path)
}
