//! Approvals, permission presets, remembered rules, secret paths and workspace trust.

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![]
}
