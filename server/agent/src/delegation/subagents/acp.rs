//! Another product as a subagent: one turn over the Agent Client Protocol, in the parent's sandbox.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1 as acp;
use anyhow::{Context as _, Result, anyhow, ensure};
use async_trait::async_trait;
use dsh_core::fail;
use dsh_core::host::log_stderr;
use dsh_core::process::{Process, Spawn, Subprocess};
use dsh_core::safety::{CommandRequest, Grant, Mode, Safety};
use dsh_core::subagents::{Report, Request, SubagentProvider, Subagents, Task};
use dsh_core::tools::{Access, Call, DynTool, Output, Tools, parameters_of};
use dsh_kernel::{Context, Plugin, Service};
use dsh_protocol::events::TurnEndReason;
use dsh_protocol::model::ToolSchema;
use dsh_wire::{Connection, Framing, Handler, Outcome, Peer, Reply, RpcError};
use futures_util::FutureExt;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::STOPPED;
use super::tool::output_of;

const TOOL: &str = "delegate";
const DESCRIPTION: &str = "Give a task to another coding agent product, in this workspace, and get its answer. It knows only `prompt`. Use it when the user asks for that product.";
const START_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub(super) struct OutsideAgents;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// Products by name. The `delegate` tool is offered once there is one.
    agents: BTreeMap<String, Product>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Product {
    /// The program that speaks ACP on stdio, and its arguments.
    command: Vec<String>,
    /// Added to its environment, from which keys have been removed.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Folders for its own state, which it may write beside the workspace.
    #[serde(default)]
    writable: Vec<PathBuf>,
    /// What it needs beyond the session's mode, which the user is asked for. Default: `network`.
    access: Option<Grant>,
}

impl Plugin for OutsideAgents {
    const NAME: &'static str = "subagent-acp";
    const NEEDS: &'static [&'static str] = &[<dyn Subagents>::KEY, Tools::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        if config.agents.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = config.agents.keys().cloned().collect();
        for (name, product) in config.agents {
            ensure!(!product.command.is_empty(), "the `command` of `{name}` must name a program");
            ctx.get::<dyn Subagents>()?.register(ctx, &name, Arc::new(product))?;
        }
        let mut parameters = parameters_of::<Args>();
        parameters["properties"]["agent"]["enum"] = json!(names);
        let schema = ToolSchema { name: TOOL.into(), description: DESCRIPTION.into(), parameters };
        ctx.get::<Tools>()?.register_dyn(ctx, Arc::new(Delegate { schema, names }))
    }
}

struct Delegate {
    schema: ToolSchema,
    names: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    agent: String,
    /// A few words, shown to the user.
    description: String,
    prompt: String,
}

#[async_trait]
impl DynTool for Delegate {
    fn schema(&self) -> &ToolSchema {
        &self.schema
    }

    /// It works on the disk like a command, and is never in the background, so that the snapshots
    /// around the call give review all its edits.
    fn access(&self, arguments: &Value) -> Result<Access> {
        match Args::deserialize(arguments) {
            Ok(args) if self.names.contains(&args.agent) => Ok(Access::Execute),
            Ok(_) => {
                Err(fail!("INVALID_ARGS", "`agent` must be one of: {}.", self.names.join(", ")))
            }
            Err(error) => Err(fail!("INVALID_ARGS", "the arguments do not fit `{TOOL}`: {error}.")),
        }
    }

    async fn run(&self, call: &Arc<Call>) -> Result<Output> {
        let Args { agent: provider, description, prompt } = Args::deserialize(&call.arguments)?;
        let request = Request { provider, description, prompt, cancel: call.cancel.clone() };
        let work = call.agent.ctx.require::<dyn Subagents>()?.start(call, request)?;
        Ok(output_of(work.await))
    }
}

#[async_trait]
impl SubagentProvider for Product {
    async fn run(&self, task: &Arc<Task>, prompt: String) -> Result<Report> {
        let (process, is_allowed) = self.start(task, &prompt).await?;
        let Process { stdin, stdout, stderr, control, .. } = process;
        let connection =
            Connection::over(stdout, stdin.context("it has no stdin")?, Framing::Lines);
        let (peer, answer) = (connection.peer(), Arc::<Mutex<String>>::default());
        let listener = Listener { task: task.clone(), answer: answer.clone(), is_allowed };
        let ctx = task.call.agent.ctx.child(&task.provider)?;
        let last_words = log_stderr(&ctx, &task.provider, stderr)?;
        ctx.spawn(async move { Ok(connection.serve(listener).await?) })?;

        let ended = task.cancel.run_until_cancelled(converse(&peer, task, prompt)).await;
        // Nothing of it may write once the call has returned.
        control.stop().await.ok();
        let reason = match ended.unwrap_or(Ok(STOPPED)) {
            Err(error) => {
                let said = last_words.text().await;
                Err(anyhow!("{error:#}{said}"))
            }
            reason => reason,
        };
        ctx.dispose().await;
        let text = std::mem::take(&mut *answer.lock());
        let failed = |error| TurnEndReason::Error { error: dsh_core::failure_of(&error) };
        Ok(Report { reason: reason.unwrap_or_else(failed), text })
    }
}

