//! Reads a streamed response.

use dsh_core::Failure;
use dsh_protocol::message::{Block, ToolCall};
use dsh_protocol::model::{Chunk, Finish};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{Decoder, filled, stopped_by_provider, usage_with_cache_inside};
use crate::transport::{malformed, reported};

const PARAGRAPH_BREAK: &str = "\n\n";

/// The fields of every type of event: a tagged enum would parse each event twice.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    output_index: usize,
    summary_index: usize,
    delta: Value,
    item: Value,
    response: Value,
    error: Option<Value>,
}

#[derive(Default)]
pub(super) struct ResponsesDecoder {
    has_calls: bool,
}

impl Decoder for ResponsesDecoder {
    fn decode(&mut self, data: &str, chunks: &mut Vec<Chunk>) -> Result<Option<Finish>, Failure> {
        let event: Event = serde_json::from_str(data).map_err(malformed)?;
        if let Some(error) = event.error {
            return Err(reported(&error));
        }
        let (index, delta) = (event.output_index, field(&event.delta));
        chunks.extend(match event.kind.strip_prefix("response.").unwrap_or(&event.kind) {
            "output_text.delta" | "refusal.delta" => {
                delta.map(|text| Chunk::TextDelta { index, text })
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                delta.map(|text| Chunk::ReasoningDelta { index, text })
            }
            "reasoning_summary_part.added" if event.summary_index > 0 => {
                Some(Chunk::ReasoningDelta { index, text: PARAGRAPH_BREAK.to_owned() })
            }
            "function_call_arguments.delta" => delta.map(|arguments| Chunk::ToolCallDelta {
                index,
                id: None,
                name: None,
                arguments,
            }),
            "output_item.added" if event.item["type"] == "function_call" => {
                self.has_calls = true;
                let (id, name) = (field(&event.item["call_id"]), field(&event.item["name"]));
                Some(Chunk::ToolCallDelta { index, id, name, arguments: String::new() })
            }
            "output_item.done" => whole_block(event.item)
                .map(|(block, replay_state)| Chunk::BlockEnd { index, block, replay_state }),
            "completed" | "incomplete" => return self.finish(&event.response, chunks).map(Some),
            "failed" => return Err(reported(&event.response["error"])),
            "error" => return Err(reported(&serde_json::from_str(data).map_err(malformed)?)),
            _ => None,
        });
        Ok(None)
    }
}

impl ResponsesDecoder {
    fn finish(&self, response: &Value, chunks: &mut Vec<Chunk>) -> Result<Finish, Failure> {
        let usage = usage_with_cache_inside(&response["usage"], "input_tokens", "output_tokens");
        chunks.extend(usage.map(|usage| Chunk::Usage { usage }));
        match response["incomplete_details"]["reason"].as_str() {
            Some("max_output_tokens") => Ok(Finish::MaxTokens),
            Some(other) => Err(stopped_by_provider(other)),
            None if response["status"] == "incomplete" => Ok(Finish::MaxTokens),
            None if self.has_calls => Ok(Finish::ToolCalls),
            None => Ok(Finish::Stop),
        }
    }
}

/// A finished item as a block, with what must go back with it.
fn whole_block(mut item: Value) -> Option<(Block, Value)> {
    let texts = |parts: &Value, separator: &str| {
        let parts = parts.as_array().into_iter().flatten();
        let texts = parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
        filled(Some(texts.collect::<Vec<_>>().join(separator)))
    };
    match item["type"].as_str()? {
        "message" => {
            let state = json!({"id": item["id"], "phase": item["phase"]});
            Some((Block::text(texts(&item["content"], "")?), state))
        }
        "function_call" => {
            let [id, name, arguments] =
                ["call_id", "name", "arguments"].map(|name| field(&item[name]).unwrap_or_default());
            Some((Block::ToolCall(ToolCall { id, name, arguments }), json!({"id": item["id"]})))
        }
        "reasoning" => {
            let text = texts(&item["summary"], PARAGRAPH_BREAK).or(texts(&item["content"], ""));
            item.as_object_mut()?.retain(|_, value| !value.is_null());
            Some((Block::Reasoning { text: text.unwrap_or_default() }, item))
        }
        _ => None,
    }
}

fn field(value: &Value) -> Option<String> {
    filled(value.as_str().map(str::to_owned))
}
