//! Passes the agent's events to a plugin, and acts on its answers.
//!
//! A plugin that cannot answer fails the event: what it guards is refused, not let through.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::agent::events::*;
use dsh_core::fail;
use dsh_core::files::FsAccess;
use dsh_core::llm::{ChunkStream, LlmStream};
use dsh_core::session::{Session, plugin_message};
use dsh_core::tools::{Call, Decision, Execute, Output, PostExecute, PreExecute};
use dsh_kernel::{Context, Next, Waterfall};
use dsh_protocol::interaction::ApprovalRequest;
use dsh_protocol::message::{Role, text_of};
use dsh_protocol::methods::CallPluginListener;
use dsh_protocol::model::ModelConfig;
use dsh_protocol::plugin::{
    Listener, ListenerEvent, ListenerParams, ListenerResult, PluginToolResult,
};
use dsh_protocol::session::Content;
use futures_util::StreamExt;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::link::Link;
use super::provider::{finished, messages_of};
use super::tool::output_of;

/// Whether a listener of this event can hold something back.
pub(super) fn is_policy(event: ListenerEvent) -> bool {
    use ListenerEvent::*;
    matches!(event, PreStep | PreExecute | Execute | PostExecute | FsAccess)
}

/// The fields of an answer that this event acts on.
fn answerable(event: ListenerEvent) -> &'static [&'static str] {
    use ListenerEvent::*;
    match event {
        AgentCreated => &["context"],
        PreStep => &["deny", "messages", "context"],
        Request => &["config"],
        RequestError => &["retry"],
        LlmStream => &["chunks"],
        PreExecute => &["deny", "ask"],
        Execute => &["result"],
        PostExecute => &["result", "context"],
        FsAccess => &["deny"],
        TurnStopping => &["context", "stop"],
        TurnEnded => &[],
    }
}

pub(super) fn listen(ctx: &Context, link: Link, id: &str, listener: &Listener) -> Result<()> {
    let ctx = ctx.with_priority(listener.priority);
    let timeout = Duration::from_millis(listener.timeout_ms.unwrap_or(10_000));
    let remote = Remote { link, registration_id: id.to_owned(), event: listener.event, timeout };
    match listener.event {
        ListenerEvent::PreStep => remote.wrap(&ctx, Remote::pre_step),
        ListenerEvent::Request => remote.wrap(&ctx, Remote::request),
        ListenerEvent::RequestError => remote.wrap(&ctx, Remote::request_error),
        ListenerEvent::LlmStream => remote.wrap(&ctx, Remote::llm_stream),
        ListenerEvent::PreExecute => remote.wrap(&ctx, Remote::pre_execute),
        ListenerEvent::Execute => remote.wrap(&ctx, Remote::execute),
        ListenerEvent::PostExecute => remote.wrap(&ctx, Remote::post_execute),
        ListenerEvent::FsAccess => remote.wrap(&ctx, Remote::fs_access),
        ListenerEvent::TurnStopping => {
            Ok(ctx.on_serial(move |event| remote.clone().turn_stopping(event))?)
        }
        ListenerEvent::AgentCreated => {
            Ok(ctx.on_parallel(move |event| remote.clone().created(event))?)
        }
        ListenerEvent::TurnEnded => {
            let owner = ctx.clone();
            Ok(ctx.on(move |event: &TurnEnded| {
                let params = ListenerParams {
                    turn: Some(event.turn),
                    outcome: Some(event.outcome.result.clone()),
                    ..remote.about(&event.agent.session)
                };
                let remote = remote.clone();
                owner.spawn(async move { remote.ask(params).await.map(drop) }).ok();
            })?)
        }
    }
}

#[derive(Clone)]
struct Remote {
    link: Link,
    registration_id: String,
    event: ListenerEvent,
    timeout: Duration,
}

impl Remote {
    fn wrap<E: Waterfall, F>(self, ctx: &Context, listener: fn(Self, E, Next<E>) -> F) -> Result<()>
    where
        F: Future<Output = Result<E::Output>> + Send + 'static,
    {
        Ok(ctx.wrap(move |event, next| listener(self.clone(), event, next))?)
    }

    fn about(&self, session: &Session) -> ListenerParams {
        ListenerParams {
            event: self.event,
            registration_id: self.registration_id.clone(),
            session_id: session.id().to_owned(),
            cwd: session.header.cwd.clone(),
            ..ListenerParams::default()
        }
    }

    fn about_step(&self, step: &Step) -> ListenerParams {
        ListenerParams {
            turn: Some(step.turn.number),
            step: Some(step.number),
            ..self.about(&step.agent.session)
        }
    }

    fn about_call(&self, call: &Call) -> ListenerParams {
        let (name, arguments) = (Some(call.name.clone()), Some(call.arguments.clone()));
        ListenerParams {
            turn: Some(call.turn),
            step: Some(call.step),
            call_id: Some(call.id.clone()),
            name,
            arguments,
            ..self.about(&call.agent.session)
        }
    }

    async fn ask(&self, params: ListenerParams) -> Result<ListenerResult> {
        let answer = self.link.call::<CallPluginListener>(&params, self.timeout).await?;
        let Some(answer) = answer else { return Ok(ListenerResult::default()) };
        let fields = json!(answer);
        let misplaced = fields.as_object().into_iter().flatten().find(|(name, value)| {
            !value.is_null() && **value != false && !answerable(self.event).contains(&name.as_str())
        });
        let Some((field, _)) = misplaced else { return Ok(answer) };
        let (name, event) = (self.link.name(), json!(self.event));
        Err(fail!("PLUGIN_FAILED", "{name} answered with `{field}`, which {event} does not take"))
    }

