//! Puts chunks together into one assistant message.

use std::collections::{BTreeMap, HashSet};

use dsh_protocol::Failure;
use dsh_protocol::message::{Block, Message, Role, Source, ToolCall};
use dsh_protocol::model::{Chunk, Finish, ModelConfig, Usage};
use serde_json::Value;

use crate::new_id;

pub struct Reply {
    pub message: Message,
    pub usage: Option<Usage>,
    /// The reply hit the token limit.
    pub truncated: bool,
    /// Calls that were dropped from a truncated reply: their arguments may be cut short.
    pub dropped_calls: Vec<ToolCall>,
}

pub struct ReplyBuilder {
    provider: String,
    model: String,
    /// Each block with its replay state.
    blocks: BTreeMap<usize, (Block, Value)>,
    usage: Option<Usage>,
    finish: Option<Finish>,
}

impl ReplyBuilder {
    pub fn new(config: &ModelConfig) -> Self {
        let (provider, model) = (config.provider.clone(), config.model.clone());
        Self { provider, model, blocks: BTreeMap::new(), usage: None, finish: None }
    }

    pub fn push(&mut self, chunk: Chunk) {
        match chunk {
            Chunk::TextDelta { index, text: more } => {
                if let Block::Text { text } = self.block(index, Block::text("")) {
                    text.push_str(&more);
                }
            }
            Chunk::ReasoningDelta { index, text: more } => {
                if let Block::Reasoning { text } =
                    self.block(index, Block::Reasoning { text: String::new() })
                {
                    text.push_str(&more);
                }
            }
            Chunk::ToolCallDelta { index, id, name, arguments } => {
                if let Block::ToolCall(call) =
                    self.block(index, Block::ToolCall(ToolCall::default()))
                {
                    id.into_iter().for_each(|id| call.id = id);
                    name.into_iter().for_each(|name| call.name = name);
                    call.arguments.push_str(&arguments);
                }
            }
            Chunk::BlockEnd { index, block, replay_state } => {
                _ = self.blocks.insert(index, (block, replay_state))
            }
            Chunk::Usage { usage } => self.usage = Some(usage),
            Chunk::Finish { reason } => self.finish = Some(reason),
        }
    }

    fn block(&mut self, index: usize, empty: Block) -> &mut Block {
        &mut self.blocks.entry(index).or_insert((empty, Value::Null)).0
    }

    pub fn is_finished(&self) -> bool {
        self.finish.is_some()
    }

    pub fn finish(mut self) -> Result<Reply, Failure> {
        let truncated = match self.finish.take() {
            None => return Err(Failure::new("STREAM_CLOSED", "the model's reply broke off")),
            Some(Finish::Error { failure }) => return Err(failure),
            Some(Finish::MaxTokens) => true,
            Some(Finish::Stop | Finish::ToolCalls) if self.blocks.is_empty() => {
                return Err(Failure::new("EMPTY_RESPONSE", "the model's reply was empty"));
            }
            Some(Finish::Stop | Finish::ToolCalls) => false,
        };
        let (mut dropped_calls, mut ids) = (Vec::new(), HashSet::new());
        self.blocks.retain(|_, (block, _)| {
            let Block::ToolCall(call) = block else { return true };
            // A result must name exactly one call.
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = format!("call_{}", new_id());
            }
            dropped_calls.extend(truncated.then(|| call.clone()));
            !truncated
        });
        Ok(Reply { usage: self.usage, message: self.into_message(), truncated, dropped_calls })
    }

    /// The text and reasoning of a cancelled reply, if there is any.
    pub fn interrupted(mut self) -> Option<Reply> {
        self.blocks.retain(|_, (block, replay_state)| {
            // Providers take their own state back only with the whole reply.
            *replay_state = Value::Null;
            matches!(block, Block::Text { text } | Block::Reasoning { text } if !text.trim().is_empty())
        });
        let (usage, has_text) = (self.usage, !self.blocks.is_empty());
        has_text.then(|| Reply {
            usage,
            message: self.into_message(),
            truncated: false,
            dropped_calls: Vec::new(),
        })
    }

    fn into_message(self) -> Message {
        let (content, mut replay_state): (Vec<_>, Vec<_>) = self.blocks.into_values().unzip();
        if replay_state.iter().all(Value::is_null) {
            replay_state.clear();
        }
        let source = Source::Model { provider: self.provider, model: self.model, replay_state };
        Message { role: Role::Assistant, ..crate::session::message(source, content) }
    }
}
