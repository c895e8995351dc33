//! Reads a streamed message.

use std::collections::HashMap;

use dsh_core::Failure;
use dsh_protocol::message::Block;
use dsh_protocol::model::{Chunk, Finish, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{Decoder, broken_off, filled, stopped_by_provider};
use crate::transport::{malformed, reported};

/// The fields of every type of event: a tagged enum would parse each event twice.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    index: usize,
    delta: Delta,
    content_block: Value,
    message: Value,
    usage: Value,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

enum OpenBlock {
    Thinking {
        text: String,
        signature: String,
    },
    /// With the arguments that it started with, which count unless others are streamed.
    Call(Option<String>),
}

#[derive(Default)]
pub(super) struct MessagesDecoder {
    /// What the reply's signatures are bound to.
    prefix: String,
    open: HashMap<usize, OpenBlock>,
    usage: Option<Usage>,
    stop_reason: Option<String>,
}

impl Decoder for MessagesDecoder {
    fn decode(&mut self, data: &str, chunks: &mut Vec<Chunk>) -> Result<Option<Finish>, Failure> {
        let event: Event = serde_json::from_str(data).map_err(malformed)?;
        if let Some(error) = event.error {
            return Err(reported(&error));
        }
        match event.kind.as_str() {
            "message_start" => self.take_usage(&event.message["usage"]),
            "content_block_start" => chunks.extend(self.start(event.index, &event.content_block)),
            "content_block_delta" => chunks.extend(self.extend(event.index, event.delta)),
            "content_block_stop" => chunks.extend(self.stop(event.index)),
            "message_delta" => {
                self.take_usage(&event.usage);
                self.stop_reason = event.delta.stop_reason.or(self.stop_reason.take());
            }
            "message_stop" => {
                chunks.extend(self.usage.map(|usage| Chunk::Usage { usage }));
                return self.finish().map(Some);
            }
            _ => {}
        }
        Ok(None)
    }
}

impl MessagesDecoder {
    pub(super) fn new(prefix: String) -> Self {
        Self { prefix, ..Self::default() }
    }

    fn start(&mut self, index: usize, block: &Value) -> Option<Chunk> {
        let field = |name: &str| block[name].as_str().map(str::to_owned);
        match block["type"].as_str()? {
            "tool_use" => {
                self.open.insert(index, OpenBlock::Call(block.get("input").map(Value::to_string)));
                let (id, name, arguments) = (field("id"), field("name"), String::new());
                return Some(Chunk::ToolCallDelta { index, id, name, arguments });
            }
            "redacted_thinking" => {
                let state = json!({"redacted": block["data"], "prefix": self.prefix});
                return Some(reasoning_end(index, String::new(), state));
            }
            "thinking" => {
                let (text, signature) = Default::default();
                self.open.insert(index, OpenBlock::Thinking { text, signature });
            }
            _ => {}
        }
        self.extend(index, Delta::deserialize(block).ok()?)
    }

    fn extend(&mut self, index: usize, delta: Delta) -> Option<Chunk> {
        match self.open.get_mut(&index) {
            None => Some(Chunk::TextDelta { index, text: filled(delta.text)? }),
            Some(OpenBlock::Thinking { text, signature }) => {
                signature.extend(delta.signature);
                let more = filled(delta.thinking)?;
                text.push_str(&more);
                Some(Chunk::ReasoningDelta { index, text: more })
            }
            Some(OpenBlock::Call(initial)) => {
                let arguments = filled(delta.partial_json)?;
                *initial = None;
                Some(Chunk::ToolCallDelta { index, id: None, name: None, arguments })
            }
        }
    }

    fn stop(&mut self, index: usize) -> Option<Chunk> {
        match self.open.remove(&index)? {
            OpenBlock::Thinking { text, signature } => {
                let state = json!({"signature": filled(Some(signature))?, "prefix": self.prefix});
                Some(reasoning_end(index, text, state))
            }
            OpenBlock::Call(initial) => {
                Some(Chunk::ToolCallDelta { index, id: None, name: None, arguments: initial? })
            }
        }
    }

    /// A later count overwrites the earlier one.
    fn take_usage(&mut self, counts: &Value) {
        if counts.is_object() {
            let usage = self.usage.get_or_insert_default();
            for (path, count) in [
                ("/input_tokens", &mut usage.input_tokens),
                ("/cache_read_input_tokens", &mut usage.cache_read_tokens),
                ("/cache_creation_input_tokens", &mut usage.cache_write_tokens),
                ("/output_tokens", &mut usage.output_tokens),
                ("/output_tokens_details/thinking_tokens", &mut usage.reasoning_tokens),
            ] {
                *count = counts.pointer(path).and_then(Value::as_u64).unwrap_or(*count);
            }
        }
    }

    fn finish(&self) -> Result<Finish, Failure> {
        match self.stop_reason.as_deref() {
            None if !self.open.is_empty() => Err(broken_off()),
            None | Some("end_turn" | "stop_sequence" | "pause_turn") => Ok(Finish::Stop),
            Some("tool_use") => Ok(Finish::ToolCalls),
            Some("max_tokens" | "model_context_window_exceeded") => Ok(Finish::MaxTokens),
            Some(other) => Err(stopped_by_provider(other)),
        }
    }
}

fn reasoning_end(index: usize, text: String, replay_state: Value) -> Chunk {
    Chunk::BlockEnd { index, block: Block::Reasoning { text }, replay_state }
}
