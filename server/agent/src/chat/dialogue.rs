//! Nodes for what the user, the model and the tools said.

use dsh_core::conversation::{Fold, Nodes};
use dsh_core::text::{head_and_tail, shorten, terminal_text};
use dsh_protocol::events::{
    AssistantChunk, AssistantMessage, LlmRetry, RequestSent, SessionEvent, StepEnd, StepStart,
    SurfaceOp, ToolCalled, ToolMeta, ToolProgress, ToolResult, UserMessage,
};
use dsh_protocol::message::{Block, Message, Source};
use dsh_protocol::model::Chunk;
use dsh_protocol::view::{
    AssistantNode, ContextNode, NodeData, ReasoningNode, ToolNode, ToolStatus, UserNode,
};
use serde::Deserialize;
use serde_json::{Map, Value};

/// How much of each end of a long output or diff a node holds. The log has all of it.
const SHOWN_BYTES: usize = 8 << 10;
/// The first of these arguments that a call has says most about it.
const TITLE_ARGUMENTS: &[&str] = &["command", "pattern", "file_path", "url", "description", "text"];

#[derive(Default)]
pub(super) struct Dialogue {
    turn: u32,
    /// Nodes that streamed in. They leave again unless the reply is logged whole.
    provisional: Vec<String>,
}

impl Fold for Dialogue {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes) {
        // People keep seeing the original of whatever compaction replaces.
        if let Some(SurfaceOp::Replace { .. }) = event.surface_op {
            return;
        }
        if let Some(chunk) = event.parse() {
            self.stream(chunk, nodes);
        } else if let Some(StepStart { turn, .. }) = event.parse() {
            self.turn = turn;
        } else if let Some(UserMessage(message)) = event.parse() {
            self.input(message, nodes);
        } else if let Some(reply) = event.parse() {
            self.reply(reply, nodes);
        } else if let Some(ToolCalled { turn, step, call_id, name, arguments }) = event.parse() {
            let id = tool_id(turn, step, &call_id);
            nodes.upsert(id, "", &tool_node(name, title_of(&arguments), ToolStatus::Running));
        } else if let Some(ToolProgress { turn, step, call_id, text }) = event.parse() {
            nodes.append(&tool_id(turn, step, &call_id), &terminal_text(&text));
        } else if let Some(result) = event.parse() {
            finish_tool(result, nodes);
        } else if event.is::<StepEnd>() || event.is::<LlmRetry>() || event.is::<RequestSent>() {
            self.provisional.drain(..).for_each(|id| nodes.remove(&id));
        }
    }
}

impl Dialogue {
    fn input(&self, message: Message, nodes: &mut Nodes) {
        let text = message.text();
        if let Source::Plugin { plugin } = message.source {
            return nodes.upsert(message.id, shown(&text), &ContextNode { plugin });
        }
        let images = message.content.into_iter().filter_map(|block| match block {
            Block::Image(image) => Some(image),
            _ => None,
        });
        let data = UserNode {
            turn: self.turn,
            attachments: message.attachments,
            images: images.collect(),
        };
        nodes.upsert(message.id, text, &data);
    }

    fn stream(&mut self, AssistantChunk { turn, step, chunk }: AssistantChunk, nodes: &mut Nodes) {
        match chunk {
            Chunk::TextDelta { text, .. } => {
                self.grow(reply_id(turn, step), &text, &AssistantNode { streaming: true }, nodes)
            }
            Chunk::ReasoningDelta { text, .. } => {
                self.grow(
                    reasoning_id(turn, step),
                    &text,
                    &ReasoningNode { streaming: true },
                    nodes,
                );
            }
            Chunk::ToolCallDelta { id: Some(id), name: Some(name), .. } => {
                self.grow(
                    tool_id(turn, step, &id),
                    "",
                    &tool_node(name, String::new(), ToolStatus::Pending),
                    nodes,
                );
            }
            _ => {}
        }
    }

    fn grow(&mut self, id: String, text: &str, data: &impl NodeData, nodes: &mut Nodes) {
        if self.provisional.contains(&id) {
            return nodes.append(&id, text);
        }
        nodes.upsert(&id, text, data);
        self.provisional.push(id);
    }

    fn reply(
        &mut self,
        AssistantMessage { turn, step, message, .. }: AssistantMessage,
        nodes: &mut Nodes,
    ) {
        let (mut reasoning, mut reply) = (String::new(), String::new());
        for block in &message.content {
            match block {
                Block::Reasoning { text } => reasoning += text,
                Block::Text { text } => reply += text,
                _ => {}
            }
        }
        self.settle(
            reasoning_id(turn, step),
            reasoning,
            &ReasoningNode { streaming: false },
            nodes,
        );
        self.settle(reply_id(turn, step), reply, &AssistantNode { streaming: false }, nodes);
        // Each card comes back when its call starts, so that live and reopened views agree on order.
        self.provisional.drain(..).for_each(|id| nodes.remove(&id));
    }

    fn settle(&mut self, id: String, text: String, data: &impl NodeData, nodes: &mut Nodes) {
        if !text.trim().is_empty() {
            self.provisional.retain(|other| *other != id);
            nodes.upsert(id, text, data);
        }
    }
}

fn finish_tool(ToolResult { turn, step, message, error, meta }: ToolResult, nodes: &mut Nodes) {
    let Source::Tool { call_id } = &message.source else { return };
    let id = tool_id(turn, step, call_id);
    let Some(Ok(started)) = nodes.get(&id).map(|node| ToolNode::deserialize(&node.data)) else {
        return;
    };
    let mut meta = meta.unwrap_or_default();
    meta.diff = meta.diff.map(|diff| shown(&diff));
    let status = if error.is_some() { ToolStatus::Failed } else { ToolStatus::Done };
    nodes.upsert(id, terminal_text(&shown(&message.text())), &ToolNode { status, meta, ..started });
}

fn tool_node(name: String, title: String, status: ToolStatus) -> ToolNode {
    ToolNode { name, title, status, meta: ToolMeta::default() }
}

pub(crate) fn title_of(arguments: &str) -> String {
    let arguments: Map<String, Value> = serde_json::from_str(arguments).unwrap_or_default();
    let preferred = TITLE_ARGUMENTS.iter().filter_map(|name| arguments.get(*name));
    let one_liners =
        arguments.values().filter(|value| value.as_str().is_some_and(|text| !text.contains('\n')));
    let title = preferred.chain(one_liners).find_map(Value::as_str);
    shorten(title.unwrap_or_default(), SHOWN_BYTES).into_owned()
}

fn shown(text: &str) -> String {
    head_and_tail(text, SHOWN_BYTES, SHOWN_BYTES).into_owned()
}

fn reply_id(turn: u32, step: u32) -> String {
    format!("reply:{turn}.{step}")
}

fn reasoning_id(turn: u32, step: u32) -> String {
    format!("reasoning:{turn}.{step}")
}

fn tool_id(turn: u32, step: u32, call_id: &str) -> String {
    format!("tool:{turn}.{step}:{call_id}")
}
