//! Between the content that a connection sends and the blocks that the log holds.

use anyhow::Result;
use dsh_core::llm::image;
use dsh_protocol::message::{Attachment, Block, Message};
use dsh_protocol::session::{Content, ContentBlock};

pub(crate) fn blocks_of(content: Content) -> Result<(Vec<Block>, Vec<Attachment>)> {
    let sent = match content {
        Content::Text(text) => vec![ContentBlock::Text { text }],
        Content::Blocks(blocks) => blocks,
    };
    let (mut blocks, mut attachments) = (Vec::new(), Vec::new());
    for block in sent {
        match block {
            ContentBlock::Text { text } if text.trim().is_empty() => {}
            ContentBlock::Text { text } => blocks.push(Block::Text { text }),
            ContentBlock::Image(sent) => blocks.push(Block::Image(image::checked(&sent)?)),
            ContentBlock::File(attachment) => attachments.push(attachment),
        }
    }
    Ok((blocks, attachments))
}

pub(crate) fn content_of(message: Message) -> impl Iterator<Item = ContentBlock> {
    let blocks = message.content.into_iter().filter_map(|block| match block {
        Block::Text { text } => Some(ContentBlock::Text { text }),
        Block::Image(image) => Some(ContentBlock::Image(image)),
        _ => None,
    });
    blocks.chain(message.attachments.into_iter().map(ContentBlock::File))
}