    async fn ask_until(
        &self,
        cancel: &CancellationToken,
        params: ListenerParams,
    ) -> Result<ListenerResult> {
        let answer = cancel.run_until_cancelled(self.ask(params)).await;
        answer.ok_or_else(|| fail!("ABORTED", "the turn was stopped."))?
    }

    fn context(&self, text: String) -> dsh_protocol::message::Message {
        plugin_message(self.link.0.plugin.row.as_deref().unwrap_or("editor-plugin"), text)
    }

    /// A client answers in the background, since it may be waiting for this very agent.
    async fn created(self, event: Arc<AgentCreated>) -> Result<()> {
        let agent = event.agent.clone();
        let is_process = self.link.0.plugin.is_process();
        let greet = async move {
            let context = self.ask(self.about(&agent.session)).await?.context;
            context.into_iter().for_each(|text| agent.inject(self.context(text)));
            Ok(())
        };
        if is_process { greet.await } else { Ok(event.agent.ctx.spawn(greet)?) }
    }

    async fn pre_step(self, mut event: PreStep, next: Next<PreStep>) -> Result<Entry> {
        let answer = self
            .ask_until(
                &event.step.turn.cancel,
                ListenerParams {
                    messages: Some(event.input.clone()),
                    ..self.about_step(&event.step)
                },
            )
            .await?;
        if let Some(reason) = answer.deny {
            return Ok(Entry::Reject(reason));
        }
        event.input = answer.messages.unwrap_or(event.input);
        if event.input.iter().any(|message| message.role != Role::User) {
            return Err(fail!(
                "PLUGIN_FAILED",
                "{} may enter only user-role messages",
                self.link.name()
            ));
        }
        event.input.splice(..0, answer.context.map(|text| self.context(text)));
        next.run(event).await
    }

    async fn request(
        self,
        mut event: AgentRequest,
        next: Next<AgentRequest>,
    ) -> Result<ModelConfig> {
        let answer = self
            .ask_until(
                &event.step.turn.cancel,
                ListenerParams {
                    config: Some(event.config.clone()),
                    ..self.about_step(&event.step)
                },
            )
            .await?;
        event.config = answer.config.unwrap_or(event.config);
        next.run(event).await
    }

    async fn request_error(
        self,
        event: RequestError,
        next: Next<RequestError>,
    ) -> Result<Recovery> {
        let failures = Some(event.earlier.iter().chain([&event.failure]).cloned().collect());
        let answer = self
            .ask_until(
                &event.step.turn.cancel,
                ListenerParams {
                    config: Some(event.config.clone()),
                    failures,
                    ..self.about_step(&event.step)
                },
            )
            .await?;
        if answer.retry { Ok(Recovery::Retry) } else { next.run(event).await }
    }

    async fn llm_stream(self, event: LlmStream, next: Next<LlmStream>) -> Result<ChunkStream> {
        let params = ListenerParams {
            config: Some(event.request.header().config.clone()),
            messages: Some(messages_of(&event.request)),
            purpose: Some(event.request.purpose()),
            ..self.about(&event.session)
        };
        match self.ask(params).await?.chunks {
            Some(chunks) => Ok(futures_util::stream::iter(finished(chunks)).boxed()),
            None => next.run(event).await,
        }
    }

    async fn pre_execute(self, event: PreExecute, next: Next<PreExecute>) -> Result<Decision> {
        let (call, answer) = (
            event.call.clone(),
            self.ask_until(&event.call.cancel, self.about_call(&event.call)).await?,
        );
        if let Some(reason) = answer.deny {
            return Ok(Decision::Deny(reason));
        }
        // Later listeners may still deny what this one would only ask about.
        Ok(match (next.run(event).await?, answer.ask) {
            (Decision::Allow, Some(reason)) => {
                Decision::Ask(ApprovalRequest { reason: Some(reason), ..call.approval_request() })
            }
            (decision, _) => decision,
        })
    }

    async fn execute(self, event: Execute, next: Next<Execute>) -> Result<Output> {
        match self.ask_until(&event.call.cancel, self.about_call(&event.call)).await?.result {
            Some(result) => output_of(result),
            None => next.run(event).await,
        }
    }

    async fn post_execute(self, mut event: PostExecute, next: Next<PostExecute>) -> Result<Output> {
        let shown = PluginToolResult {
            content: Content::Text(text_of(&event.output.content)),
            is_error: event.output.error.is_some(),
        };
        let answer = self
            .ask(ListenerParams { result: Some(shown), ..self.about_call(&event.call) })
            .await?;
        if let Some(result) = answer.result {
            let Output { content, error, .. } = output_of(result)?;
            (event.output.content, event.output.error) = (content, error);
        }
        event.output.context.extend(answer.context.map(|text| self.context(text)));
        next.run(event).await
    }

    async fn fs_access(self, event: FsAccess, next: Next<FsAccess>) -> Result<()> {
        let (path, diff) = (Some(event.path.display().to_string()), event.diff.clone());
        match self
            .ask(ListenerParams { path, diff, ..self.about(&event.actor.agent().session) })
            .await?
            .deny
        {
            Some(reason) => Err(fail!("DENIED", "{reason}")),
            None => next.run(event).await,
        }
    }

    async fn turn_stopping(self, event: Arc<TurnStopping>) -> Result<Option<Stop>> {
        let answer = self.ask_until(&event.step.turn.cancel, self.about_step(&event.step)).await?;
        if let Some(text) = answer.context.filter(|_| !answer.stop) {
            event.step.agent.steer(self.context(text));
        }
        Ok(answer.stop.then_some(Stop))
    }
}
