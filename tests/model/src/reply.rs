//! What the model is told to say.

use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::Value;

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
    /// The reply ends as if at the token limit.
    pub truncated: bool,
    pub fault: Option<Fault>,
    /// The whole body, in place of one made from the fields above.
    pub raw: Option<String>,
}

/// How a stream goes wrong. All but `Bytewise` strike in place of its last delta.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    /// The connection closes inside the response.
    Reset,
    /// The response ends properly, but the reply does not.
    Cut,
    Stall,
    /// Not even the headers come.
    Silence,
    /// An error event, with the reply's `message`.
    Error,
    /// An event that is not JSON.
    Malformed,
    /// An event that never ends.
    Endless,
    /// A correct reply with CRLF and comments, one byte at a time.
    Bytewise,
}

#[derive(Clone, Deserialize)]
pub struct Call {
    pub name: String,
    /// A string is sent as it stands, so that it can be malformed.
    pub arguments: Value,
    /// The characters of the arguments in each delta. By default they come in two halves.
    pub fragment: Option<NonZeroUsize>,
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

/// A stream with exactly these `data` fields.
pub fn streams(events: impl IntoIterator<Item = impl ToString>) -> Reply {
    let events = events.into_iter().map(|event| format!("data: {}\n\n", event.to_string()));
    Reply { raw: Some(events.collect()), ..Reply::default() }
}

impl Reply {
    pub fn and_calls(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push(Call { name: name.to_owned(), arguments, fragment: None });
        self
    }

    pub fn held(self, name: &str) -> Self {
        Self { hold: Some(name.to_owned()), ..self }
    }

    pub fn after_thinking(mut self, reasoning: &str) -> Self {
        self.reasoning.push(reasoning.to_owned());
        self
    }

    pub fn with_fault(self, fault: Fault) -> Self {
        Self { fault: Some(fault), ..self }
    }
}

impl Call {
    /// The arguments as they are streamed.
    pub(crate) fn pieces(&self) -> Vec<String> {
        let text =
            self.arguments.as_str().map_or_else(|| self.arguments.to_string(), str::to_owned);
        if let Some(size) = self.fragment {
            return Vec::from_iter(text.chars())
                .chunks(size.get())
                .map(String::from_iter)
                .collect();
        }
        let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
        vec![first.to_owned(), second.to_owned()]
    }
}
