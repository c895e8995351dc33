//! Reads a streamed chat completion, in all the forms that servers give it.

use dsh_core::session::Request;
use dsh_core::{Failure, new_id};
use dsh_protocol::message::{Block, ToolCall};
use dsh_protocol::model::{Chunk, Finish, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::api::{
    Decoder, Dialect, broken_off, filled, stopped_by_provider, usage_with_cache_inside,
};
use crate::transport::{malformed, reported};

/// Reasoning and text have one block each, so they stand before the calls however they arrive.
const REASONING: usize = 0;
const TEXT: usize = 1;
const FIRST_CALL: usize = 2;

/// Each piece of a call is compared with all earlier calls.
const MAX_CALLS: usize = 1000;

#[derive(Deserialize)]
struct Event {
    choices: Option<Vec<Choice>>,
    #[serde(default)]
    usage: Value,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
    /// Gemini's signature, which it wants back.
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<Value>,
}

struct OpenCall {
    wire_index: Option<i64>,
    wire_id: Option<String>,
    call: ToolCall,
    extra_content: Option<Value>,
}

pub(super) struct ChatDecoder {
    request: Request,
    dialect: Dialect,
    reasoning: String,
    reasoning_field: Option<&'static str>,
    /// OpenRouter's signed reasoning.
    details: Vec<Value>,
    calls: Vec<OpenCall>,
    usage: Option<Usage>,
    finish_reason: Option<String>,
}

impl Decoder for ChatDecoder {
    fn decode(&mut self, data: &str, chunks: &mut Vec<Chunk>) -> Result<Option<Finish>, Failure> {
        if data == "[DONE]" {
            return self.finish(chunks).map(Some);
        }
        let event: Event = serde_json::from_str(data).map_err(malformed)?;
        if let Some(error) = event.error {
            return Err(reported(&error));
        }
        let usage = usage_with_cache_inside(&event.usage, "prompt_tokens", "completion_tokens");
        self.usage = usage.or(self.usage);
        for Choice { delta, finish_reason } in event.choices.into_iter().flatten().take(1) {
            self.take_delta(delta.unwrap_or_default(), chunks)?;
            self.finish_reason = filled(finish_reason).or(self.finish_reason.take());
        }
        Ok(None)
    }

    /// Some servers send no `[DONE]`, or no blank line after it.
    fn close(&mut self, chunks: &mut Vec<Chunk>) -> Result<Finish, Failure> {
        if self.finish_reason.is_some() { self.finish(chunks) } else { Err(broken_off()) }
    }
}

impl ChatDecoder {
    pub(super) fn new(request: Request, dialect: Dialect) -> Self {
        Self {
            request,
            dialect,
            reasoning: String::new(),
            reasoning_field: None,
            details: Vec::new(),
            calls: Vec::new(),
            usage: None,
            finish_reason: None,
        }
    }

    fn take_delta(&mut self, delta: Delta, chunks: &mut Vec<Chunk>) -> Result<(), Failure> {
        let reasoning = filled(delta.reasoning_content).map(|text| ("reasoning_content", text));
        if let Some((field, text)) =
            reasoning.or(filled(delta.reasoning).map(|it| ("reasoning", it)))
        {
            self.reasoning_field = Some(field);
            self.reasoning.push_str(&text);
            chunks.push(Chunk::ReasoningDelta { index: REASONING, text });
        }
        delta.reasoning_details.into_iter().flatten().for_each(|more| self.take_detail(more));
        let text = filled(delta.content).or(filled(delta.refusal));
        chunks.extend(text.map(|text| Chunk::TextDelta { index: TEXT, text }));
        for call in delta.tool_calls.into_iter().flatten() {
            chunks.extend(self.take_call(call));
            if self.calls.len() > MAX_CALLS {
                let message = format!("the reply is over the limit of {MAX_CALLS} tool calls");
                return Err(Failure::new("RESPONSE_TOO_LARGE", message));
            }
        }
        Ok(())
    }

    /// The pieces of one detail share a type and an index, and its signature comes last.
    fn take_detail(&mut self, more: Value) {
        let continued = self.details.last_mut().filter(|last| {
            last["type"] == more["type"] && last["index"] == more["index"] && more["data"].is_null()
        });
        let (Some(Value::Object(last)), Some(fields)) = (continued, more.as_object()) else {
            return self.details.push(more);
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            match (name.as_str(), last.get_mut(name), value) {
                ("text" | "summary", Some(Value::String(text)), Value::String(more)) => {
                    *text += more
                }
                _ => _ = last.insert(name.clone(), value.clone()),
            }
        }
    }

    fn take_call(&mut self, delta: CallDelta) -> Option<Chunk> {
        let Function { name, arguments } = delta.function.unwrap_or_default();
        let (wire_id, name) = (filled(delta.id), filled(name));
        let arguments = arguments.map_or_else(String::new, |arguments| match arguments {
            Value::String(text) => text,
            object => object.to_string(),
        });
        // Some servers number every call 0, or none, so a new id also starts a call. Without ids,
        // a name and arguments that follow whole arguments do.
        let continued = self.calls.iter().rposition(|open| {
            (delta.index.is_none() || open.wire_index == delta.index)
                && (wire_id.is_none() || open.wire_id.is_none() || open.wire_id == wire_id)
        });
        let continued = continued.filter(|position| {
            let written = &self.calls[*position].call.arguments;
            let restarts = name.is_some() && arguments.starts_with('{') && written.ends_with('}');
            !(restarts && is_whole(written))
        });
        if continued.is_none() {
            if wire_id.is_none() && name.is_none() && arguments.is_empty() {
                return None;
            }
            let call = ToolCall { id: self.unused_id(wire_id.as_deref()), ..ToolCall::default() };
            let wire_index = delta.index;
            self.calls.push(OpenCall { wire_index, wire_id: None, call, extra_content: None });
        }
        let position = continued.unwrap_or(self.calls.len() - 1);
        let open = &mut self.calls[position];
        open.wire_id = wire_id.or(open.wire_id.take());
        open.extra_content = delta.extra_content.or(open.extra_content.take());
        open.call.arguments.push_str(&arguments);
        let name = name.filter(|name| *name != open.call.name);
        name.iter().for_each(|name| open.call.name.clone_from(name));
        let id = continued.is_none().then(|| open.call.id.clone());
        Some(Chunk::ToolCallDelta { index: FIRST_CALL + position, id, name, arguments })
    }

    /// Some servers repeat ids from reply to reply, which other providers refuse.
    fn unused_id(&self, offered: Option<&str>) -> String {
        let earlier = self.request.messages().iter().flat_map(|message| message.tool_calls());
        let mut calls = earlier.chain(self.calls.iter().map(|open| &open.call));
        let unused = offered.filter(|offered| calls.all(|call| call.id != *offered));
        unused.map_or_else(|| format!("call_{}", new_id()), str::to_owned)
    }

    fn finish(&mut self, chunks: &mut Vec<Chunk>) -> Result<Finish, Failure> {
        // A proxy may send `[DONE]` when it loses the server behind it.
        let is_cut =
            |open: &OpenCall| !open.call.arguments.is_empty() && !is_whole(&open.call.arguments);
        if self.finish_reason.is_none() && self.calls.last().is_some_and(is_cut) {
            return Err(broken_off());
        }
        let replay_state = match self.reasoning_field {
            _ if !self.details.is_empty() => Some(json!({"details": self.details})),
            Some(field) if self.dialect != Dialect::Deepseek => Some(json!({"field": field})),
            _ => None,
        };
        chunks.extend(replay_state.map(|replay_state| {
            let block = Block::Reasoning { text: std::mem::take(&mut self.reasoning) };
            Chunk::BlockEnd { index: REASONING, block, replay_state }
        }));
        chunks.extend(self.calls.drain(..).zip(FIRST_CALL..).filter_map(|(open, index)| {
            let replay_state = json!({"extra_content": open.extra_content?});
            Some(Chunk::BlockEnd { index, block: Block::ToolCall(open.call), replay_state })
        }));
        chunks.extend(self.usage.map(|usage| Chunk::Usage { usage }));
        match self.finish_reason.as_deref() {
            None | Some("stop" | "eos" | "end_turn") => Ok(Finish::Stop),
            Some("tool_calls" | "function_call") => Ok(Finish::ToolCalls),
            Some("length") => Ok(Finish::MaxTokens),
            Some(other) => Err(stopped_by_provider(other)),
        }
    }
}

fn is_whole(arguments: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(arguments).is_ok()
}
