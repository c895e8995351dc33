use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::files::{Actor, Change, Changed, FileText, Fs, lines_of, shown_path};
use dsh_core::tools::{Access, Call, Output, Tool};
use dsh_protocol::events::ToolMeta;
use schemars::JsonSchema;
use serde::Deserialize;

use super::line_ends::{line_ends_near, with_line_ends_of};

/// The log keeps each tool card's diff, so a huge one is cut.
const CARD_DIFF_BYTES: usize = 64 << 10;

pub(super) struct Write;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    file_path: String,
    content: String,
}

impl Tool for Write {
    const NAME: &'static str = "write";
    const DESCRIPTION: &'static str = "Create a file and its folders, or replace a file that you \
        have read in full. To change part of a file, use `edit`.";
    const ACCESS: Access = Access::Write;
    type Args = Args;

    async fn run(&self, call: &Arc<Call>, args: Args) -> Result<Output> {
        let fs = call.agent.ctx.require::<dyn Fs>()?;
        let path = fs.resolve(&call.agent, &args.file_path).await?;
        let mut plan = |file: Option<&FileText>| {
            Ok(Change::Write(
                match file.and_then(|file| Some((file, line_ends_near(&file.text)(0)?))) {
                    Some((file, end)) => with_line_ends_of(
                        &file.text,
                        args.content.trim_start_matches('\u{feff}'),
                        end,
                    ),
                    None => args.content.clone(),
                },
            ))
        };
        let changed = fs.change(&Actor::Tool(call.clone()), &path, &mut plan).await?;
        let (name, lines) = (shown_path(&call.agent, &path), lines_of(&args.content).count());
        let size = if lines == 1 { "1 line".to_owned() } else { format!("{lines} lines") };
        let summary = match &changed.before {
            None => format!("Created {name} ({size})."),
            before if *before == changed.after => format!("{name} already holds that text."),
            Some(_) => format!("Replaced {name} ({size})."),
        };
        Ok(report(summary, &path, changed))
    }
}

/// The result of a call that changed a file.
pub(super) fn report(summary: String, path: &Path, changed: Changed) -> Output {
    let mut diff = changed.diff;
    if diff.len() > CARD_DIFF_BYTES {
        let kept = &diff[..diff.floor_char_boundary(CARD_DIFF_BYTES)];
        diff.truncate(kept.rfind('\n').map_or(0, |end| end + 1));
        diff.push_str("\\ The rest of the diff is left out\n");
    }
    let meta = ToolMeta {
        path: Some(path.display().to_string()),
        line: Some(changed.line),
        diff: (!diff.is_empty()).then_some(diff),
        ..ToolMeta::default()
    };
    Output::text([vec![summary], changed.notes].concat().join("\n")).with_meta(meta)
}
