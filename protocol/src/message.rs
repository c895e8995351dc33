//! Provider-neutral messages: the only form in which history is stored.

use serde_json::Value;

use crate::editor::Range;
use crate::{is_false, wire_enums, wire_structs};

wire_structs! {
    pub struct Message {
        pub id: String,
        pub role: Role,
        pub content: Vec<Block>,
        pub source: Source,
        /// Files that the user attached. Their text reaches the model in messages of its own.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub attachments: Vec<Attachment>,
    }

    pub struct Attachment {
        pub uri: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub range: Option<Range>,
    }

    #[derive(Default)]
    pub struct ToolCall {
        pub id: String,
        pub name: String,
        /// JSON exactly as the model wrote it, which may not parse.
        pub arguments: String,
    }

    pub struct Image {
        pub mime_type: String,
        /// Base64.
        pub data: String,
    }
}

wire_enums! {
    #[derive(Copy, Eq)]
    pub enum Role {
        User,
        Assistant,
    }

    /// Who wrote a message. Only this tells human input from injected context.
    #[serde(tag = "kind")]
    pub enum Source {
        User,
        Plugin { plugin: String },
        Tool { call_id: String },
        Model {
            provider: String,
            model: String,
            /// Opaque provider data by block index, such as signatures. Only the route and model
            /// that produced it may receive it.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            replay_state: Vec<Value>,
        },
    }

    #[serde(tag = "type")]
    pub enum Block {
        Text { text: String },
        Reasoning { text: String },
        Image(Image),
        ToolCall(ToolCall),
        /// Stands alone in a user message.
        ToolResult {
            tool_call_id: String,
            content: Vec<Block>,
            #[serde(default, skip_serializing_if = "is_false")]
            is_error: bool,
        },
    }
}

impl Block {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }
}

/// The text blocks, those of tool results too, joined by line breaks.
pub fn text_of(blocks: &[Block]) -> String {
    let parts = blocks.iter().filter_map(|block| match block {
        Block::Text { text } => Some(text.clone()),
        Block::ToolResult { content, .. } => Some(text_of(content)),
        _ => None,
    });
    parts.reduce(|joined, part| joined + "\n" + &part).unwrap_or_default()
}

impl Message {
    pub fn text(&self) -> String {
        text_of(&self.content)
    }

    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }
}
