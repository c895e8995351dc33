//! The `lsp` tool. The model counts lines and characters from 1.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::files::{Actor, Fs, lines_of, shown_path};
use dsh_core::lsp::{Found, Lsp, Operation, Symbol};
use dsh_core::text::shorten;
use dsh_core::tools::{Access, Call, Output, Tool, Tools};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::editor::{DiagnosticsResult, Position};
use dsh_protocol::events::ToolMeta;
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_LOCATIONS: usize = 100;
const MAX_RESULT_BYTES: usize = 16_000;
const MAX_PREVIEW_BYTES: usize = 160;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![LspTool]
}

struct LspTool;

#[derive(Deserialize, JsonSchema)]
struct LspArgs {
    operation: Operation,
    file_path: String,
    /// From 1. Not for symbols or diagnostics.
    line: Option<u32>,
    /// From 1, in UTF-16 units.
    character: Option<u32>,
}

impl Plugin for LspTool {
    const NAME: &'static str = "tool-lsp";
    const NEEDS: &'static [&'static str] = &[Tools::KEY, <dyn Lsp>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.get::<Tools>()?.register(ctx, Self)
    }
}

impl Tool for LspTool {
    const NAME: &'static str = "lsp";
    const DESCRIPTION: &'static str =
        "Ask a language server about a file, or the name at a position in it.";
    const ACCESS: Access = Access::Read;
    const TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));
    type Args = LspArgs;

    async fn run(&self, call: &Arc<Call>, args: LspArgs) -> Result<Output> {
        let (fs, lsp) = (call.agent.ctx.require::<dyn Fs>()?, call.agent.ctx.require::<dyn Lsp>()?);
        let path = fs.resolve(&call.agent, &args.file_path).await?;
        let text = fs.read_text(&Actor::Tool(call.clone()), &path).await?;
        let text =
            text.ok_or_else(|| fail!("FS_NOT_FOUND", "there is no file {}.", args.file_path))?;
        let query = lsp.query(call, args.operation, &path, position(&args, &text)?);
        let answer = call.cancel.run_until_cancelled(query).await;
        let answer = answer.ok_or_else(|| fail!("ABORTED", "the turn was stopped."))??;
        let lines = match answer.found {
            Found::Locations(found) => locations(call, &*fs, found).await,
            Found::Hover(text) => text.trim().lines().map(str::to_owned).collect(),
            Found::Symbols(found) => found.iter().map(symbol).collect(),
            Found::Diagnostics(found) => diagnostics(found),
        };
        let text = if lines.is_empty() { "Nothing found.".to_owned() } else { lines.join("\n") };
        let mut output = Output::text(shorten(&text, MAX_RESULT_BYTES));
        answer.notes.into_iter().for_each(|note| output.note(note));
        let (path, line) = (Some(path.display().to_string()), args.line.map(u64::from));
        Ok(output.with_meta(ToolMeta { path, line, ..ToolMeta::default() }))
    }
}

/// A server would answer "nothing" to a position that does not exist, which misleads.
fn position(args: &LspArgs, text: &str) -> Result<Position> {
    if matches!(args.operation, Operation::Symbols | Operation::Diagnostics) {
        return Ok(Position::default());
    }
    let (Some(line @ 1..), Some(character @ 1..)) = (args.line, args.character) else {
        return Err(fail!(
            "INVALID_ARGS",
            "this operation needs `line` and `character`, both from 1."
        ));
    };
    let Some(content) = lines_of(text).nth(line as usize - 1).map(str::trim_end) else {
        return Err(fail!("INVALID_ARGS", "the file has only {} lines.", lines_of(text).count()));
    };
    if character as usize > content.encode_utf16().count() + 1 {
        let content = shorten(content, MAX_PREVIEW_BYTES);
        return Err(fail!(
            "INVALID_ARGS",
            "line {line} ends before character {character}: {content}"
        ));
    }
    Ok(Position { line: line - 1, character: character - 1 })
}

fn shown(Position { line, character }: Position) -> String {
    format!("{}:{}", u64::from(line) + 1, u64::from(character) + 1)
}

/// Each with its line, where the model may read that unasked.
async fn locations(call: &Call, fs: &dyn Fs, found: Vec<(PathBuf, Position)>) -> Vec<String> {
    let (agent, mut texts, mut lines) = (&call.agent, HashMap::new(), Vec::new());
    for (path, position) in found.iter().take(MAX_LOCATIONS) {
        if !texts.contains_key(path) {
            let read = async {
                let path = fs.resolve(agent, &path.to_string_lossy()).await?;
                fs.read_text(&Actor::Context(agent.clone()), &path).await
            };
            texts.insert(path, read.await.ok().flatten().unwrap_or_default());
        }
        let line = lines_of(&texts[path]).nth(position.line as usize).unwrap_or_default();
        let preview = shorten(line.trim(), MAX_PREVIEW_BYTES);
        lines.push(format!("{}:{}: {preview}", shown_path(agent, path), shown(*position)));
    }
    if found.len() > MAX_LOCATIONS {
        lines.push(format!("[{} more are left out]", found.len() - MAX_LOCATIONS));
    }
    lines
}

fn symbol(Symbol { name, kind, position, depth }: &Symbol) -> String {
    format!("{}{kind} {name} {}", "  ".repeat(*depth), shown(*position))
}

fn diagnostics(DiagnosticsResult { fresh, mut diagnostics }: DiagnosticsResult) -> Vec<String> {
    diagnostics.sort_by_key(|each| (each.severity, each.range.start));
    let verdict = match (fresh, diagnostics.is_empty()) {
        (true, true) => Some("No problems."),
        (true, false) => None,
        (false, true) => Some("Unknown: the language server has not checked this text yet."),
        (false, false) => Some("These may be out of date:"),
    };
    let lines = diagnostics.iter().map(|each| {
        let severity =
            ["error", "warning", "info", "hint"][usize::from(each.severity.clamp(1, 4)) - 1];
        format!("{} {severity}: {}", shown(each.range.start), each.message)
    });
    verdict.map(str::to_owned).into_iter().chain(lines).collect()
}
