//! Agent presets and subagents.

mod presets;
mod subagents;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    [presets::plugins(), subagents::plugins()].concat()
}
