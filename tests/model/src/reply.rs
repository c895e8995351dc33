//! What the model is told to say, and its chat-completions form.

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Reply {
    /// One delta each.
    pub reasoning: Vec<String>,
    pub text: Vec<String>,
    pub calls: Vec<Call>,
    /// The wait after each event.
    pub pause_ms: u64,
    /// The stream stops before its end until this name is released.
    pub hold: Option<String>,
    /// An HTTP error in place of a stream.
    pub status: Option<u16>,
    pub message: String,
    pub retry_after: Option<u64>,
}

#[derive(Clone, Deserialize)]
pub struct Call {
    pub name: String,
    /// A string is sent as it stands, so that it can be malformed.
    pub arguments: Value,
}

pub fn says(text: &str) -> Reply {
    Reply { text: vec![text.to_owned()], ..Reply::default() }
}

pub fn calls(name: &str, arguments: Value) -> Reply {
    Reply::default().and_calls(name, arguments)
}

pub fn refuses(status: u16, message: &str) -> Reply {
    Reply { status: Some(status), message: message.to_owned(), ..Reply::default() }
}

impl Reply {
    pub fn and_calls(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push(Call { name: name.to_owned(), arguments });
        self
    }

    pub fn held(self, name: &str) -> Self {
        Self { hold: Some(name.to_owned()), ..self }
    }

    /// The events before the hold, and those that end the stream.
    pub(crate) fn events(&self, request: usize) -> (Vec<String>, String) {
        let event = |delta: Value, finish: Value| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
        let reasoning = self.reasoning.iter().map(|text| json!({"reasoning_content": text}));
        let text = self.text.iter().map(|text| json!({"content": text}));
        let calls = self.calls.iter().enumerate().map(|(index, call)| {
            let arguments = call.arguments.as_str().map_or_else(|| call.arguments.to_string(), str::to_owned);
            let function = json!({"name": call.name, "arguments": arguments});
            json!({"tool_calls": [{"index": index, "id": format!("call_{request}_{index}"), "type": "function", "function": function}]})
        });
        let deltas = reasoning
            .chain(text)
            .chain(calls)
            .map(|delta| format!("data: {}\n\n", event(delta, Value::Null)));
        let mut last =
            event(json!({}), json!(if self.calls.is_empty() { "stop" } else { "tool_calls" }));
        last["usage"] =
            json!({"prompt_tokens": 1000, "completion_tokens": 10, "prompt_cache_hit_tokens": 600});
        (deltas.collect(), format!("data: {last}\n\ndata: [DONE]\n\n"))
    }
}
