//! Processes, the sandbox, the shell and jobs.

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![]
}
