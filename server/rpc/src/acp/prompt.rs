//! `session/prompt`: a turn, or a slash command.

use std::sync::Arc;

use agent_client_protocol_schema::v1::*;
use anyhow::Result;
use dsh_core::commands::Commands;
use dsh_core::fail;
use dsh_core::session::plugin_message;
use dsh_core::text::{code_block, code_span};
use dsh_protocol::events::{TurnEnd, TurnEndReason};
use dsh_protocol::message::{Attachment, Image};
use dsh_protocol::session::{self as ours, CommandResult};

use super::Link;
use super::feed::Feed;
use crate::methods::agent::user_message;

pub(super) async fn prompt(link: Arc<Link>, request: PromptRequest) -> Result<PromptResponse> {
    let feed = link.feed(&request.session_id)?;
    let (agent, from) = (&feed.agent, feed.agent.session.next_seq());
    let (mut blocks, mut embedded) = (Vec::new(), Vec::new());
    request.prompt.into_iter().try_for_each(|block| sort(block, &mut blocks, &mut embedded))?;
    let (message, commands) =
        (user_message(ours::Content::Blocks(blocks))?, agent.ctx.require::<Commands>()?);

    let first = if commands.names_one(agent, &message.text()).await {
        list_choices(&feed, commands.run(agent, &message.text()).await?).await?;
        TurnEndReason::Completed
    } else {
        embedded.into_iter().for_each(|text| agent.inject(plugin_message("attachment", text)));
        agent.followup(message).outcome().await.result.reason.clone()
    };
    // Goals and subagents go on in later turns, and ACP has no way to show work after the answer.
    agent.idle().await;
    let last = agent.session.newest_event::<TurnEnd>().filter(|event| event.seq >= from);
    let last = last.and_then(|event| event.parse()).filter(|_| first == TurnEndReason::Completed);
    let reason = last.map_or(first, |end: TurnEnd| end.reason);
    feed.flush().await?;
    Ok(PromptResponse::new(match reason {
        TurnEndReason::Completed => StopReason::EndTurn,
        TurnEndReason::MaxTokens => StopReason::MaxTokens,
        TurnEndReason::Blocked { .. } => StopReason::Refusal,
        TurnEndReason::Aborted { .. } | TurnEndReason::Interrupted => StopReason::Cancelled,
        TurnEndReason::Error { error } => return Err(error.into()),
    }))
}

fn sort(
    block: ContentBlock,
    blocks: &mut Vec<ours::ContentBlock>,
    embedded: &mut Vec<String>,
) -> Result<()> {
    let mut say = |words: &str| match blocks
        .iter_mut()
        .rfind(|block| matches!(block, ours::ContentBlock::Text { .. }))
    {
        Some(ours::ContentBlock::Text { text }) => text.push_str(words),
        _ => blocks.push(ours::ContentBlock::Text { text: words.to_owned() }),
    };
    match block {
        ContentBlock::Text(text) => say(&text.text),
        ContentBlock::Image(image) => blocks.push(ours::ContentBlock::Image(Image {
            mime_type: image.mime_type,
            data: image.data,
        })),
        ContentBlock::ResourceLink(link) if link.uri.starts_with("file:") => {
            say(&link.name);
            blocks.push(ours::ContentBlock::File(Attachment { uri: link.uri, range: None }));
        }
        ContentBlock::ResourceLink(link) => say(&link.uri),
        ContentBlock::Resource(EmbeddedResource {
            resource: EmbeddedResourceResource::TextResourceContents(contents),
            ..
        }) => {
            say(&contents.uri);
            embedded.push(format!(
                "The user attached {}:\n{}",
                contents.uri,
                code_block("", &contents.text)
            ));
        }
        _ => {
            return Err(fail!(
                "INVALID_CONTENT",
                "a prompt may hold text, images, links and text resources only"
            ));
        }
    }
    Ok(())
}

/// ACP has no picker, so the user gets the lines to type.
async fn list_choices(feed: &Feed, result: CommandResult) -> Result<()> {
    if result.choices.is_empty() {
        return Ok(());
    }
    let lines = result
        .choices
        .iter()
        .map(|choice| format!("\n- {} {}", code_span(&choice.line), choice.description));
    feed.update(SessionUpdate::AgentMessageChunk(ContentChunk::new(
        (result.text + &lines.collect::<String>()).into(),
    )))
    .await
}
