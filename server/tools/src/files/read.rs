use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::files::{Actor, Disk, Fs, READ_BYTES, READ_LINES, Window, numbered, shown_path};
use dsh_core::tools::{Access, Call, Output, Tool};
use dsh_core::{fail, failure_of};
use dsh_protocol::events::ToolMeta;
use schemars::JsonSchema;
use serde::Deserialize;

use super::unless_stopped;

pub(super) struct Read;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// Absolute, or relative to the working folder.
    file_path: String,
    /// First line, from 1.
    offset: Option<u64>,
    /// How many lines.
    limit: Option<usize>,
}

impl Tool for Read {
    const NAME: &'static str = "read";
    const DESCRIPTION: &'static str = "Read a text file as the user sees it, unsaved changes included. \
        Returns up to 2000 lines, each after its number and a tab.";
    const ACCESS: Access = Access::Read;
    type Args = Args;

    async fn run(&self, call: &Arc<Call>, args: Args) -> Result<Output> {
        let fs = call.agent.ctx.require::<dyn Fs>()?;
        let path = fs.resolve(&call.agent, &args.file_path).await?;
        let first = args.offset.unwrap_or(1).max(1);
        let lines = args.limit.filter(|limit| *limit > 0).unwrap_or(READ_LINES).min(READ_LINES);
        let window = Window { first, lines, bytes: READ_BYTES };
        let actor = Actor::Tool(call.clone());
        let excerpt = match unless_stopped(call, fs.read_lines(&actor, &path, window)).await {
            Err(error) if failure_of(&error).code == "FS_NOT_FOUND" => {
                return Err(not_found(call, &path).await);
            }
            excerpt => excerpt?,
        };

        let mut text = numbered(first, &excerpt.lines);
        let next = first + excerpt.lines.len() as u64;
        match excerpt.total {
            Some(0) => text.push_str("(The file is empty.)"),
            Some(total) if excerpt.lines.is_empty() => {
                return Err(fail!(
                    "INVALID_ARGS",
                    "offset {first} is past the last line, {total}."
                ));
            }
            _ if !excerpt.more => {}
            Some(total) => {
                write!(text, "\n(The file has {total} lines. Continue with offset {next}.)")?
            }
            None => write!(text, "\n(More follows. Continue with offset {next}.)")?,
        }
        for note in excerpt.notes {
            write!(text, "\n({note})")?;
        }
        let path = Some(path.display().to_string());
        Ok(Output::text(text).with_meta(ToolMeta {
            path,
            line: Some(first),
            ..ToolMeta::default()
        }))
    }
}

/// Names the likeliest neighbour of a file that is not there.
async fn not_found(call: &Call, path: &Path) -> anyhow::Error {
    let mut hint = String::new();
    if let (Some(folder), Some(name)) = (path.parent(), path.file_name())
        && call.agent.roots().iter().any(|root| folder.starts_with(root))
        && let Some(disk) = call.agent.ctx.lookup::<dyn Disk>()
        && let Ok(entries) = disk.list(folder).await
    {
        hint =
            dsh_kernel::suggest(&name.to_string_lossy(), entries.iter().map(|entry| &entry.name));
    }
    let name = shown_path(&call.agent, path);
    fail!("FS_NOT_FOUND", "there is no file {name}{hint}. Find it with `glob`.")
}
