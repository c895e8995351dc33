use dsh_protocol::view::{
    CommandNode, ContextNode, Node, NodeData, ReasoningNode, ToolNode, UserNode,
};
use serde::Deserialize;

use crate::text::{code_block, code_span};

/// A node as Markdown that stands on its own, for transcripts.
pub fn to_markdown(node: &Node) -> String {
    let field = |name: &str| node.data[name].as_str().unwrap_or_default();
    let folded = |summary: &str| {
        format!(
            "<details><summary>{summary}</summary>\n\n{}\n\n</details>",
            code_block("", &node.text)
        )
    };
    match node.kind.as_str() {
        UserNode::KIND => format!("## You\n\n{}\n\n## dsh", node.text),
        ReasoningNode::KIND => folded("Reasoning"),
        ContextNode::KIND => folded("Context"),
        CommandNode::KIND => format!("{}\n\n{}", code_span(field("line")), node.text),
        ToolNode::KIND => {
            let diff = ToolNode::deserialize(&node.data).ok().and_then(|tool| tool.meta.diff);
            let body =
                diff.map_or_else(|| code_block("", &node.text), |diff| code_block("diff", &diff));
            format!("{} {}\n\n{body}", code_span(field("name")), code_span(field("title")))
        }
        _ => node.text.clone(),
    }
}
