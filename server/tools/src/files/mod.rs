//! The tools that read, change and search files through `ctx.fs`, and the policies around them.

mod edit;
mod feedback;
mod line_ends;
mod nearest;
mod read;
mod read_before_edit;
mod search;
mod seen;
mod write;

use anyhow::Result;
use dsh_core::tools::Tools;
use dsh_kernel::{Context, NoConfig, Plugin};

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![
        FileTools,
        SearchTools,
        read_before_edit::ReadBeforeEdit,
        feedback::EditFeedback
    ]
}

/// Offers `read`, `write` and `edit`.
struct FileTools;

impl Plugin for FileTools {
    const NAME: &'static str = "tool-files";
    const NEEDS: &'static [&'static str] = &["tools"];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let tools = ctx.get::<Tools>()?;
        tools.register(ctx, read::Read)?;
        tools.register(ctx, write::Write)?;
        tools.register(ctx, edit::Edit)
    }
}

/// Offers `glob` and `grep`.
struct SearchTools;

impl Plugin for SearchTools {
    const NAME: &'static str = "tool-search";
    const NEEDS: &'static [&'static str] = &["tools"];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let tools = ctx.get::<Tools>()?;
        tools.register(ctx, search::Glob)?;
        tools.register(ctx, search::Grep)
    }
}

/// For work that changes nothing, and so can be dropped when the call is stopped.
async fn unless_stopped<T>(
    call: &dsh_core::tools::Call,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let result = call.cancel.run_until_cancelled(work).await;
    result.unwrap_or_else(|| Err(dsh_core::fail!("ABORTED", "the turn was stopped.")))
}
