//! The session of an editor that has no plugin, driven by `workspace/executeCommand`.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use dsh_core::agent::{Agent, Agents, Receipt};
use dsh_core::commands::Commands;
use dsh_core::files::path_of_uri;
use dsh_core::review::Review;
use dsh_core::session::{StoredSession, export};
use dsh_core::text::plain_text;
use dsh_protocol::events::{CancelCause, TurnEndReason};
use dsh_protocol::review::ResolveParams;
use dsh_protocol::session::{AgentStatus, Content, ContentBlock, ExportFormat};
use lsp_types::{CodeActionParams, Command, ExecuteCommandParams, MessageType};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::actions::{self, Situation};
use super::editor::Connection;
use super::window::Window;
use crate::methods::agent::user_message;

pub(super) struct Stock {
    editor: Arc<Connection>,
    window: Window,
    /// Started by the first prompt.
    agent: Mutex<Option<Arc<Agent>>>,
}

impl Stock {
    pub(super) fn new(editor: Arc<Connection>) -> Arc<Self> {
        Arc::new(Self { window: Window::new(editor.clone()), editor, agent: Mutex::default() })
    }

    pub(super) async fn actions(&self, params: &CodeActionParams) -> Result<Vec<Command>> {
        let uri = params.text_document.uri.to_string();
        let path = path_of_uri(&uri).map(|path| path.canonicalize().unwrap_or(path));
        let Some(path) = path else { return Ok(Vec::new()) };
        let buffer = self.editor.documents().and_then(|documents| documents.buffer(&path));
        let line = buffer.and_then(|buffer| {
            buffer.text.get_line(params.range.start.line as usize).map(String::from)
        });
        let agent = self.agent.lock().await.clone();
        let mut hunks = Vec::new();
        if let Some(agent) = &agent
            && let Some(review) = agent.ctx.lookup::<dyn Review>()
        {
            hunks.extend(
                review.list(agent, Some(&[uri])).await?.into_iter().flat_map(|file| file.hunks),
            );
        }
        let situation = Situation {
            line: line.unwrap_or_default(),
            hunks,
            is_running: agent.as_ref().is_some_and(|agent| agent.status() == AgentStatus::Running),
            has_session: agent.is_some(),
        };
        Ok(actions::offer(params, &situation))
    }

    /// A prompt returns once it is queued, since editors time their requests out.
    pub(super) async fn execute(self: &Arc<Self>, params: ExecuteCommandParams) -> Result<()> {
        let result = self.dispatch(params).await;
        // Some editors only log a command's error.
        if let Err(error) = &result {
            self.window.say(MessageType::ERROR, &format!("{error:#}")).await?;
        }
        result
    }

    async fn dispatch(self: &Arc<Self>, params: ExecuteCommandParams) -> Result<()> {
        let ExecuteCommandParams { command, mut arguments, .. } = params;
        match &*command {
            actions::PROMPT => self.prompt(arguments, false).await,
            actions::EXPLAIN => {
                arguments.insert(0, "Explain the attached code. Change nothing.".into());
                self.prompt(arguments, true).await
            }
            actions::KEEP => self.resolve("keep", arguments).await,
            actions::REJECT => self.resolve("reject", arguments).await,
            actions::STOP => self.agent().await.map(|agent| _ = agent.cancel(CancelCause::User)),
            actions::CHAT => {
                let agent = self.agent().await?;
                let (header, events) = (agent.session.header.clone(), agent.session.all_events());
                let stored = StoredSession { header, events, damage: None };
                self.window.show_page(&export(&agent.ctx, &stored, ExportFormat::Markdown)?).await
            }
            actions::NEW => {
                if let Some(agent) = self.agent.lock().await.take() {
                    agent.dispose().await;
                }
                self.window.say(MessageType::INFO, "The next prompt starts a new session.").await
            }
            _ => bail!("there is no command `{command}`; dsh has {}", actions::COMMANDS.join(", ")),
        }
    }

