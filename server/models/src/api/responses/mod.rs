//! OpenAI's Responses, used without state on the server: the log alone holds the conversation.

mod reply;

use dsh_protocol::message::{Block, Role};
use serde_json::{Value, json};

use super::json::{self, List};
use super::outgoing::{Entry, Part, data_url};
use super::{Api, Decoder, Outgoing};

const MIN_OUTPUT_TOKENS: u64 = 16;

pub(super) struct Responses;

impl Api for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn prepare(&self, outgoing: &Outgoing) -> (Vec<u8>, Box<dyn Decoder>) {
        let (header, mut input) = (outgoing.header, List::default());
        for entry in outgoing.entries() {
            input.push(outgoing.encoded(entry, || match entry.message.role {
                Role::User => vec![user(entry)],
                Role::Assistant => assistant(entry),
            }));
        }
        let reasoning = outgoing.effort_or_none().map(|effort| match outgoing.reasons() {
            true => json!({"effort": effort, "summary": "auto"}),
            false => json!({"effort": effort}),
        });
        let mut fields = json!({
            "model": header.config.model,
            "stream": true,
            "store": false,
            "max_output_tokens": outgoing.max_tokens().map(|limit| limit.max(MIN_OUTPUT_TOKENS)),
            "temperature": outgoing.temperature(),
            "reasoning": reasoning,
            "include": outgoing.reasons().then_some(["reasoning.encrypted_content"]),
            "instructions": (!header.system.is_empty()).then_some(&header.system),
        });
        fields["tools"] = outgoing.tools(|name, description, parameters| {
            json!({
                "type": "function",
                "name": name,
                "description": description,
                "parameters": parameters,
                "strict": false,
            })
        });
        (outgoing.body(fields, "input", input), Box::<reply::ResponsesDecoder>::default())
    }
}

fn user(entry: Entry) -> Value {
    let content = |blocks| {
        entry.text_or_parts(blocks, |part| match part {
            Part::Text(text) => json!({"type": "input_text", "text": text}),
            Part::Image(image) => {
                json!({"type": "input_image", "image_url": data_url(image), "detail": "auto"})
            }
        })
    };
    match &entry.message.content[..] {
        [Block::ToolResult { tool_call_id, content: blocks, .. }] => json!({
            "type": "function_call_output",
            "call_id": json::identifier(tool_call_id),
            "output": content(blocks),
        }),
        blocks => json!({"role": "user", "content": content(blocks)}),
    }
}

/// An item's id ties it to the reasoning before it. So either all of a reply goes back as it came,
/// or it goes without reasoning and without ids.
fn assistant(entry: Entry) -> Vec<Value> {
    let is_whole = entry.blocks().all(|(block, state)| match block {
        Block::Reasoning { .. } => {
            state["encrypted_content"].is_string() || state["content"][0].is_object()
        }
        _ => state["id"].is_string(),
    });
    let items = entry.blocks().filter_map(|(block, state)| {
        let mut item = match block {
            Block::Reasoning { .. } if is_whole => return Some(state.clone()),
            Block::Text { text } if is_whole => json!({
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }),
            Block::Text { text } => json!({"role": "assistant", "content": text}),
            Block::ToolCall(call) => json!({
                "type": "function_call",
                "call_id": json::identifier(&call.id),
                "name": json::identifier(&call.name),
                "arguments": json::arguments(&call.arguments),
            }),
            _ => return None,
        };
        if is_whole {
            item["id"] = state["id"].clone();
        }
        if let Some(phase) = state["phase"].as_str() {
            item["phase"] = phase.into();
        }
        Some(item)
    });
    let mut items: Vec<_> = items.collect();
    // Reasoning that led to nothing is refused.
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    items
}
