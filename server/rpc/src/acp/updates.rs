//! Conversation nodes as ACP updates.

use std::collections::HashMap;

use agent_client_protocol_schema::v1::*;
use dsh_core::conversation::Nodes;
use dsh_core::text::code_block;
use dsh_protocol::view::{
    self, ApprovalNode, AssistantNode, ContextNode, Node, NodeData, ReasoningNode, ToolNode,
    ToolStatus, UserNode,
};
use serde::Deserialize;

/// What the editor has been sent of each node. ACP messages only grow, and never change.
#[derive(Default)]
pub(super) struct Told(HashMap<String, Sent>);

#[derive(Default, PartialEq)]
struct Sent {
    bytes: usize,
    hash: Option<blake3::Hash>,
}

impl Told {
    pub(super) fn replayed(node: &Node) -> Option<SessionUpdate> {
        (node.kind == UserNode::KIND)
            .then(|| SessionUpdate::UserMessageChunk(chunk(node, &node.text)))
    }

    pub(super) fn forget(&mut self, id: &str) {
        self.0.remove(id);
    }

    pub(super) fn news_of(&mut self, node: &Node) -> Option<SessionUpdate> {
        match node.kind.as_str() {
            UserNode::KIND | ContextNode::KIND | ApprovalNode::KIND => None,
            AssistantNode::KIND => self.growth_of(node).map(SessionUpdate::AgentMessageChunk),
            ReasoningNode::KIND => self.growth_of(node).map(SessionUpdate::AgentThoughtChunk),
            ToolNode::KIND => self.tool_news(node, ToolNode::deserialize(&node.data).ok()?),
            // The answer to the prompt carries the error that ended its turn.
            view::NoticeNode::KIND
                if node.id.starts_with("end:") && node.data["level"] != "warning" =>
            {
                None
            }
            "todos" => plan(node).map(SessionUpdate::Plan),
            _ => {
                let hash = Some(blake3::hash(node.text.as_bytes()));
                let is_news =
                    std::mem::replace(&mut self.0.entry(node.id.clone()).or_default().hash, hash)
                        != hash;
                (is_news && !node.text.is_empty()).then(|| {
                    SessionUpdate::AgentMessageChunk(chunk(node, &format!("\n\n{}\n\n", node.text)))
                })
            }
        }
    }

    fn growth_of(&mut self, node: &Node) -> Option<ContentChunk> {
        let sent = self.0.entry(node.id.clone()).or_default();
        let rest = node.text.get(sent.bytes..).filter(|rest| !rest.is_empty())?;
        sent.bytes = node.text.len();
        Some(chunk(node, rest))
    }

    fn tool_news(&mut self, node: &Node, tool: ToolNode) -> Option<SessionUpdate> {
        let status = match tool.status {
            ToolStatus::Pending => return None,
            ToolStatus::Running => ToolCallStatus::InProgress,
            ToolStatus::Done => ToolCallStatus::Completed,
            ToolStatus::Failed => ToolCallStatus::Failed,
        };
        let content = match (&tool.meta.path, &tool.meta.diff) {
            (Some(path), Some(diff)) => diffs(path, diff),
            _ => Vec::from_iter((!node.text.is_empty()).then(|| code_block("", &node.text).into())),
        };
        let line = tool.meta.line.map(|line| line as u32);
        let locations =
            Vec::from_iter(tool.meta.path.map(|path| ToolCallLocation::new(path).line(line)));
        if self.0.insert(node.id.clone(), Sent::default()).is_some() {
            let fields =
                ToolCallUpdateFields::new().status(status).content(content).locations(locations);
            return Some(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(
                node.id.clone(),
                fields,
            )));
        }
        let call =
            ToolCall::new(node.id.clone(), format!("{} {}", tool.name, tool.title).trim_end())
                .kind(kind_of(&tool.name));
        Some(SessionUpdate::ToolCall(call.status(status).content(content).locations(locations)))
    }
}

fn chunk(node: &Node, text: &str) -> ContentChunk {
    ContentChunk::new(text.into()).message_id(MessageId::new(node.id.clone()))
}

fn kind_of(tool: &str) -> ToolKind {
    match tool {
        "read" | "read_image" => ToolKind::Read,
        "edit" | "write" => ToolKind::Edit,
        "glob" | "grep" | "lsp" | "web_search" => ToolKind::Search,
        "bash" | "terminal_open" | "terminal_send" => ToolKind::Execute,
        "web_fetch" => ToolKind::Fetch,
        _ => ToolKind::Other,
    }
}

/// One ACP diff for each hunk, since a node does not hold whole files.
fn diffs(path: &str, unified: &str) -> Vec<ToolCallContent> {
    let side = |hunk: &str, mark: char| -> String {
        hunk.split_inclusive('\n')
            .skip(1)
            .filter_map(|line| line.strip_prefix([mark, ' ']))
            .collect()
    };
    let diff = |hunk: &str| {
        Diff::new(path, side(hunk, '+'))
            .old_text(Some(side(hunk, '-')).filter(|old| !old.is_empty()))
            .into()
    };
    unified.replace("\n@@", "\n\0@@").split('\0').map(diff).collect()
}

fn plan(node: &Node) -> Option<Plan> {
    let entry = |todo: &serde_json::Value| {
        Some(PlanEntry::new(
            todo["content"].as_str()?,
            PlanEntryPriority::Medium,
            PlanEntryStatus::deserialize(&todo["status"]).ok()?,
        ))
    };
    Some(Plan::new(node.data["todos"].as_array()?.iter().filter_map(entry).collect()))
}

/// Each option's id is the outcome that it stands for.
pub(super) fn permission_request(
    session_id: &str,
    nodes: &Nodes,
    approval: &ApprovalNode,
) -> RequestPermissionRequest {
    let request = &approval.request;
    let is_its_call = |node: &&Node| {
        request
            .call_id
            .as_ref()
            .is_some_and(|id| node.kind == ToolNode::KIND && node.id.ends_with(&format!(":{id}")))
    };
    let id = nodes.iter().rfind(is_its_call).map_or(&approval.approval_id, |node| &node.id);
    let mut content = Vec::<ToolCallContent>::from_iter(request.reason.clone().map(Into::into));
    content.extend(request.command.as_deref().map(|command| code_block("sh", command).into()));
    content.extend(
        request
            .diff
            .iter()
            .flat_map(|diff| diffs(request.path.as_deref().unwrap_or_default(), diff)),
    );
    let options = [
        Some(PermissionOption::new("allowed-once", "Allow", PermissionOptionKind::AllowOnce)),
        request.rule.as_ref().map(|rule| {
            PermissionOption::new(
                "allowed-always",
                format!("Always allow: {rule}"),
                PermissionOptionKind::AllowAlways,
            )
        }),
        Some(PermissionOption::new("rejected", "Reject", PermissionOptionKind::RejectOnce)),
    ];
    let call = ToolCallUpdate::new(
        id.clone(),
        ToolCallUpdateFields::new().title(request.title.clone()).content(content),
    );
    RequestPermissionRequest::new(
        session_id.to_owned(),
        call,
        options.into_iter().flatten().collect(),
    )
}
