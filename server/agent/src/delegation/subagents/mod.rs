//! Provides `ctx.subagents`: the limits, and what is common to every provider.

mod acp;
mod child;
mod record;
mod tool;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::Result;
use dsh_core::commands::Commands;
use dsh_core::conversation::Conversation;
use dsh_core::safety::ModeChanging;
use dsh_core::subagents::{
    Report, Request, SubagentProvider, SubagentStarted, SubagentStarting, SubagentStopped,
    Subagents, Task,
};
use dsh_core::text::one_line;
use dsh_core::tools::Call;
use dsh_core::{fail, failure_of, new_id};
use dsh_kernel::{Context, Plugin, Registry, Service, contain};
use dsh_protocol::events::{CancelCause, TurnEndReason};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use record::Ended;

const MAX_DESCRIPTION_BYTES: usize = 100;
const STOPPED: TurnEndReason = TurnEndReason::Aborted { reason: CancelCause::Parent };

pub(super) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![Delegator, child::Children, tool::SubagentTool, acp::OutsideAgents]
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// How deep subagents nest. At 1, a subagent starts none of its own.
    max_depth: usize,
    /// How many subagents work at once for one session, at all depths together.
    max_concurrent: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_depth: 3, max_concurrent: 8 }
    }
}

struct Delegator {
    config: Config,
    providers: Registry<Arc<dyn SubagentProvider>>,
}

/// How many subagents work for a session.
#[derive(Default)]
struct Working(AtomicUsize);

/// One of them, until it drops.
struct Seat(Arc<Working>);

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, SeqCst);
    }
}

impl Plugin for Delegator {
    const NAME: &'static str = "subagents";
    const NEEDS: &'static [&'static str] = &[Commands::KEY, Conversation::KEY];
    const PROVIDES: &'static [&'static str] = &[<dyn Subagents>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        record::register(ctx)?;
        // What a subagent has started keeps the rights that it started with.
        ctx.on_parallel(|change: Arc<ModeChanging>| async move {
            if change.to < change.from {
                change.agent.cancel_errands();
            }
            Ok(())
        })?;
        Ok(ctx
            .provide::<dyn Subagents>(Arc::new(Self { config, providers: Registry::default() }))?)
    }
}

impl Subagents for Delegator {
    fn register(
        &self,
        ctx: &Context,
        name: &str,
        provider: Arc<dyn SubagentProvider>,
    ) -> Result<()> {
        Ok(self.providers.insert(ctx, name, provider)?)
    }

    fn start(&self, call: &Arc<Call>, request: Request) -> Result<BoxFuture<'static, Report>> {
        let Request { provider: name, description, prompt, cancel } = request;
        let (parent, Config { max_depth, max_concurrent }) = (call.agent.clone(), &self.config);
        let provider = self.providers.get(&parent.ctx, &name).ok_or_else(|| {
            fail!(
                "UNKNOWN_PROVIDER",
                "there is no kind of subagent `{name}`. Do the task yourself."
            )
        })?;
        if prompt.trim().is_empty() {
            return Err(fail!(
                "INVALID_ARGS",
                "`prompt` is empty. Say what the subagent is to do."
            ));
        }
        if parent.lineage().count() > *max_depth {
            return Err(fail!(
                "TOO_DEEP",
                "subagents nest at most {max_depth} deep. Do the task yourself."
            ));
        }
        let seat = Seat(parent.root().session.local());
        if seat.0.0.fetch_add(1, SeqCst) >= *max_concurrent {
            return Err(fail!(
                "TOO_MANY_SUBAGENTS",
                "at most {max_concurrent} subagents work at once. Wait for one, or do the task yourself."
            ));
        }
        let errand = parent.begin_errand();
        let task = Arc::new(Task {
            id: format!("{}-{}", parent.id(), &new_id()[..8]),
            provider: name,
            call: call.clone(),
            cancel: errand.cancel.clone(),
        });
        let description = one_line(&description, MAX_DESCRIPTION_BYTES);
        let work = async move {
            let (id, name) = (task.id.clone(), task.provider.clone());
            parent.session.append(&SubagentStarted { id: id.clone(), provider: name, description });
            let mut running = std::pin::pin!(run(&*provider, &task, prompt));
            let report = match cancel.run_until_cancelled(&mut running).await {
                Some(report) => report,
                None => {
                    task.cancel.cancel();
                    running.await
                }
            };
            parent.session.append(&Ended { id, reason: report.reason.clone() });
            drop((seat, errand));
            report
        };
        Ok(work.boxed())
    }
}

async fn run(provider: &dyn SubagentProvider, task: &Arc<Task>, prompt: String) -> Report {
    let ctx = &task.call.agent.ctx;
    let work = async {
        let starting = SubagentStarting { task: task.clone(), prompt };
        let prompt = ctx.waterfall(starting, |event| async { Ok(event.prompt) }).await?;
        anyhow::ensure!(!task.cancel.is_cancelled(), "it was stopped before it began");
        provider.run(task, prompt).await
    };
    let mut report = contain(work).await.unwrap_or_else(|error| Report {
        reason: TurnEndReason::Error { error: failure_of(&error) },
        text: String::new(),
    });
    if task.cancel.is_cancelled() {
        report.reason = STOPPED;
    }
    let stopped = SubagentStopped { task: task.clone(), report: report.clone() };
    if let Err(error) = ctx.parallel(stopped).await {
        tracing::error!("after subagent {}: {error:#}", task.id);
    }
    report
}

/// How a subagent ended, as the rest of a sentence about it.
fn ending(reason: &TurnEndReason) -> String {
    match reason {
        TurnEndReason::Completed => "finished".to_owned(),
        TurnEndReason::Aborted { .. } => "was stopped".to_owned(),
        TurnEndReason::Interrupted => "was cut off when dsh stopped".to_owned(),
        TurnEndReason::MaxTokens => "hit the output token limit".to_owned(),
        TurnEndReason::Blocked { reason } => {
            format!("was blocked: {}", reason.trim_end_matches('.'))
        }
        TurnEndReason::Error { error } => {
            format!("failed: {}", error.message.trim_end_matches('.'))
        }
    }
}
