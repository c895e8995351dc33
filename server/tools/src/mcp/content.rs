//! From MCP content to what the model can read.

use dsh_core::llm::image;
use dsh_protocol::message::{Block, Image};
use rmcp::model::{ContentBlock, ResourceContents};

pub(super) fn block_of(content: ContentBlock) -> Block {
    match content {
        ContentBlock::Text(text) => Block::text(text.text),
        ContentBlock::Image(sent) => {
            image::checked(&Image { mime_type: sent.mime_type, data: sent.data }).map_or_else(
                |error| Block::text(format!("[An image is left out: {error}]")),
                Block::Image,
            )
        }
        ContentBlock::Resource(embedded) => Block::text(text_of(embedded.resource)),
        ContentBlock::ResourceLink(link) => Block::text(format!("[{}]({})", link.name, link.uri)),
        _ => Block::text("[Content that is neither text nor an image is left out.]"),
    }
}

pub(super) fn text_of(contents: ResourceContents) -> String {
    match contents {
        ResourceContents::TextResourceContents { text, .. } => text,
        _ => "[Binary content is left out.]".to_owned(),
    }
}
