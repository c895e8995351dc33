//! The wire formats. Each writes a request's body and reads the events of its reply.

mod chat;
mod json;
mod outgoing;

pub(crate) use outgoing::Outgoing;

use dsh_core::Failure;
use dsh_protocol::model::{Chunk, Finish};
use schemars::JsonSchema;
use serde::Deserialize;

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
}

#[derive(Clone, Copy, Default, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ApiName {
    /// OpenAI's Chat Completions, which most servers speak.
    #[default]
    Chat,
}

impl ApiName {
    pub(crate) fn get(self) -> &'static dyn Api {
        match self {
            Self::Chat => &chat::Chat,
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

/// A reply that the provider ended for a reason of its own, such as a content filter.
fn stopped_by_provider(reason: &str) -> Failure {
    let code = match reason {
        "insufficient_system_resource" | "error" => "SERVER".to_owned(),
        reason => reason.to_uppercase(),
    };
    Failure::new(code, format!("the provider stopped the reply: {reason}"))
}
