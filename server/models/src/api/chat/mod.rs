//! Chat Completions, as DeepSeek, OpenRouter, llama.cpp, Ollama and vLLM speak it.

mod alternation;
mod reply;

pub(crate) use alternation::asks_for_alternation;

use dsh_protocol::message::{Block, Image, Role};
use serde_json::{Value, json};

use super::json::{self, List};
use super::outgoing::{EFFORT_OFF, Entry, Part, data_url, images};
use super::{Api, Decoder, Dialect, Outgoing};

pub(super) struct Chat;

impl Api for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn prepare(&self, outgoing: &Outgoing) -> (Vec<u8>, Box<dyn Decoder>) {
        let (config, messages) = (&outgoing.header.config, messages(outgoing));
        let limit_field = match outgoing.dialect {
            Dialect::Openai => "max_completion_tokens",
            _ => "max_tokens",
        };
        let mut fields = json!({
            "model": config.model,
            "stream": true,
            "stream_options": {"include_usage": true},
            "temperature": outgoing.temperature(),
            limit_field: outgoing.max_tokens(),
        });
        fields["tools"] = outgoing.tools(|name, description, parameters| {
            let function =
                json!({"name": name, "description": description, "parameters": parameters});
            Value::from_iter([("type", "function".into()), ("function", function)])
        });
        let effort = json!(outgoing.effort_or_none());
        match (outgoing.dialect, outgoing.effort) {
            (_, None) => {}
            (Dialect::Deepseek, Some(EFFORT_OFF)) => {
                fields["thinking"] = json!({"type": "disabled"})
            }
            (Dialect::Deepseek, _) => {
                fields["thinking"] = json!({"type": "enabled"});
                fields["reasoning_effort"] = effort;
            }
            (Dialect::Openrouter, _) => fields["reasoning"] = json!({"effort": effort}),
            (Dialect::Standard | Dialect::Openai, _) => fields["reasoning_effort"] = effort,
        }
        // The other makers' models cache without being asked.
        if outgoing.dialect == Dialect::Openrouter && config.model.contains("anthropic/") {
            fields["cache_control"] = json!({"type": "ephemeral"});
        }
        let decoder = reply::ChatDecoder::new(outgoing.request.clone(), outgoing.dialect);
        (outgoing.body(fields, "messages", messages), Box::new(decoder))
    }
}

fn messages(outgoing: &Outgoing) -> List {
    let (mut list, system) = (List::default(), &outgoing.header.system);
    list.push(json::items(
        (!system.is_empty()).then(|| json!({"role": "system", "content": system})),
    ));
    // A tool message holds only text, so images follow the run of results in a user message.
    let mut result_images = List::default();
    let flush =
        |list: &mut List, images| list.push_around(r#"{"role":"user","content":["#, images, "]}");
    for entry in outgoing.entries() {
        let [Block::ToolResult { tool_call_id, content, .. }] = &entry.message.content[..] else {
            flush(&mut list, std::mem::take(&mut result_images));
            list.push(outgoing.encoded(entry, || match entry.message.role {
                Role::User => vec![user(entry)],
                Role::Assistant => vec![assistant(entry, outgoing.dialect)],
            }));
            continue;
        };
        let result = || {
            vec![
                json!({"role": "tool", "tool_call_id": tool_call_id, "content": entry.text(content)}),
            ]
        };
        if entry.shows_images() {
            list.push(json::items(result()));
            result_images.push(outgoing.encoded(entry, || {
                let label =
                    json!({"type": "text", "text": format!("From the call {tool_call_id}:")});
                [label].into_iter().chain(images(content).map(image)).collect()
            }));
        } else {
            list.push(outgoing.encoded(entry, result));
        }
    }
    flush(&mut list, result_images);
    if outgoing.alternates { list.rewritten(alternation::alternate) } else { list }
}

fn image(image: &Image) -> Value {
    json!({"type": "image_url", "image_url": {"url": data_url(image)}})
}

fn user(entry: Entry) -> Value {
    let content = entry.text_or_parts(&entry.message.content, |part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(shown) => image(shown),
    });
    json!({"role": "user", "content": content})
}

fn assistant(entry: Entry, dialect: Dialect) -> Value {
    // Never null: DeepSeek would refuse every later request.
    let mut message = json!({"role": "assistant", "content": entry.message.text()});
    if dialect == Dialect::Deepseek {
        message["reasoning_content"] = "".into();
    }
    let mut calls = Vec::new();
    for (block, state) in entry.blocks() {
        match block {
            Block::Reasoning { text } if dialect == Dialect::Deepseek && entry.is_own => {
                message["reasoning_content"] = text.as_str().into();
            }
            // A server gets its reasoning back in the field that it came in.
            Block::Reasoning { text } => match (state.get("details"), state["field"].as_str()) {
                (Some(details), _) => message["reasoning_details"] = details.clone(),
                (None, Some(field)) => message[field] = text.as_str().into(),
                (None, None) => {}
            },
            Block::ToolCall(call) => {
                let function =
                    json!({"name": call.name, "arguments": json::arguments(&call.arguments)});
                let mut fields = json!({"id": call.id, "type": "function", "function": function});
                if let Some(extra) = state.get("extra_content") {
                    fields["extra_content"] = extra.clone();
                }
                calls.push(fields);
            }
            _ => {}
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}
