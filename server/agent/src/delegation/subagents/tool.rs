//! The `subagent` tool. In the background a subagent is a job, so the `job_*` tools apply to it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::process::{JobLink, JobState, Jobs, NewJob};
use dsh_core::session::plugin_message;
use dsh_core::subagents::{Report, Request, Subagents};
use dsh_core::text::{code_span, shorten};
use dsh_core::tools::{Access, Call, Output, Tool, Tools};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::events::TurnEndReason;
use dsh_protocol::message::text_of;
use dsh_protocol::session::SendMode;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::child::{FORK, SPAWN};
use super::ending;

pub(super) struct SubagentTool;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// A few words, shown to the user.
    description: String,
    /// The whole task, and what to report back.
    prompt: String,
    /// Give it this conversation. Otherwise it knows only `prompt`.
    fork: Option<bool>,
    /// Run as a job. Its report is sent to you when it ends.
    run_in_background: Option<bool>,
}

impl Plugin for SubagentTool {
    const NAME: &'static str = "tool-subagent";
    const NEEDS: &'static [&'static str] = &[Tools::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.get::<Tools>()?.register(ctx, Self)
    }
}

impl Tool for SubagentTool {
    const NAME: &'static str = "subagent";
    const DESCRIPTION: &'static str = "Give a large, self-contained task, such as a wide search, to an agent with your tools and its own context. You get only its final report. It cannot ask the user. Calls in one reply run in parallel; keep their edits to separate files.";
    // The call itself changes nothing: each of the child's calls is admitted on its own.
    const ACCESS: Access = Access::Read;
    type Args = Args;

    async fn run(&self, call: &Arc<Call>, args: Args) -> Result<Output> {
        let Args { description, prompt, fork, run_in_background } = args;
        let provider = if fork == Some(true) { FORK } else { SPAWN }.to_owned();
        let (label, cancel) = (description.clone(), call.cancel.child_token());
        let request = Request { provider, description, prompt, cancel: cancel.clone() };
        let work = call.agent.ctx.require::<dyn Subagents>()?.start(call, request)?;
        match run_in_background {
            Some(true) => start_job(call, label, work, cancel),
            _ => Ok(output_of(work.await)),
        }
    }
}

/// Any end but completion is an error, which keeps what the subagent had said.
pub(super) fn output_of(Report { reason, text }: Report) -> Output {
    let (has_text, ended) = (!text.trim().is_empty(), format!("The subagent {}", ending(&reason)));
    let code = match reason {
        TurnEndReason::Completed if has_text => return Output::text(text),
        TurnEndReason::Completed => return Output::text(format!("{ended} without a report.")),
        TurnEndReason::Aborted { .. } => "ABORTED",
        _ => "SUBAGENT_FAILED",
    };
    let said = if has_text { format!(" It last said:\n{text}") } else { String::new() };
    let text = format!("{ended}. Any changes that it made remain.{said}");
    Output { error: Some(code.to_owned()), ..Output::text(text) }
}

fn start_job(
    call: &Call,
    label: String,
    work: BoxFuture<'static, Report>,
    cancel: CancellationToken,
) -> Result<Output> {
    let (parent, jobs) = (call.agent.clone(), call.agent.ctx.require::<dyn Jobs>()?);
    // Outlasts the subagent, so that the parent is never idle between its end and its report.
    let errand = parent.begin_errand();
    let shown = code_span(&shorten(&label, 100));
    let run = Box::new(move |link: JobLink| run_job(work, cancel, link).boxed());
    let id = jobs.start(&parent, NewJob { kind: "subagent", label, network: None, run })?;
    let started = format!(
        "Started job {id}. Go on with other work, or end your turn: its report will wake you."
    );
    call.agent.ctx.spawn(async move {
        let (report, state) = jobs.read(&parent, &id, Duration::MAX).await?;
        // An empty one has gone to `job_output`.
        if !report.is_empty() && state != JobState::Killed {
            let text = format!("The report of {id} ({shown}):\n{report}");
            let mode =
                if errand.cancel.is_cancelled() { SendMode::Inject } else { SendMode::Steer };
            parent.send(plugin_message("subagent", text), mode);
        }
        drop(errand);
        Ok(())
    })?;
    Ok(Output::text(started))
}

async fn run_job(
    mut work: BoxFuture<'static, Report>,
    cancel: CancellationToken,
    link: JobLink,
) -> Result<String> {
    let report = match link.cancel.run_until_cancelled(&mut work).await {
        Some(report) => report,
        None => {
            cancel.cancel();
            work.await
        }
    };
    let how = format!("it {}", ending(&report.reason));
    (link.print)(&text_of(&output_of(report).content));
    Ok(how)
}