impl Product {
    /// Admitted like any command of the parent's. Also says whether to grant what the product asks
    /// for: yes if the sandbox bounds it anyway, or if the parent itself is never asked.
    async fn start(&self, task: &Task, prompt: &str) -> Result<(Process, bool)> {
        let (parent, argv) = (&task.call.agent, self.command.clone());
        let safety = parent.ctx.require::<dyn Safety>()?;
        let request = CommandRequest {
            command: shlex::try_join(argv.iter().map(String::as_str))?,
            cwd: None,
            grant: Some(self.access.unwrap_or(Grant::Network)),
            justification: Some(format!("To give {} this task: {prompt}", task.provider)),
        };
        let mut confinement = safety.admit(&task.call, request).await?;
        if let Some(confinement) = &mut confinement {
            confinement.writable.extend_from_slice(&self.writable);
        }
        let is_allowed = confinement.is_some() || safety.mode(parent) == Mode::DangerFullAccess;
        let (cwd, env) = (parent.session.cwd().to_owned(), self.env.clone());
        let spec = Spawn { argv, cwd, env, confinement, ..Spawn::default() };
        Ok((parent.ctx.require::<dyn Subprocess>()?.spawn(spec).await?, is_allowed))
    }
}

async fn converse(peer: &Peer, task: &Task, prompt: String) -> Result<TurnEndReason> {
    let open = async {
        let hello = acp::InitializeRequest::new(ProtocolVersion::V1);
        let agent: acp::InitializeResponse = peer.request("initialize", &hello).await?;
        ensure!(agent.protocol_version == ProtocolVersion::V1, "it does not speak ACP version 1");
        let new = acp::NewSessionRequest::new(task.call.agent.session.cwd());
        Ok(peer.request::<acp::NewSessionResponse>("session/new", &new).await?.session_id)
    };
    let session = tokio::time::timeout(START_TIMEOUT, open).await;
    let session = session.context("it gave no answer").flatten().context("it opened no session")?;
    let request = acp::PromptRequest::new(session, vec![prompt.into()]);
    let response = peer.request::<acp::PromptResponse>("session/prompt", &request).await;
    peer.caught_up().await;
    let blocked = |reason: &str| TurnEndReason::Blocked { reason: reason.to_owned() };
    Ok(match response?.stop_reason {
        acp::StopReason::EndTurn => TurnEndReason::Completed,
        acp::StopReason::MaxTokens => TurnEndReason::MaxTokens,
        acp::StopReason::Cancelled => STOPPED,
        acp::StopReason::Refusal => blocked("it refused the task"),
        _ => blocked("it reached a limit of its own"),
    })
}

struct Listener {
    task: Arc<Task>,
    /// What it has said since its last tool call.
    answer: Arc<Mutex<String>>,
    is_allowed: bool,
}

impl Listener {
    /// Never "always", which the product would remember beyond this task.
    fn decide(&self, params: Value) -> Outcome {
        let request: acp::RequestPermissionRequest =
            serde_json::from_value(params).map_err(RpcError::internal)?;
        let kind = match self.is_allowed {
            true => acp::PermissionOptionKind::AllowOnce,
            false => acp::PermissionOptionKind::RejectOnce,
        };
        let option = request.options.into_iter().find(|option| option.kind == kind);
        let outcome = option.map_or(acp::RequestPermissionOutcome::Cancelled, |option| {
            acp::RequestPermissionOutcome::Selected(acp::SelectedPermissionOutcome::new(
                option.option_id,
            ))
        });
        serde_json::value::to_raw_value(&acp::RequestPermissionResponse::new(outcome))
            .map_err(RpcError::internal)
    }
}

impl Handler for Listener {
    fn request(&mut self, method: &str, params: Value) -> Reply {
        let outcome = match method {
            "session/request_permission" => self.decide(params),
            _ => Err(RpcError::method_not_found(method)),
        };
        Reply::Inline(std::future::ready(outcome).boxed())
    }

    async fn notification(&mut self, _: &str, params: Value) {
        let Ok(acp::SessionNotification { update, .. }) = serde_json::from_value(params) else {
            return;
        };
        let mut answer = self.answer.lock();
        match update {
            acp::SessionUpdate::AgentMessageChunk(acp::ContentChunk {
                content: acp::ContentBlock::Text(more),
                ..
            }) if answer.len() < MAX_ANSWER_BYTES => answer.push_str(&more.text),
            acp::SessionUpdate::ToolCall(call) => {
                answer.clear();
                self.task.progress(&call.title);
            }
            _ => {}
        }
    }
}
