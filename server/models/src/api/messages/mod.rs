//! Anthropic's Messages, which DeepSeek serves too.

mod reply;

use dsh_protocol::message::{Block, Role};
use serde_json::{Value, json};

use super::json::{self, List};
use super::outgoing::{EFFORT_OFF, Entry, Part};
use super::{Api, Decoder, Dialect, Outgoing};

/// The field is required, and every model allows this much.
const FALLBACK_MAX_TOKENS: u64 = 8192;

const CACHE_BREAKPOINT: &str = r#","cache_control":{"type":"ephemeral"}"#;

pub(super) struct Messages;

impl Api for Messages {
    fn path(&self) -> &'static str {
        "v1/messages"
    }

    fn headers(&self, key: Option<String>) -> Vec<(&'static str, String)> {
        let version = ("anthropic-version", "2023-06-01".to_owned());
        key.map(|key| ("x-api-key", key)).into_iter().chain([version]).collect()
    }

    fn prepare(&self, outgoing: &Outgoing) -> (Vec<u8>, Box<dyn Decoder>) {
        let header = outgoing.header;
        let tools = outgoing.tools(|name, description, parameters| {
            json!({"name": name, "description": description, "input_schema": parameters})
        });
        let mut prefix = Prefix::new(&header.system, &tools);
        let messages = messages(outgoing, &mut prefix);
        let system = (!header.system.is_empty()).then(|| {
            json!([{"type": "text", "text": header.system, "cache_control": {"type": "ephemeral"}}])
        });
        let thinking = outgoing.effort.map(|effort| match outgoing.dialect {
            _ if effort == EFFORT_OFF => json!({"type": "disabled"}),
            Dialect::Deepseek => json!({"type": "enabled"}),
            _ => json!({"type": "adaptive", "display": "summarized"}),
        });
        let mut fields = json!({
            "model": header.config.model,
            "stream": true,
            "max_tokens": outgoing.max_tokens().unwrap_or(FALLBACK_MAX_TOKENS),
            "temperature": outgoing.temperature(),
            "thinking": thinking,
            "output_config": outgoing.reasons().then(|| json!({"effort": outgoing.effort})),
            "system": system,
        });
        fields["tools"] = tools;
        let decoder = reply::MessagesDecoder::new(prefix.to_string());
        (outgoing.body(fields, "messages", messages), Box::new(decoder))
    }
}

/// Stands for all that precedes a message. A signature is valid only after the prefix that it was
/// made for, so compaction or a new tool voids it.
struct Prefix(u64);

impl Prefix {
    fn new(system: &str, tools: &Value) -> Self {
        let hash = blake3::hash(format!("{system}{tools}").as_bytes());
        Self(u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")))
    }

    /// FNV-1a over words: it is stored, so it must not vary between builds.
    fn extend(&mut self, entry: Entry) {
        for word in [entry.message.seq(), entry.variant()] {
            self.0 = (self.0 ^ word).wrapping_mul(0x100_0000_01b3);
        }
    }

    fn signed(&self, replay_state: &[Value]) -> bool {
        let mut stored = replay_state.iter().filter_map(|state| state["prefix"].as_str());
        stored.all(|stored| u64::from_str_radix(stored, 16) == Ok(self.0))
    }
}

impl std::fmt::Display for Prefix {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:x}", self.0)
    }
}

fn messages(outgoing: &Outgoing, prefix: &mut Prefix) -> List {
    let mut turns: Vec<(Role, List)> = Vec::new();
    for mut entry in outgoing.entries() {
        if outgoing.dialect != Dialect::Deepseek && !prefix.signed(entry.replay_state) {
            entry.replay_state = &[];
        }
        prefix.extend(entry);
        let role = entry.message.role;
        let blocks = outgoing.encoded(entry, || match role {
            Role::User => user(entry),
            Role::Assistant => assistant(entry, outgoing.dialect),
        });
        if !blocks.is_empty() && turns.last().is_none_or(|(last, _)| *last != role) {
            turns.push((role, List::default()));
        }
        turns.last_mut().into_iter().for_each(|(_, turn)| turn.push(blocks.clone()));
    }
    // A breakpoint looks back only 20 blocks, so the end of the previous request gets one too.
    let user_turns = turns.iter_mut().rev().filter(|(role, _)| *role == Role::User);
    user_turns.take(2).for_each(|(_, turn)| turn.extend_last(CACHE_BREAKPOINT));
    let mut list = List::default();
    for (role, turn) in turns {
        let open = match role {
            Role::User => r#"{"role":"user","content":["#,
            Role::Assistant => r#"{"role":"assistant","content":["#,
        };
        list.push_around(open, turn, "]}");
    }
    list
}

fn user(entry: Entry) -> Vec<Value> {
    let content = |blocks| {
        let parts = entry.parts(blocks).into_iter().map(|part| match part {
            Part::Text(text) => json!({"type": "text", "text": text}),
            Part::Image(image) => json!({
                "type": "image",
                "source": {"type": "base64", "media_type": image.mime_type, "data": image.data},
            }),
        });
        parts.collect::<Vec<_>>()
    };
    match &entry.message.content[..] {
        [Block::ToolResult { tool_call_id, content: blocks, is_error }] => vec![json!({
            "type": "tool_result",
            "tool_use_id": json::identifier(tool_call_id),
            "content": content(blocks),
            "is_error": is_error,
        })],
        blocks => content(blocks),
    }
}

fn assistant(entry: Entry, dialect: Dialect) -> Vec<Value> {
    let takes_unsigned = dialect == Dialect::Deepseek;
    let thinking = |text: &str, signature: Option<&str>| json!({"type": "thinking", "thinking": text, "signature": signature.unwrap_or_default()});
    let blocks = entry.blocks().filter_map(|(block, state)| match block {
        Block::Text { text } if !text.trim().is_empty() => {
            Some(json!({"type": "text", "text": text}))
        }
        Block::Reasoning { text } => match (state.get("redacted"), state["signature"].as_str()) {
            (Some(data), _) => Some(json!({"type": "redacted_thinking", "data": data})),
            (None, None) if !(takes_unsigned && entry.is_own) => None,
            (None, signature) => Some(thinking(text, signature)),
        },
        Block::ToolCall(call) => Some(json!({
            "type": "tool_use",
            "id": json::identifier(&call.id),
            "name": json::identifier(&call.name),
            "input": serde_json::from_str(json::arguments(&call.arguments)).unwrap_or(json!({})),
        })),
        _ => None,
    });
    let mut blocks: Vec<_> = blocks.collect();
    let is_thinking = |block: &Value| block["type"] != "text" && block["type"] != "tool_use";
    // A message may not end with thinking, as one that hit the token limit would.
    while blocks.pop_if(|block| is_thinking(block)).is_some() {}
    if takes_unsigned && blocks.first().is_some_and(|first| !is_thinking(first)) {
        blocks.insert(0, thinking("", None));
    }
    blocks
}
