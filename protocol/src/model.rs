//! What is sent to a model, and the chunks that come back.

use serde_json::Value;

use crate::message::Block;
use crate::{Failure, wire_enums, wire_structs};

wire_structs! {
    #[derive(Default)]
    pub struct ModelConfig {
        pub provider: String,
        pub model: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reasoning_effort: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub temperature: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_tokens: Option<u64>,
    }

    pub struct ToolSchema {
        pub name: String,
        pub description: String,
        /// A JSON Schema.
        pub parameters: Value,
    }

    /// All of a request but its messages.
    #[derive(Default)]
    pub struct RequestHeader {
        pub config: ModelConfig,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub system: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub tools: Vec<ToolSchema>,
    }

    /// The first four counts are disjoint; reasoning is part of the output.
    #[derive(Copy, Default)]
    #[serde(default)]
    pub struct Usage {
        pub input_tokens: u64,
        pub cache_read_tokens: u64,
        pub cache_write_tokens: u64,
        pub output_tokens: u64,
        pub reasoning_tokens: u64,
    }

    pub struct Route {
        pub provider: String,
        /// The provider's name for people.
        pub label: String,
        /// The name of the key that this route needs, for `dsh/credentials/set`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub credential: Option<String>,
        pub ready: bool,
    }

    pub struct RouteList {
        pub routes: Vec<Route>,
    }

    pub struct SetCredentialParams {
        pub name: String,
        pub value: String,
    }
}

wire_enums! {
    /// Why a request is made.
    #[derive(Copy, Eq)]
    pub enum Purpose {
        /// A step of the conversation.
        Turn,
        Compaction,
        Title,
    }

    /// A piece of a streamed reply. The first chunk with an index opens that block; blocks may
    /// interleave. Exactly one `finish` ends the stream.
    #[serde(tag = "type")]
    pub enum Chunk {
        TextDelta { index: usize, text: String },
        ReasoningDelta { index: usize, text: String },
        ToolCallDelta {
            index: usize,
            #[serde(skip_serializing_if = "Option::is_none")]
            id: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            name: Option<String>,
            arguments: String,
        },
        /// The complete block, which overrides its deltas. Optional.
        BlockEnd {
            index: usize,
            block: Block,
            #[serde(default, skip_serializing_if = "Value::is_null")]
            replay_state: Value,
        },
        Usage { usage: Usage },
        Finish { reason: Finish },
    }

    #[serde(tag = "kind")]
    pub enum Finish {
        Stop,
        ToolCalls,
        MaxTokens,
        Error { failure: Failure },
    }
}

impl Usage {
    /// How much of the context window the request and its reply fill.
    pub fn context_tokens(&self) -> u64 {
        let others = [self.cache_read_tokens, self.cache_write_tokens, self.output_tokens];
        others.into_iter().fold(self.input_tokens, u64::saturating_add)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        for (total, more) in [
            (&mut self.input_tokens, more.input_tokens),
            (&mut self.cache_read_tokens, more.cache_read_tokens),
            (&mut self.cache_write_tokens, more.cache_write_tokens),
            (&mut self.output_tokens, more.output_tokens),
            (&mut self.reasoning_tokens, more.reasoning_tokens),
        ] {
            *total = total.saturating_add(more);
        }
    }
}

impl From<Failure> for Chunk {
    fn from(failure: Failure) -> Self {
        Self::Finish { reason: Finish::Error { failure } }
    }
}
