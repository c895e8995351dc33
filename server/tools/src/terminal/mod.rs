//! The `terminal_*` tools.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::files::Fs;
use dsh_core::process::Signal;
use dsh_core::terminals::{Keys, Shown, TerminalInfo, Terminals};
use dsh_core::tools::{Access, Call, Output, Tool, Tools};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use schemars::JsonSchema;
use serde::Deserialize;

const DEFAULT_LINES: usize = 500;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![TerminalTools]
}

struct TerminalTools;

impl Plugin for TerminalTools {
    const NAME: &'static str = "tool-terminal";
    const NEEDS: &'static [&'static str] = &[Tools::KEY, <dyn Terminals>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let tools = ctx.get::<Tools>()?;
        tools.register(ctx, OpenTool)?;
        tools.register(ctx, SendTool)?;
        tools.register(ctx, ReadTool)?;
        tools.register(ctx, SignalTool)?;
        tools.register(ctx, CloseTool)?;
        tools.register(ctx, ListTool)
    }
}

fn terminals(call: &Call) -> Result<Arc<dyn Terminals>> {
    Ok(call.agent.ctx.require()?)
}

fn render(Shown { text, state }: Shown) -> Output {
    Output::text(format!("{text}\n[{state}]"))
}

fn describe(TerminalInfo { id, name, state }: TerminalInfo) -> String {
    format!("{id}{}: {state}", name.map(|name| format!(" ({name})")).unwrap_or_default())
}

struct OpenTool;

#[derive(Deserialize, JsonSchema)]
struct OpenArgs {
    name: Option<String>,
    cwd: Option<String>,
}

impl Tool for OpenTool {
    const NAME: &'static str = "terminal_open";
    const DESCRIPTION: &'static str = "Open a lasting bash terminal, for REPLs, debuggers and other interactive programs. Returns its sessionId.";
    const ACCESS: Access = Access::Execute;
    type Args = OpenArgs;

    async fn run(&self, call: &Arc<Call>, args: OpenArgs) -> Result<Output> {
        let fs = call.agent.ctx.require::<dyn Fs>()?;
        let cwd = fs.resolve(&call.agent, args.cwd.as_deref().unwrap_or(".")).await?;
        Ok(Output::text(describe(terminals(call)?.open(call, args.name, cwd).await?)))
    }
}

struct SendTool;

#[derive(Deserialize, JsonSchema)]
struct SendArgs {
    #[serde(rename = "sessionId")]
    id: String,
    text: String,
    /// Press Enter. Default true.
    submit: Option<bool>,
    #[serde(default)]
    run_in_background: bool,
}

impl Tool for SendTool {
    const NAME: &'static str = "terminal_send";
    const DESCRIPTION: &'static str = "Type into a terminal. Returns new output at a prompt or a pause. To wait longer, send empty text with submit false.";
    const ACCESS: Access = Access::Execute;
    type Args = SendArgs;

    async fn run(&self, call: &Arc<Call>, args: SendArgs) -> Result<Output> {
        let keys = Keys { text: args.text, submit: args.submit.unwrap_or(true) };
        if args.run_in_background {
            let job = terminals(call)?.send_as_job(call, &args.id, keys).await?;
            return Ok(Output::text(format!("Started the job {job}. Read it with job_output.")));
        }
        terminals(call)?.send(call, &args.id, keys).await.map(render)
    }
}

struct ReadTool;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ReadArgs {
    session_id: String,
    #[serde(default)]
    offset: usize,
    count: Option<usize>,
}

impl Tool for ReadTool {
    const NAME: &'static str = "terminal_read";
    const DESCRIPTION: &'static str =
        "Read a terminal's last lines; offset counts back from the end.";
    const ACCESS: Access = Access::Read;
    type Args = ReadArgs;

    async fn run(&self, call: &Arc<Call>, args: ReadArgs) -> Result<Output> {
        let count = args.count.unwrap_or(DEFAULT_LINES);
        terminals(call)?.read(&call.agent, &args.session_id, args.offset, count).map(render)
    }
}

struct SignalTool;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SignalArgs {
    session_id: String,
    signal: Signal,
}

impl Tool for SignalTool {
    const NAME: &'static str = "terminal_signal";
    const DESCRIPTION: &'static str = "Signal a terminal's foreground program.";
    const ACCESS: Access = Access::Execute;
    type Args = SignalArgs;

    async fn run(&self, call: &Arc<Call>, args: SignalArgs) -> Result<Output> {
        terminals(call)?.signal(call, &args.session_id, args.signal).await.map(render)
    }
}

struct CloseTool;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CloseArgs {
    session_id: String,
}

impl Tool for CloseTool {
    const NAME: &'static str = "terminal_close";
    const DESCRIPTION: &'static str = "Close a terminal and end its programs.";
    const ACCESS: Access = Access::Session;
    type Args = CloseArgs;

    async fn run(&self, call: &Arc<Call>, args: CloseArgs) -> Result<Output> {
        terminals(call)?.close(&call.agent, &args.session_id).await?;
        Ok(Output::text(format!("Closed {}.", args.session_id)))
    }
}

struct ListTool;

#[derive(Deserialize, JsonSchema)]
struct ListArgs {}

impl Tool for ListTool {
    const NAME: &'static str = "terminal_list";
    const DESCRIPTION: &'static str = "List your terminals.";
    const ACCESS: Access = Access::Read;
    type Args = ListArgs;

    async fn run(&self, call: &Arc<Call>, _: ListArgs) -> Result<Output> {
        let lines: Vec<_> = terminals(call)?.list(&call.agent).into_iter().map(describe).collect();
        Ok(Output::text(if lines.is_empty() {
            "No terminal is open.".into()
        } else {
            lines.join("\n")
        }))
    }
}
