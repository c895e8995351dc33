//! Token estimates, and the events that shrink a history.

use dsh_protocol::events::EventData;
use dsh_protocol::message::{Block, Message};
use dsh_protocol::model::{RequestHeader, Usage};
use dsh_protocol::wire_structs;

/// What a provider's template adds around each message and block.
const FRAMING_TOKENS: u64 = 4;
const IMAGE_TOKENS: u64 = 1600;

wire_structs! {
    /// A summary is being written.
    pub struct CompactionStart {
        /// The user asked for it.
        pub manual: bool,
    }

    /// `message` stands in for the oldest messages.
    pub struct CompactionSummary {
        pub message: Message,
        pub provider: String,
        pub model: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub usage: Option<Usage>,
    }

    /// `message` is a shorter form of the one that it replaces.
    pub struct CompactionPrune {
        pub message: Message,
    }

    pub struct CompactionEnd {
        pub tokens_before: u64,
        pub tokens_after: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub error: Option<String>,
    }
}

impl EventData for CompactionStart {
    const TYPE: &'static str = "compaction/start";
}

impl EventData for CompactionSummary {
    const TYPE: &'static str = "compaction/summary";
}

impl EventData for CompactionPrune {
    const TYPE: &'static str = "compaction/prune";
}

impl EventData for CompactionEnd {
    const TYPE: &'static str = "compaction/end";
}

/// Four ASCII characters make a token. Other scripts cost more for each character: half a token
/// for Cyrillic or Greek, one for CJK, and two for an emoji.
pub fn text_tokens(text: &str) -> u64 {
    let quarters = |byte| match byte {
        0x00..0x80 => 1,
        0x80..0xC0 => 0,
        0xC0..0xE0 => 2,
        0xE0..0xF0 => 4,
        _ => 8,
    };
    let sum = if text.is_ascii() { text.len() as u64 } else { text.bytes().map(quarters).sum() };
    sum.div_ceil(4)
}

pub fn message_tokens(message: &Message) -> u64 {
    FRAMING_TOKENS + block_tokens(&message.content)
}

fn block_tokens(blocks: &[Block]) -> u64 {
    let content = |block: &Block| match block {
        Block::Text { text } | Block::Reasoning { text } => text_tokens(text),
        Block::Image(_) => IMAGE_TOKENS,
        Block::ToolCall(call) => text_tokens(&call.name) + text_tokens(&call.arguments),
        Block::ToolResult { content, .. } => block_tokens(content),
    };
    blocks.iter().map(|block| FRAMING_TOKENS + content(block)).sum()
}

pub fn header_tokens(header: &RequestHeader) -> u64 {
    let tools = serde_json::to_string(&header.tools).unwrap_or_default();
    text_tokens(&header.system) + text_tokens(&tools)
}
