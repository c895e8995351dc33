//! Asks the model for notes that can stand in for the oldest messages.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::compaction::{CompactionSummary, text_tokens};
use dsh_core::llm::{Llm, Reply, stated_window};
use dsh_core::session::{LoggedMessage, Purpose, Request, plugin_message};
use dsh_core::{Failure, fail, failure_of};
use dsh_protocol::message::{Block, Source};
use dsh_protocol::model::{ModelConfig, RequestHeader};

use super::budget::Budget;
use super::overflow::OVERFLOW;
use super::prune::{cut, within};
use crate::turn::RetryPolicy;

const PLUGIN: &str = "compaction";
const UNUSABLE: &str = "UNUSABLE_SUMMARY";
/// A transcript is plain text, so it also leaves out an image or a call that the provider refuses.
const MENDED_BY_A_TRANSCRIPT: [&str; 3] = [UNUSABLE, "EMPTY_RESPONSE", "INVALID_REQUEST"];
const MAX_ATTEMPTS: usize = 3;
/// Leaves a thinking model room to think before it writes.
const MAX_REPLY: u64 = 32_768;

const INSTRUCTION: &str = "\
The conversation above is about to be removed from your context. Write the notes that you will \
need to carry on without it. Do not call a tool, and do not continue the task. Cover:
- what the user wants, and every rule or preference that they stated
- the files that matter, by exact path, and what was changed in each
- what was learned, including errors and what did or did not fix them
- what is done, what is still open, and the very next action
Fold in any earlier notes. Keep names, commands and figures exact. Reply with the notes alone";

const PREAMBLE: &str = "Earlier messages were removed to save context. These are your notes on \
them. Carry on from here, and read a file again before you rely on its text.";

pub(super) struct Summarizer<'a> {
    pub(super) agent: &'a Agent,
    pub(super) config: &'a ModelConfig,
    pub(super) budget: Budget,
    /// What the user asked the notes to dwell on.
    pub(super) focus: &'a str,
    /// The user's newest prompt, when it is among the messages that go.
    pub(super) prompt: Option<String>,
}

