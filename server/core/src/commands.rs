//! `ctx.commands`: slash commands. They run without a model turn, and the model never sees them.

use std::sync::Arc;

use anyhow::Result;
use dsh_kernel::{Context, Registry, contain, event, suggest};
use dsh_protocol::events::{CommandDone, CommandRun};
use dsh_protocol::session::{Choice, CommandInfo, CommandResult, Completion, CompletionKind};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use crate::agent::Agent;
use crate::{fail, new_id};

type Run = dyn Fn(Arc<Agent>, String) -> BoxFuture<'static, Result<CommandResult>> + Send + Sync;
type Arguments = dyn Fn(Arc<Agent>) -> BoxFuture<'static, Result<Vec<Choice>>> + Send + Sync;

pub struct Command {
    info: CommandInfo,
    run: Box<Run>,
    arguments: Option<Box<Arguments>>,
}

impl Command {
    /// `run` gets the trimmed text after the name. An error becomes a result that is not `ok`.
    pub fn new<F>(
        name: &str,
        description: &str,
        run: impl Fn(Arc<Agent>, String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<CommandResult>> + Send + 'static,
    {
        let info = CommandInfo {
            name: name.to_owned(),
            description: description.to_owned(),
            usage: String::new(),
        };
        Self { info, run: Box::new(move |agent, input| run(agent, input).boxed()), arguments: None }
    }

    pub fn usage(mut self, usage: &str) -> Self {
        self.info.usage = usage.to_owned();
        self
    }

    /// The whole command lines that completion offers.
    pub fn arguments<F>(mut self, choices: impl Fn(Arc<Agent>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<Choice>>> + Send + 'static,
    {
        self.arguments = Some(Box::new(move |agent| choices(agent).boxed()));
        self
    }
}

/// Completes the end of `typed` when it is not a command's name or argument.
pub struct Complete {
    pub agent: Arc<Agent>,
    /// The prompt up to the cursor.
    pub typed: String,
}
event!(Complete, "prompt/complete", Serial -> Vec<Completion>);

/// Somebody wants the agent's commands. A listener brings those that come from files up to date.
pub struct CommandsWanted {
    pub agent: Arc<Agent>,
}
event!(CommandsWanted, "commands/wanted", Parallel);

#[derive(Default)]
pub struct Commands {
    commands: Registry<Arc<Command>>,
}
crate::plain_registry!(Commands, "commands", "commands");

/// The name and the input of a command line.
pub fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix('/')?;
    let (name, input) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Some((name, input.trim()))
}

impl Commands {
    pub fn register(&self, ctx: &Context, command: Command) -> Result<()> {
        Ok(self.commands.insert(ctx, command.info.name.clone(), Arc::new(command))?)
    }

    pub fn list(&self, agent: &Agent) -> Vec<CommandInfo> {
        self.commands.values(&agent.ctx).iter().map(|command| command.info.clone()).collect()
    }

    /// Takes in the commands that files have gained or lost.
    pub async fn refresh(&self, agent: &Arc<Agent>) {
        if let Err(error) = agent.ctx.parallel(CommandsWanted { agent: agent.clone() }).await {
            tracing::error!("a listener of `commands/wanted` failed: {error:#}");
        }
    }

    /// Whether `line` runs a command, rather than being a prompt that starts with a path.
    pub async fn names_one(&self, agent: &Arc<Agent>, line: &str) -> bool {
        let Some((name, _)) = split(line) else { return false };
        self.find(agent, name).await.is_some()
    }

    async fn find(&self, agent: &Arc<Agent>, name: &str) -> Option<Arc<Command>> {
        if self.commands.get(&agent.ctx, name).is_none() {
            self.refresh(agent).await;
        }
        self.commands.get(&agent.ctx, name)
    }

    /// The command starts at once, and runs to its end even if the caller stops waiting.
    pub async fn run(&self, agent: &Arc<Agent>, line: &str) -> Result<CommandResult> {
        let Some((name, input)) = split(line) else {
            return Ok(CommandResult::failed("A command starts with `/`; /help lists them."));
        };
        let Some(command) = self.find(agent, name).await else {
            let hint = suggest(name, self.list(agent).into_iter().map(|info| info.name));
            return Ok(CommandResult::failed(format!(
                "There is no command /{name}{hint}; /help lists them."
            )));
        };
        let (command_id, line, input) =
            (new_id(), agent.without_keys(line), agent.without_keys(input));
        agent.session.append(&CommandRun { command_id: command_id.clone(), line: line.clone() });
        let (owner, (finish, finished)) = (agent.clone(), oneshot::channel());
        let mut running = async move {
            let result = contain(async { (command.run)(owner.clone(), input).await }).await;
            let result = result.unwrap_or_else(|error| CommandResult::failed(format!("{error:#}")));
            let text = if result.choices.is_empty() { result.text.clone() } else { String::new() };
            owner.session.append(&CommandDone { command_id, line, ok: result.ok, text });
            finish.send(result).ok();
            Ok(())
        }
        .boxed();
        if futures_util::poll!(&mut running).is_pending() {
            agent.ctx.spawn(running)?;
        }
        finished.await.map_err(|_| fail!("ABORTED", "the session closed while the command ran"))
    }

    /// `typed` is the prompt up to the cursor.
    pub async fn complete(&self, agent: &Arc<Agent>, typed: &str) -> Result<Vec<Completion>> {
        if typed == "/" {
            self.refresh(agent).await;
        }
        let own = match split(typed) {
            Some((name, _)) if typed.len() == name.len() + 1 => self.complete_name(agent, name),
            Some((name, input)) => self.complete_argument(agent, name, input).await?,
            None => Vec::new(),
        };
        if !own.is_empty() {
            return Ok(own);
        }
        let event = Complete { agent: agent.clone(), typed: typed.to_owned() };
        Ok(agent.ctx.serial(event).await?.unwrap_or_default())
    }

    fn complete_name(&self, agent: &Agent, typed: &str) -> Vec<Completion> {
        let mut matches = self.list(agent);
        matches.retain(|info| info.name.contains(typed));
        matches.sort_by_key(|info| !info.name.starts_with(typed));
        let completion = |info: CommandInfo| {
            let label = format!("/{}", info.name);
            Completion {
                insert_text: label.clone(),
                label,
                detail: info.description,
                kind: CompletionKind::Command,
                start: 0,
            }
        };
        matches.into_iter().map(completion).collect()
    }

    async fn complete_argument(
        &self,
        agent: &Arc<Agent>,
        name: &str,
        typed: &str,
    ) -> Result<Vec<Completion>> {
        let command = self.commands.get(&agent.ctx, name);
        let Some(arguments) = command.as_ref().and_then(|command| command.arguments.as_ref())
        else {
            return Ok(Vec::new());
        };
        let (typed, start) = (typed.to_lowercase(), name.encode_utf16().count() + 2);
        let completion = |choice: Choice| {
            let insert_text = split(&choice.line)?.1.to_owned();
            let matches = [&insert_text, &choice.label]
                .iter()
                .any(|text| text.to_lowercase().contains(&typed));
            let (label, detail, kind) =
                (choice.label, choice.description, CompletionKind::Argument);
            matches.then_some(Completion { label, detail, kind, insert_text, start })
        };
        Ok(arguments(agent.clone()).await?.into_iter().filter_map(completion).collect())
    }
}
