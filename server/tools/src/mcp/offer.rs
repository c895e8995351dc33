//! Registers a server's tools as tools, and its prompts as commands.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::commands::{Command, Commands};
use dsh_core::fail;
use dsh_core::safety::Safety;
use dsh_core::session::message;
use dsh_core::tools::{Access, Call, DynTool, Output, Tools};
use dsh_kernel::Context;
use dsh_protocol::message::{Block, Source};
use dsh_protocol::model::ToolSchema;
use dsh_protocol::session::CommandResult;
use rmcp::model::{CallToolRequestParams, GetPromptRequestParams, Prompt, Tool};
use serde_json::Value;

use super::content::block_of;
use super::server::{Offer, Server};

const MAX_NAME: usize = 64;

/// One session's use of one server.
pub(super) struct Mount {
    pub(super) ctx: Context,
    pub(super) server: Arc<Server>,
    registered: tokio::sync::Mutex<Option<(Arc<Offer>, Context)>>,
}

impl Mount {
    /// Follows the server's offers, and keeps the server running, until `ctx` is disposed.
    pub(super) fn start(ctx: Context, server: Arc<Server>) -> Result<Arc<Self>> {
        let mount = Arc::new(Self { ctx, server, registered: Default::default() });
        let (follower, mut offers) = (mount.clone(), mount.server.offers.clone());
        offers.mark_changed();
        mount.ctx.spawn(async move {
            while offers.changed().await.is_ok() {
                follower.catch_up().await?;
            }
            std::future::pending().await
        })?;
        Ok(mount)
    }

    /// Swaps the whole set if the offer has changed.
    pub(super) async fn catch_up(&self) -> Result<()> {
        let (mut registered, offer) = (self.registered.lock().await, self.server.offer());
        if let Some((_, stale)) = registered.take_if(|(old, _)| !Arc::ptr_eq(old, &offer)) {
            stale.dispose().await;
        }
        if registered.is_none() {
            let ctx = &registered.insert((offer.clone(), self.ctx.child(self.ctx.owner())?)).1;
            let (tools, commands) = (ctx.require::<Tools>()?, ctx.require::<Commands>()?);
            let added = offer
                .tools
                .iter()
                .map(|tool| tools.register_dyn(ctx, Arc::new(McpTool::new(&self.server, tool))));
            let added = added.chain(
                offer
                    .prompts
                    .iter()
                    .map(|prompt| commands.register(ctx, command(&self.server, prompt))),
            );
            added
                .filter_map(Result::err)
                .for_each(|error| tracing::warn!("MCP server {}: {error}", self.server.spec.name));
        }
        Ok(())
    }
}

/// A name that every provider takes. One that had to change gains a hash, so that it stays unique.
fn qualified(server: &str, name: &str) -> String {
    let full = format!("mcp__{server}__{name}");
    let mut plain =
        full.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
    if plain != full || plain.len() > MAX_NAME {
        plain.truncate(MAX_NAME - 13);
        plain = format!("{plain}_{}", &blake3::hash(full.as_bytes()).to_hex()[..12]);
    }
    plain
}

struct McpTool {
    server: Arc<Server>,
    name: String,
    schema: ToolSchema,
    access: Access,
}

impl McpTool {
    fn new(server: &Arc<Server>, tool: &Tool) -> Self {
        let mut parameters = (*tool.input_schema).clone();
        parameters.shift_remove("$schema");
        parameters.insert("type".to_owned(), "object".into());
        let description = tool.description.as_deref().unwrap_or_default().to_owned();
        let schema = ToolSchema {
            name: qualified(&server.spec.name, &tool.name),
            description,
            parameters: parameters.into(),
        };
        let reads_only =
            tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true));
        Self {
            server: server.clone(),
            name: tool.name.to_string(),
            schema,
            access: if reads_only { Access::Read } else { Access::Execute },
        }
    }
}

#[async_trait]
impl DynTool for McpTool {
    fn schema(&self) -> &ToolSchema {
        &self.schema
    }

    fn access(&self, _: &Value) -> Result<Access> {
        Ok(self.access)
    }

    async fn run(&self, call: &Arc<Call>) -> Result<Output> {
        call.agent.ctx.require::<dyn Safety>()?.admit_outside(call).await?;
        let mut params = CallToolRequestParams::new(self.name.clone());
        params.arguments = call.arguments.as_object().cloned();
        let result = call
            .cancel
            .run_until_cancelled(
                self.server.ask(|peer| async move { peer.call_tool(params).await }),
            )
            .await;
        let result = result.ok_or_else(|| {
            fail!("ABORTED", "the turn was stopped while this call ran; it may still take effect.")
        })??;
        let mut content: Vec<_> = result.content.into_iter().map(block_of).collect();
        if content.is_empty() {
            content.extend(result.structured_content.map(|value| Block::text(value.to_string())));
        }
        Ok(Output {
            content,
            error: (result.is_error == Some(true)).then(|| "TOOL_ERROR".to_owned()),
            ..Output::default()
        })
    }
}

fn command(server: &Arc<Server>, prompt: &Prompt) -> Command {
    let parameters = prompt.arguments.iter().flatten();
    let usage: Vec<_> = parameters
        .map(|each| {
            if each.required == Some(true) { each.name.clone() } else { format!("[{}]", each.name) }
        })
        .collect();
    let (name, description) = (
        qualified(&server.spec.name, &prompt.name),
        prompt.description.clone().unwrap_or_default(),
    );
    let (server, prompt) = (server.clone(), prompt.clone());
    Command::new(&name, &description, move |agent, input| {
        send_prompt(server.clone(), prompt.clone(), agent, input)
    })
    .usage(&usage.join(" "))
}

/// Words fill the arguments in order, and the last takes the rest.
async fn send_prompt(
    server: Arc<Server>,
    prompt: Prompt,
    agent: Arc<Agent>,
    input: String,
) -> Result<CommandResult> {
    let (parameters, mut params) =
        (prompt.arguments.unwrap_or_default(), GetPromptRequestParams::new(prompt.name));
    let mut rest = input.trim();
    for (parameter, number) in parameters.iter().zip(1..) {
        let parts = rest.split_once(char::is_whitespace).filter(|_| number < parameters.len());
        let (word, after) = parts.unwrap_or((rest, ""));
        rest = after.trim_start();
        let word = Some(word).filter(|word| !word.is_empty());
        ensure!(
            word.is_some() || parameter.required != Some(true),
            "This prompt needs `{}`.",
            parameter.name
        );
        params
            .arguments
            .get_or_insert_default()
            .extend(word.map(|word| (parameter.name.clone(), word.into())));
    }
    let messages = server.ask(|peer| async move { peer.get_prompt(params).await }).await?.messages;
    ensure!(!messages.is_empty(), "The server's prompt is empty.");
    agent.followup(message(
        Source::User,
        messages.into_iter().map(|each| block_of(each.content)).collect(),
    ));
    Ok(CommandResult::done(""))
}
