//! The wire formats. Each writes a request's body and reads the events of its reply.

mod chat;
mod json;
mod messages;
mod outgoing;
mod parameters;
mod responses;

pub(crate) use chat::asks_for_alternation;
pub(crate) use outgoing::Outgoing;

use dsh_core::Failure;
use dsh_protocol::model::{Chunk, Finish, Usage};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub(crate) trait Api: Sync {
    /// Relative to the route's base URL.
    fn path(&self) -> &'static str;

    fn headers(&self, key: Option<String>) -> Vec<(&'static str, String)> {
        key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    /// The request's body, and the reader of its reply.
    fn prepare(&self, outgoing: &Outgoing) -> (Vec<u8>, Box<dyn Decoder>);
}

pub(crate) trait Decoder: Send {
    /// Takes one event's data. Returns the finish if that event ends the reply.
    fn decode(&mut self, data: &str, chunks: &mut Vec<Chunk>) -> Result<Option<Finish>, Failure>;

    /// The response has ended, and no event ended the reply.
    fn close(&mut self, _chunks: &mut Vec<Chunk>) -> Result<Finish, Failure> {
        Err(broken_off())
    }
}

#[derive(Clone, Copy, Default, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ApiName {
    /// OpenAI's Chat Completions, which most servers speak.
    #[default]
    Chat,
    /// Anthropic's Messages.
    Messages,
    /// OpenAI's Responses.
    Responses,
}

impl ApiName {
    pub(crate) fn get(self) -> &'static dyn Api {
        match self {
            Self::Chat => &chat::Chat,
            Self::Messages => &messages::Messages,
            Self::Responses => &responses::Responses,
        }
    }
}

#[derive(Clone, Copy, Default, Hash, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Dialect {
    #[default]
    Standard,
    /// Takes a `thinking` switch, and wants all of its reasoning back.
    Deepseek,
    /// Chat Completions with `max_completion_tokens`, as at OpenAI and Azure.
    Openai,
    /// Chat Completions with a `reasoning` object.
    Openrouter,
}

fn broken_off() -> Failure {
    Failure::new("STREAM_CLOSED", "the reply broke off before its end")
}

/// A reply that the provider ended for a reason of its own, such as a content filter.
fn stopped_by_provider(reason: &str) -> Failure {
    let code = match reason {
        "insufficient_system_resource" | "error" => "SERVER".to_owned(),
        reason => reason.to_uppercase(),
    };
    Failure::new(code, format!("the provider stopped the reply: {reason}"))
}

/// An empty string says nothing: it opens no block, and erases no id or name.
fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

/// The usage of a format whose count of `input` takes in the cached tokens.
fn usage_with_cache_inside(usage: &Value, input: &str, output: &str) -> Option<Usage> {
    let total = usage[input].as_u64()?;
    let detail = |of: &str, name: &str| usage[format!("{of}_details")][name].as_u64();
    let read = detail(input, "cached_tokens").or(usage["prompt_cache_hit_tokens"].as_u64());
    let (read, written) = (read.unwrap_or(0), detail(input, "cache_write_tokens").unwrap_or(0));
    Some(Usage {
        input_tokens: total.saturating_sub(read).saturating_sub(written),
        cache_read_tokens: read,
        cache_write_tokens: written,
        output_tokens: usage[output].as_u64().unwrap_or(0),
        reasoning_tokens: detail(output, "reasoning_tokens").unwrap_or(0),
    })
}
