//! `dsh/agent/*`, `dsh/command/*` and `dsh/complete`.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::commands::Commands;
use dsh_core::fail;
use dsh_protocol::events::CancelCause;
use dsh_protocol::message::{Message, Source};
use dsh_protocol::methods::*;
use dsh_protocol::session::*;

use super::Table;
use crate::client::Client;
use crate::content::{blocks_of, content_of};

pub(super) fn register(table: &mut Table) -> Result<()> {
    table.on::<SendMessage, _>(send)?;
    table.on::<RunTurn, _>(run)?;
    table.on::<CancelTurn, _>(cancel)?;
    table.on::<DiscardMessage, _>(discard)?;
    table.on::<ListCommands, _>(list_commands)?;
    table.on::<RunCommand, _>(run_command)?;
    table.on::<Complete, _>(complete)
}

pub(crate) fn user_message(content: Content) -> Result<Message> {
    let (content, attachments) = blocks_of(content)?;
    let message = Message { attachments, ..dsh_core::session::message(Source::User, content) };
    if message.content.is_empty() && message.attachments.is_empty() {
        return Err(fail!("INVALID_CONTENT", "the message is empty"));
    }
    Ok(message)
}

async fn send(client: Arc<Client>, params: SendParams) -> Result<Sent> {
    let message = user_message(params.content)?;
    let message_id = message.id.clone();
    client.agent(&params.session_id)?.send(message, params.mode);
    Ok(Sent { message_id })
}

async fn run(client: Arc<Client>, params: RunParams) -> Result<RunResult> {
    let outcome =
        client.agent(&params.session_id)?.followup(user_message(params.content)?).outcome().await;
    events_sent(&client, &params.session_id, outcome.next_seq).await;
    Ok(outcome.result.clone())
}

async fn events_sent(client: &Client, session_id: &str, next_seq: u64) {
    if let Ok(subscription) = client.subscription(session_id) {
        subscription.sent_up_to(next_seq).await;
    }
}

async fn cancel(client: Arc<Client>, params: SessionRef) -> Result<Discarded> {
    let prompts = client.agent(&params.session_id)?.cancel(CancelCause::User);
    Ok(Discarded { content: prompts.into_iter().flat_map(content_of).collect() })
}

async fn discard(client: Arc<Client>, params: DiscardParams) -> Result<Discarded> {
    let taken = client.agent(&params.session_id)?.discard(|each| each.id == params.message_id);
    Ok(Discarded { content: taken.into_iter().flat_map(content_of).collect() })
}

async fn list_commands(client: Arc<Client>, params: SessionRef) -> Result<CommandList> {
    let agent = client.agent(&params.session_id)?;
    let commands = agent.ctx.require::<Commands>()?;
    commands.refresh(&agent).await;
    Ok(CommandList { commands: commands.list(&agent) })
}

async fn run_command(client: Arc<Client>, params: CommandParams) -> Result<CommandResult> {
    let agent = client.agent(&params.session_id)?;
    let result = agent.ctx.require::<Commands>()?.run(&agent, &params.line).await?;
    events_sent(&client, &params.session_id, agent.session.next_seq()).await;
    Ok(result)
}

async fn complete(client: Arc<Client>, params: CompleteParams) -> Result<Completions> {
    let agent = client.agent(&params.session_id)?;
    let typed = String::from_utf16_lossy(
        &params.text.encode_utf16().take(params.cursor).collect::<Vec<_>>(),
    );
    Ok(Completions { items: agent.ctx.require::<Commands>()?.complete(&agent, &typed).await? })
}
