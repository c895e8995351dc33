use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::files::{Actor, Fs, GlobQuery, GrepQuery, Walk, shown_path};
use dsh_core::tools::{Access, Call, Output, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::unless_stopped;

const SEARCH_TIMEOUT: Option<Duration> = Some(Duration::from_secs(30));
const SHOWN_FILES: usize = 100;
const SHOWN_MATCHES: usize = 250;
/// Matches beyond those shown are counted by file, which tells the model where to narrow.
const COUNTED_MATCHES: usize = 10_000;
const LINE_BYTES: usize = 500;
const IGNORED: &str = "Ignored folders are searched only when given as `path`.";

pub(super) struct Glob;

#[derive(Deserialize, JsonSchema)]
pub(super) struct GlobArgs {
    /// Such as src/**/*.{ts,tsx}. With no slash, it matches file names at any depth.
    pattern: String,
    /// Folder to search. Default: the whole workspace.
    path: Option<String>,
}

impl Tool for Glob {
    const NAME: &'static str = "glob";
    const DESCRIPTION: &'static str = "Find files by name, newest first. Skips what git ignores.";
    const ACCESS: Access = Access::Read;
    const TIMEOUT: Option<Duration> = SEARCH_TIMEOUT;
    type Args = GlobArgs;

    async fn run(&self, call: &Arc<Call>, args: GlobArgs) -> Result<Output> {
        let (fs, actor) = (call.agent.ctx.require::<dyn Fs>()?, Actor::Tool(call.clone()));
        let walk = walk(&*fs, call, args.path, Some(args.pattern)).await?;
        let query = GlobQuery { walk, limit: SHOWN_FILES, newest_first: true };
        let found = unless_stopped(call, fs.glob(&actor, query)).await?;
        let mut lines: Vec<_> =
            found.paths.iter().map(|path| shown_path(&call.agent, path)).collect();
        if found.total > lines.len() {
            lines.push(format!(
                "(The newest {} of {} files. Narrow the search.)",
                lines.len(),
                found.total
            ));
        } else if lines.is_empty() {
            lines.push(format!("No files match. {IGNORED}"));
        }
        Ok(Output::text(lines.join("\n")))
    }
}

pub(super) struct Grep;

#[derive(Deserialize, JsonSchema)]
pub(super) struct GrepArgs {
    /// Regular expression for one line, as in ripgrep. (?i) ignores case.
    pattern: String,
    /// File or folder to search. Default: the whole workspace.
    path: Option<String>,
    /// Only files that match this glob, such as *.rs, *.{c,h} or !*.md.
    include: Option<String>,
}

impl Tool for Grep {
    const NAME: &'static str = "grep";
    const DESCRIPTION: &'static str =
        "Search the text of files, unsaved changes included. Skips what git ignores.";
    const ACCESS: Access = Access::Read;
    const TIMEOUT: Option<Duration> = SEARCH_TIMEOUT;
    type Args = GrepArgs;

    async fn run(&self, call: &Arc<Call>, args: GrepArgs) -> Result<Output> {
        let (fs, actor) = (call.agent.ctx.require::<dyn Fs>()?, Actor::Tool(call.clone()));
        let query = GrepQuery {
            walk: walk(&*fs, call, args.path, args.include).await?,
            pattern: args.pattern,
            limit: COUNTED_MATCHES,
            line_bytes: LINE_BYTES,
            encoding: None,
        };
        let found = unless_stopped(call, fs.grep(&actor, query)).await?;

        let (mut text, mut room, mut unshown) = (String::new(), SHOWN_MATCHES, Vec::new());
        for file in &found.files {
            let name = shown_path(&call.agent, &file.path);
            let (shown, rest) = file.lines.split_at(room.min(file.lines.len()));
            if !shown.is_empty() {
                writeln!(text, "{name}")?;
            }
            shown.iter().try_for_each(|(number, line)| writeln!(text, "{number}:{line}"))?;
            room -= shown.len();
            unshown.extend((!rest.is_empty()).then(|| format!("{name} ({})", rest.len())));
        }
        if !unshown.is_empty() {
            let others = if unshown.len() > SHOWN_FILES { " and other files" } else { "" };
            unshown.truncate(SHOWN_FILES);
            writeln!(
                text,
                "(Narrow the search. More matches are in: {}{others}.)",
                unshown.join(", ")
            )?;
        }
        if found.stopped {
            writeln!(text, "(The search stopped after {COUNTED_MATCHES} matches.)")?;
        }
        match text.pop() {
            Some(_) => Ok(Output::text(text)),
            None => Ok(Output::text(format!("No matches. {IGNORED}"))),
        }
    }
}

async fn walk(
    fs: &dyn Fs,
    call: &Call,
    path: Option<String>,
    include: Option<String>,
) -> Result<Walk> {
    let (mut path, mut include) =
        (path.filter(|path| !path.is_empty()), include.filter(|glob| !glob.is_empty()));
    if let Some((folder, rest)) = include.as_deref().and_then(split_outside) {
        let base = PathBuf::from(path.unwrap_or_default());
        (path, include) =
            (Some(base.join(folder).display().to_string()), Some(format!("./{rest}")));
    }
    let roots = match path {
        Some(path) => vec![fs.resolve(&call.agent, &path).await?],
        None => call.agent.roots(),
    };
    Ok(Walk { roots, include, ..Walk::default() })
}

/// The folder that a glob starts from and the rest of it, if it does not start below the root.
fn split_outside(glob: &str) -> Option<(&str, &str)> {
    let path = Path::new(glob);
    (path.is_absolute() || path.starts_with("..") || path.starts_with("~")).then_some(())?;
    let literal = &glob[..glob.find(['*', '?', '[', '{']).unwrap_or(glob.len())];
    Some(glob.split_at(literal.rfind('/')? + 1))
}
