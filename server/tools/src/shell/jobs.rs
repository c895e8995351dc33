//! `job_output`, `job_kill` and `job_list`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::process::Jobs;
use dsh_core::text::shorten;
use dsh_core::tools::{Access, Call, Output, Tool, Tools};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::Empty;
use schemars::JsonSchema;
use serde::Deserialize;

use super::lines::plain;

const WAIT_MS: u64 = 30_000;
const MAX_WAIT_MS: u64 = 600_000;

pub(super) struct JobTools;

impl Plugin for JobTools {
    const NAME: &'static str = "tool-jobs";
    const NEEDS: &'static [&'static str] = &[Tools::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let tools = ctx.get::<Tools>()?;
        tools.register(ctx, JobOutput)?;
        tools.register(ctx, JobKill)?;
        tools.register(ctx, JobList)
    }
}

struct JobOutput;

#[derive(Deserialize, JsonSchema)]
struct OutputArgs {
    job_id: String,
    /// Wait for the job to end.
    wait: Option<bool>,
    /// How long to wait. Default 30000.
    timeout_ms: Option<u64>,
}

impl Tool for JobOutput {
    const NAME: &'static str = "job_output";
    const DESCRIPTION: &'static str = "Get a job's unread output and its status.";
    const ACCESS: Access = Access::Session;
    type Args = OutputArgs;

    async fn run(&self, call: &Arc<Call>, args: OutputArgs) -> Result<Output> {
        let waits = args.wait.unwrap_or(args.timeout_ms.is_some());
        let wait = if waits { args.timeout_ms.unwrap_or(WAIT_MS).min(MAX_WAIT_MS) } else { 0 };
        let jobs = call.agent.ctx.require::<dyn Jobs>()?;
        let read = |wait| jobs.read(&call.agent, &args.job_id, Duration::from_millis(wait));
        let (text, state) = match call.cancel.run_until_cancelled(read(wait)).await {
            Some(result) => result?,
            None => read(0).await?,
        };
        let text = plain(&text);
        let text = if text.is_empty() { "(no new output)" } else { text.trim_end_matches('\n') };
        Ok(Output::text(format!("{text}\n[{}: {state}]", args.job_id)))
    }
}

struct JobKill;

#[derive(Deserialize, JsonSchema)]
struct KillArgs {
    job_id: String,
    /// Shown to the user.
    reason: Option<String>,
}

impl Tool for JobKill {
    const NAME: &'static str = "job_kill";
    const DESCRIPTION: &'static str = "Stop a job.";
    const ACCESS: Access = Access::Session;
    type Args = KillArgs;

    async fn run(&self, call: &Arc<Call>, args: KillArgs) -> Result<Output> {
        let state = call.agent.ctx.require::<dyn Jobs>()?.kill(&call.agent, &args.job_id).await?;
        let reason = args.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        Ok(Output::text(format!("{}: {state}{reason}", args.job_id)))
    }
}

struct JobList;

impl Tool for JobList {
    const NAME: &'static str = "job_list";
    const DESCRIPTION: &'static str = "List your jobs.";
    const ACCESS: Access = Access::Read;
    type Args = Empty;

    async fn run(&self, call: &Arc<Call>, _: Empty) -> Result<Output> {
        let jobs = call.agent.ctx.require::<dyn Jobs>()?.list(&call.agent).into_iter();
        let lines =
            jobs.map(|job| format!("{} [{}] {}", job.id, job.state, shorten(&job.label, 200)));
        let list = lines.reduce(|list, line| format!("{list}\n{line}"));
        Ok(Output::text(list.unwrap_or_else(|| "There are no jobs.".to_owned())))
    }
}
