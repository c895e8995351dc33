//! `dsh/plugin/*`: a connection is a plugin instance, whether it is an editor or a program that a
//! row started.

mod link;
mod listeners;
mod process;
mod provider;
mod tool;

pub(crate) use process::ProcessPlugin;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::commands::{Command, Commands};
use dsh_core::conversation::Conversation;
use dsh_core::fail;
use dsh_core::llm::Llm;
use dsh_core::prompt::SystemPrompt;
use dsh_core::tools::Tools;
use dsh_kernel::Context;
use dsh_protocol::methods::{AppendEvent, CallPluginCommand, Register, Unregister};
use dsh_protocol::plugin::*;
use dsh_protocol::{Empty, Failure};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{SetOnce, mpsc};

use crate::client::Client;
use crate::methods::Table;
use link::Link;

/// A command may wait for the person who typed it.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);

/// What one connection has registered.
#[derive(Default)]
pub(crate) struct PluginState {
    /// The row that started the program, if it is not a client.
    row: Option<String>,
    registrations: Arc<Mutex<HashMap<String, Registered>>>,
    /// Set by the first registration, to what was wrong with it.
    started: SetOnce<Result<(), String>>,
    streams: Mutex<HashMap<String, mpsc::Sender<dsh_protocol::model::Chunk>>>,
}

struct Registered {
    ctx: Context,
    /// Its listeners that can refuse something.
    policies: Vec<Listener>,
}

impl PluginState {
    pub(crate) fn is_process(&self) -> bool {
        self.row.is_some()
    }

    /// A piece that does not parse fails its reply, which would otherwise end with a gap.
    pub(crate) async fn receive(&self, params: Value) {
        let id = params["streamId"].as_str().unwrap_or_default();
        let Some(stream) = self.streams.lock().get(id).cloned() else { return };
        let chunk = serde_json::from_value(params).map_or_else(
            |error| Failure::new("PLUGIN_FAILED", format!("a chunk is not valid: {error}")).into(),
            |PluginChunk { chunk, .. }| chunk,
        );
        stream.send(chunk).await.ok();
    }
}

/// Listens again with the policies of a connection that has died, for the agents that they had.
/// They fail at once, which refuses all that they guard.
fn stand_guard(guards: &Context, dead: &Arc<Client>) -> Result<()> {
    for (id, Registered { ctx, policies }) in dead.plugin.registrations.lock().iter() {
        let ctx = guards.beside(ctx);
        policies.iter().try_for_each(|each| listeners::listen(&ctx, Link::to(dead), id, each))?;
    }
    Ok(())
}

pub(crate) fn register_methods(table: &mut Table) -> Result<()> {
    table.on::<Register, _>(register)?;
    table.on::<Unregister, _>(unregister)?;
    table.on::<AppendEvent, _>(append)
}

async fn register(client: Arc<Client>, params: RegisterParams) -> Result<Registration> {
    let (state, registration_id) = (&client.plugin, dsh_core::new_id());
    let ctx = match &params.session_id {
        Some(id) => client.agent(id)?.adopt(&client.ctx)?,
        None => client.ctx.child(client.ctx.owner())?,
    };
    let policies = params.listeners.iter().filter(|each| listeners::is_policy(each.event));
    let registered = Registered { ctx: ctx.clone(), policies: policies.cloned().collect() };
    let (all, id) = (state.registrations.clone(), registration_id.clone());
    ctx.defer(async move { _ = all.lock().remove(&id) })?;
    state.registrations.lock().insert(registration_id.clone(), registered);
    let added = add(&ctx, Link::to(&client), &registration_id, params);
    if added.is_err() {
        ctx.dispose().await;
    }
    state.started.set(added.as_ref().copied().map_err(|error| format!("{error:#}"))).ok();
    added.map(|()| Registration { registration_id })
}

fn add(ctx: &Context, link: Link, id: &str, params: RegisterParams) -> Result<()> {
    for tool in params.tools {
        ctx.require::<Tools>()?
            .register_dyn(ctx, Arc::new(tool::RemoteTool::new(link.clone(), tool)?))?;
    }
    for command in params.commands {
        ctx.require::<Commands>()?.register(ctx, remote_command(link.clone(), command)?)?;
    }
    for PromptSection { name, text, order } in params.prompt_sections {
        ctx.require::<SystemPrompt>()?.section(ctx, &name, order, &text)?;
    }
    for provider in params.providers {
        ctx.require::<Llm>()?
            .register(ctx, Arc::new(provider::RemoteProvider { link: link.clone(), provider }))?;
    }
    for renderer in params.renderers {
        ctx.require::<Conversation>()?.renderers.insert(ctx, renderer.kind.clone(), renderer)?;
    }
    params.listeners.iter().try_for_each(|each| listeners::listen(ctx, link.clone(), id, each))
}

fn remote_command(
    link: Link,
    PluginCommand { name, description, usage }: PluginCommand,
) -> Result<Command> {
    check_name("command", &name)?;
    let own_name = name.clone();
    let command = Command::new(&name, &description, move |agent, input| {
        let (link, params) = (
            link.clone(),
            PluginCommandParams {
                session_id: agent.id().to_owned(),
                name: own_name.clone(),
                input,
            },
        );
        async move { link.call::<CallPluginCommand>(&params, COMMAND_TIMEOUT).await }
    });
    Ok(command.usage(&usage))
}

/// Providers refuse a whole request over one bad tool name.
fn check_name(what: &str, name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    match is_plain && (1..=64).contains(&name.len()) {
        true => Ok(()),
        false => Err(fail!(
            "INVALID_PARAMS",
            "the {what} name `{name}` must be 1 to 64 letters, digits, `_` or `-`"
        )),
    }
}

async fn unregister(client: Arc<Client>, params: Registration) -> Result<Empty> {
    let registration = client.plugin.registrations.lock().remove(&params.registration_id);
    let unknown = || {
        fail!(
            "REGISTRATION_NOT_FOUND",
            "this connection has no registration {}",
            params.registration_id
        )
    };
    registration.ok_or_else(unknown)?.ctx.dispose().await;
    Ok(Empty {})
}

async fn append(
    client: Arc<Client>,
    AppendParams { session_id, kind, event }: AppendParams,
) -> Result<Empty> {
    if !kind.starts_with(EVENT_PREFIX) {
        return Err(fail!(
            "INVALID_PARAMS",
            "a plugin's event type must start with `{EVENT_PREFIX}`"
        ));
    }
    client.agent(&session_id)?.session.append_foreign(kind, &serde_json::to_value(event)?)?;
    Ok(Empty {})
}
