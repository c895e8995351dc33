//! The prompts and the model's replies of a stored session.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use dsh_core::fail;
use dsh_core::launch::Launch;
use dsh_core::session::{Persistence, timeline};
use dsh_core::subagents::SubagentStarted;
use dsh_kernel::Context;
use dsh_protocol::events::{
    AssistantMessage, LOG_VERSION, SessionEvent, SessionHeader, TurnEnd, UserMessage,
};
use dsh_protocol::message::{Block, Message, Source};

pub(super) const EMBEDDED: &str = "embedded:";

#[derive(Default)]
pub(super) struct Recording {
    /// One for each run of replies that ends with a reply without calls.
    pub(super) prompts: Vec<Message>,
    pub(super) replies: Vec<Vec<Block>>,
    pub(super) subagents: Vec<SubagentStarted>,
}

impl Recording {
    /// `name` is a stored session's id, or the path of a `.jsonl` file.
    pub(super) async fn load(ctx: &Context, name: &str) -> Result<Self> {
        let events = if let Some(path) = name.strip_prefix(EMBEDDED) {
            let bytes = ctx.require::<Launch>()?.embedded.file(path);
            parse(bytes.with_context(|| format!("no file {path} is built in"))?)
        } else if name.ends_with(".jsonl") {
            async { parse(&tokio::fs::read(name).await?) }.await
        } else {
            let stored = ctx.require::<dyn Persistence>()?.read(name).await?;
            stored.damage.map_or(Ok(stored.events), |damage| Err(damage.into()))
        };
        Ok(Self::of(&events.with_context(|| format!("cannot replay {name}"))?))
    }

    fn of(events: &[Arc<SessionEvent>]) -> Self {
        let (mut recording, mut prompt) = (Self::default(), None::<Message>);
        for event in timeline(events) {
            if let Some(UserMessage(message)) = event.parse() {
                // What a plugin said serves as the prompt only where the user said nothing.
                let is_typed = |message: &Message| message.source == Source::User;
                if is_typed(&message) || !prompt.as_ref().is_some_and(is_typed) {
                    prompt = Some(message);
                }
            } else if let Some(AssistantMessage { message, .. }) = event.parse()
                && !message.content.is_empty()
            {
                let prompt = prompt.take().filter(|_| !recording.owes_reply());
                recording.prompts.extend(prompt);
                recording.replies.push(message.content);
            } else if let Some(started) = event.parse() {
                recording.subagents.push(started);
            } else if event.is::<TurnEnd>() {
                recording.end_turn();
                prompt = None;
            }
        }
        recording.end_turn();
        recording
    }

    fn owes_reply(&self) -> bool {
        self.replies.last().into_iter().flatten().any(|block| matches!(block, Block::ToolCall(_)))
    }

    /// A turn that was stopped must not run on into the replies of the next.
    fn end_turn(&mut self) {
        if self.owes_reply() {
            self.replies.push(vec![Block::text("(The recorded turn ended here.)")]);
        }
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<Arc<SessionEvent>>> {
    let text = dsh_kernel::config_file::decode(bytes, "the file")?;
    let mut lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let damaged = |number, error| fail!("SESSION_DAMAGED", "line {number} is not valid: {error}");
    let (first, number) = lines.next().context("the file is empty")?;
    let header: SessionHeader =
        serde_json::from_str(first).map_err(|error| damaged(number, error))?;
    anyhow::ensure!(header.version == LOG_VERSION, "it has another format version; update dsh");
    let event = |(line, number)| serde_json::from_str(line).map_err(|error| damaged(number, error));
    lines.map(event).collect()
}