    async fn agent(&self) -> Result<Arc<Agent>> {
        let (client, mut slot) = (&self.editor.client, self.agent.lock().await);
        let agent = match &*slot {
            Some(agent) => agent.clone(),
            None => {
                let cwd =
                    client.roots().into_iter().next().map_or_else(std::env::current_dir, Ok)?;
                slot.insert(client.ctx.require::<Agents>()?.create(&cwd).await?).clone()
            }
        };
        agent.set_other_roots(
            client.roots().into_iter().filter(|root| root != agent.session.cwd()).collect(),
        );
        Ok(agent)
    }

    /// The arguments are words, and `{uri, range?}` objects to attach.
    async fn prompt(self: &Arc<Self>, arguments: Vec<Value>, wants_page: bool) -> Result<()> {
        let (places, words): (Vec<_>, Vec<_>) = arguments.into_iter().partition(Value::is_object);
        let words =
            words.iter().map(|word| word.as_str().map_or_else(|| word.to_string(), str::to_owned));
        let text = words.collect::<Vec<_>>().join(" ");
        let (this, agent) = (self.clone(), self.agent().await?);
        if text.starts_with('/') {
            return self.run_slash_command(&agent, &text).await;
        }
        let mut blocks = vec![ContentBlock::Text { text }];
        for place in places {
            let place = serde_json::from_value(place).context("an attachment is {uri, range}")?;
            blocks.push(ContentBlock::File(place));
        }
        let from = agent.session.next_seq();
        let receipt = agent.followup(user_message(Content::Blocks(blocks))?);
        let follow = async move { this.follow(&agent, from, receipt, wants_page).await };
        Ok(self.editor.client.ctx.spawn(follow)?)
    }

    async fn follow(
        &self,
        agent: &Agent,
        from: u64,
        receipt: Receipt,
        wants_page: bool,
    ) -> Result<()> {
        let outcome = self.window.with_progress(agent, from, receipt.outcome()).await;
        let answer = &outcome.result.text;
        match &outcome.result.reason {
            TurnEndReason::Completed if wants_page => self.window.show_page(answer).await,
            TurnEndReason::Completed => self.window.tell(answer).await,
            TurnEndReason::Error { error } => {
                self.window.say(MessageType::ERROR, &error.message).await
            }
            TurnEndReason::Blocked { reason } => {
                self.window.say(MessageType::WARNING, reason).await
            }
            TurnEndReason::MaxTokens => {
                self.window.say(MessageType::WARNING, "The reply reached the token limit.").await
            }
            TurnEndReason::Aborted { .. } | TurnEndReason::Interrupted => {
                self.window.say(MessageType::INFO, "Stopped.").await
            }
        }
    }

    async fn run_slash_command(&self, agent: &Arc<Agent>, line: &str) -> Result<()> {
        let result = agent.ctx.require::<Commands>()?.run(agent, line).await?;
        if !result.ok {
            bail!("{}", plain_text(&result.text));
        }
        let choices =
            result.choices.iter().map(|choice| format!("\n- `{}` {}", choice.line, choice.label));
        self.window.tell(&(result.text + &choices.collect::<String>())).await
    }

    /// The argument is `{hunkIds}` or `{uri}`. With none, every hunk is meant.
    async fn resolve(&self, action: &str, arguments: Vec<Value>) -> Result<()> {
        let agent = self.agent().await?;
        let mut params = arguments.into_iter().next().unwrap_or(json!({}));
        let fields = params.as_object_mut().context("the argument is {hunkIds} or {uri}")?;
        fields.extend([("sessionId".into(), agent.id().into()), ("action".into(), action.into())]);
        let params: ResolveParams = serde_json::from_value(params)?;
        let resolved = agent.ctx.require::<dyn Review>()?.resolve(&agent, params).await?;
        if !resolved.problems.is_empty() {
            return self.window.say(MessageType::WARNING, &resolved.problems.join(" ")).await;
        }
        let verb = if action == "keep" { "kept" } else { "rejected" };
        self.window.say(MessageType::INFO, &format!("Changes {verb}: {}.", resolved.resolved)).await
    }
}
