//! The `bash` tool.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::files::Fs;
use dsh_core::process::{JobLink, Jobs, NewJob, Process, Script, Shell, Subprocess};
use dsh_core::safety::{CommandRequest, Grant, Safety};
use dsh_core::tools::{Access, Call, Decision, Output, PreExecute, Tool, Tools};
use dsh_kernel::{Context, Next, Plugin, Service};
use dsh_protocol::events::ToolMeta;
use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::capture::Capture;
use super::denial::Setting;
use super::lines::{Ending, Sink, follow, plain};

/// Linux takes no longer argument.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;
const RECENT_BYTES: usize = 8192;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Bash {
    /// How long a command may run, unless the model says otherwise.
    timeout_ms: u64,
    /// The longest time that the model may ask for.
    max_timeout_ms: u64,
}

impl Default for Bash {
    fn default() -> Self {
        Self { timeout_ms: 60_000, max_timeout_ms: 600_000 }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    command: String,
    /// What it does, in a few words.
    description: Option<String>,
    /// Default 60000, at most 600000.
    #[serde(rename = "timeoutMs")]
    timeout_ms: Option<u64>,
    workdir: Option<String>,
    /// Start a job and return at once: for servers, watchers and very long work.
    run_in_background: Option<bool>,
    /// Ask the user for more access, the least that will do. `network` also lets packages install.
    sandbox_permissions: Option<Grant>,
    /// Why it needs that access.
    justification: Option<String>,
}

enum Stop {
    Cancelled,
    TimedOut(Duration),
}

impl Plugin for Bash {
    const NAME: &'static str = "tool-bash";
    const NEEDS: &'static [&'static str] = &[Tools::KEY];
    type Config = Self;

    async fn apply(ctx: &Context, bash: Self) -> Result<()> {
        ctx.get::<Tools>()?.register(ctx, bash)?;
        Ok(ctx.wrap(ask_first)?)
    }
}

/// Asks before buffers are saved and snapshots taken, since the user goes on working meanwhile.
async fn ask_first(event: PreExecute, next: Next<PreExecute>) -> Result<Decision> {
    let call = event.call.clone();
    let decision = next.run(event).await?;
    if call.name == <Bash as Tool>::NAME
        && !matches!(decision, Decision::Deny(_))
        && let Ok(args) = Args::deserialize(&call.arguments)
    {
        admit(&call, &args).await?;
    }
    Ok(decision)
}

async fn admit(call: &Call, args: &Args) -> Result<Script> {
    let (agent, command) = (&call.agent, args.command.clone());
    if command.len() > MAX_COMMAND_BYTES || command.contains('\0') {
        return Err(fail!(
            "INVALID_ARGS",
            "a command must be under 128 KiB, with no NUL character. Put long text in a file with `write`."
        ));
    }
    if args.run_in_background == Some(true) {
        agent.ctx.require::<dyn Jobs>()?.check_room(agent)?;
    }
    let cwd = match args.workdir.as_deref().filter(|folder| !folder.is_empty()) {
        Some(folder) => agent.ctx.require::<dyn Fs>()?.resolve(agent, folder).await?,
        None => agent.session.cwd().to_owned(),
    };
    let request = CommandRequest {
        command: command.clone(),
        cwd: (cwd != agent.session.cwd()).then(|| cwd.clone()),
        grant: args.sandbox_permissions,
        justification: args.justification.clone().or_else(|| args.description.clone()),
    };
    let confinement = agent.ctx.require::<dyn Safety>()?.admit(call, request).await?;
    Ok(Script { command, cwd, confinement })
}

impl Tool for Bash {
    const NAME: &'static str = "bash";
    const DESCRIPTION: &'static str = "Run a command in a fresh bash with no input, in the workspace unless `workdir` is given. Returns stdout and stderr together, and the exit code if it is not 0. Whatever it leaves running is stopped. Prefer read, edit, glob and grep for files.";
    const ACCESS: Access = Access::Execute;
    type Args = Args;