impl Summarizer<'_> {
    /// The first attempt repeats the conversation's own prefix, which the provider has cached. If
    /// that is too long or yields no notes, the next ones send a transcript that is cut to fit.
    pub(super) async fn summarize(&self, span: &[Arc<LoggedMessage>]) -> Result<CompactionSummary> {
        let span_tokens = span.iter().map(|message| message.tokens()).sum();
        let mut window = self.budget.window;
        let mut request = match self.as_continuation(span, span_tokens)? {
            Some(request) => request,
            None => self.as_transcript(span, window)?,
        };
        for _ in 1..MAX_ATTEMPTS {
            let error = match self.ask(request, span_tokens).await {
                Ok(summary) => return Ok(summary),
                Err(error) => error,
            };
            match error.downcast_ref::<Failure>() {
                Some(failure) if failure.code == OVERFLOW => {
                    window = stated_window(failure).unwrap_or(window / 2).min(window) * 2 / 3;
                }
                Some(failure) if MENDED_BY_A_TRANSCRIPT.contains(&&*failure.code) => {}
                _ => return Err(error),
            }
            request = self.as_transcript(span, window)?;
        }
        self.ask(request, span_tokens).await
    }

    fn instruction(&self) -> String {
        let words = (self.budget.summary() / 2).min(2000);
        match self.focus {
            "" => format!("{INSTRUCTION}, in at most {words} words."),
            focus => format!("{INSTRUCTION}, in at most {words} words. The user adds: {focus}"),
        }
    }

    /// The model's settings, with as long a reply as `free` tokens allow.
    fn config_within(&self, free: u64) -> Result<ModelConfig> {
        let info = self.agent.ctx.require::<Llm>()?.info(&self.agent.ctx, self.config);
        let max_tokens = free.min(MAX_REPLY).min(info.max_output_tokens.unwrap_or(MAX_REPLY));
        Ok(ModelConfig { max_tokens: Some(max_tokens.max(16)), ..self.config.clone() })
    }

    fn as_continuation(&self, span: &[Arc<LoggedMessage>], tokens: u64) -> Result<Option<Request>> {
        let instruction = self.instruction();
        let used = self.budget.header + tokens + text_tokens(&instruction);
        let free = (self.budget.window * 19 / 20).saturating_sub(used);
        if free < self.budget.summary() {
            return Ok(None);
        }
        let logged = self.agent.session.request_header(RequestHeader::clone).unwrap_or_default();
        let header = RequestHeader {
            config: self.config_within(free / 2 + self.budget.summary() / 2)?,
            ..logged
        };
        Request::side(Purpose::Compaction, header, span, plugin_message(PLUGIN, instruction))
            .map(Some)
    }

    fn as_transcript(&self, span: &[Arc<LoggedMessage>], window: u64) -> Result<Request> {
        let entries: Vec<_> =
            span.iter().map(|message| transcribe(message, self.budget.old_result())).collect();
        let entries = entries.join("\n\n");
        // The start holds the task or the earlier notes, and the end holds the work in hand.
        let transcript = cut(&entries, window / 2, 0.35);
        let text =
            format!("<conversation>\n{transcript}\n</conversation>\n\n{}", self.instruction());
        let header =
            RequestHeader { config: self.config_within(window / 5)?, ..Default::default() };
        Request::side(Purpose::Compaction, header, &[], plugin_message(PLUGIN, text))
    }

    /// Waits out a rate limit or an outage, as a turn's request does.
    async fn complete(&self, request: Request) -> Result<Reply> {
        let (llm, policy) =
            (self.agent.ctx.require::<Llm>()?, self.agent.ctx.lookup::<RetryPolicy>());
        let mut retry = 0;
        loop {
            let error = match llm.complete(self.agent, request.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            retry += 1;
            let failure =
                Some(failure_of(&error)).filter(|it| !MENDED_BY_A_TRANSCRIPT.contains(&&*it.code));
            let delay_ms =
                policy.as_ref().zip(failure).and_then(|(policy, it)| policy.delay_ms(&it, retry));
            tokio::time::sleep(Duration::from_millis(delay_ms.ok_or(error)?)).await;
        }
    }

    async fn ask(&self, request: Request, span_tokens: u64) -> Result<CompactionSummary> {
        let reply = self.complete(request).await?;
        let notes = reply.message.text();
        let flaws = [
            (reply.truncated, "was cut off"),
            (reply.message.tool_calls().next().is_some(), "was a tool call"),
            (notes.trim().is_empty(), "was empty"),
            (text_tokens(&notes) >= span_tokens, "was no shorter than the messages"),
        ];
        if let Some((_, flaw)) = flaws.iter().find(|(is_present, _)| *is_present) {
            return Err(fail!(UNUSABLE, "the model's summary {flaw}"));
        }
        let mut text = format!("{PREAMBLE}\n\n{}", notes.trim());
        if let Some(prompt) = &self.prompt {
            let prompt = within(prompt, self.budget.summary() / 2);
            text += &format!("\n\nThe user's latest message was:\n{prompt}");
        }
        let ModelConfig { provider, model, .. } = self.config.clone();
        Ok(CompactionSummary {
            message: plugin_message(PLUGIN, text),
            provider,
            model,
            usage: reply.usage,
        })
    }
}

fn transcribe(message: &LoggedMessage, limit: u64) -> String {
    let describe = |block: &Block| match block {
        Block::Text { text } => Some(text.clone()),
        Block::Reasoning { .. } => None,
        Block::Image(_) => Some("(an image)".to_owned()),
        Block::ToolCall(call) => {
            Some(format!("Calls {} {}", call.name, within(&call.arguments, limit)))
        }
        Block::ToolResult { .. } => Some(within(&message.text(), limit).into_owned()),
    };
    let speaker = match message.source {
        Source::User => "user",
        Source::Plugin { .. } => "context",
        Source::Tool { .. } => "tool result",
        Source::Model { .. } => "you",
    };
    let parts: Vec<_> = message.content.iter().filter_map(describe).collect();
    format!("[{speaker}]\n{}", parts.join("\n"))
}