    async fn run(&self, call: &Arc<Call>, args: Args) -> Result<Output> {
        let (agent, script) = (&call.agent, admit(call, &args).await?);
        let confinement = script.confinement.clone();
        let process = agent.ctx.require::<dyn Shell>()?.start(agent, script).await?;
        let loopback = confinement.is_none()
            || agent.ctx.require::<dyn Subprocess>()?.sandbox().await?.loopback;
        let jobs = agent.ctx.lookup::<dyn Jobs>().map(|jobs| jobs.list(agent)).unwrap_or_default();
        let setting = Setting { confinement, network: process.network, loopback, jobs };
        if args.run_in_background == Some(true) {
            return start_job(call, args.command, process, setting);
        }
        let asked = args.timeout_ms.filter(|asked| *asked > 0);
        let limit = asked.map_or(self.timeout_ms, |asked| asked.min(self.max_timeout_ms));
        let limit = Duration::from_millis(limit);
        let stop = async {
            let cancelled = tokio::time::timeout(limit, call.cancel.cancelled()).await;
            cancelled.map_or(Stop::TimedOut(limit), |()| Stop::Cancelled)
        };
        let mut capture = Capture::new(call);
        let ending = follow(process, &mut capture, stop).await?;
        Ok(render(plain(&capture.into_text().await), ending, &setting))
    }
}

fn render(text: String, Ending { exit, stopped }: Ending<Stop>, setting: &Setting) -> Output {
    let failed = exit.code != Some(0);
    let (error, status) = match stopped {
        Some(Stop::Cancelled) => (Some("ABORTED"), Some("The user stopped it.".to_owned())),
        Some(Stop::TimedOut(limit)) => {
            let advice = "Raise `timeoutMs`, or use `run_in_background`.";
            (Some("TOOL_TIMEOUT"), Some(format!("Timed out after {limit:?}: {exit}. {advice}")))
        }
        None => (None, failed.then(|| exit.to_string())),
    };
    let orphans = (exit.survivors && error.is_none()).then(|| {
        "It left processes running, which were stopped. Use `run_in_background` to keep one."
            .to_owned()
    });
    let notes = status.into_iter().chain(orphans).chain(setting.explain(&text, failed));
    let notes: Vec<_> = notes.map(|note| format!("[{note}]")).collect();
    let text = match (text.is_empty(), notes.is_empty()) {
        (true, true) => "(no output)".to_owned(),
        (false, true) => text,
        (true, false) => notes.join("\n"),
        (false, false) => format!("{}\n{}", text.trim_end_matches('\n'), notes.join("\n")),
    };
    let meta = ToolMeta { exit_code: exit.code, ..ToolMeta::default() };
    Output { error: error.map(String::from), ..Output::text(text).with_meta(meta) }
}

fn start_job(call: &Call, label: String, process: Process, setting: Setting) -> Result<Output> {
    let (network, limit) = (process.network, setting.network_limit());
    let run = Box::new(|link: JobLink| run_job(process, link, setting).boxed());
    let job = NewJob { kind: "bash", label, network: Some(network), run };
    let id = call.agent.ctx.require::<dyn Jobs>()?.start(&call.agent, job)?;
    let mut output = Output::text(format!("Started job {id}. You will be told when it ends."));
    if network != 0 {
        output.note(format!("[{limit} `sandbox_permissions: \"network\"` lifts that.]"));
    }
    Ok(output)
}

async fn run_job(process: Process, link: JobLink, setting: Setting) -> Result<String> {
    let mut printer = Printer { link: &link, recent: Vec::new() };
    let Ending { exit, stopped } = follow(process, &mut printer, link.cancel.cancelled()).await?;
    if stopped.is_none() && exit.code != Some(0) {
        for note in setting.explain(&String::from_utf8_lossy(&printer.recent), true) {
            (link.print)(&format!("[{note}]\n"));
        }
    }
    let orphans = if exit.survivors { "; what it left running was stopped" } else { "" };
    Ok(format!("{exit}{orphans}"))
}

struct Printer<'a> {
    link: &'a JobLink,
    /// Enough of the end to tell why the job failed.
    recent: Vec<u8>,
}

impl Sink for Printer<'_> {
    fn take(&mut self, bytes: &[u8]) {
        (self.link.print)(&String::from_utf8_lossy(bytes));
        self.recent.extend_from_slice(bytes);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_BYTES));
    }
}
