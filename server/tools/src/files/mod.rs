//! `read`, `write`, `edit`, `glob` and `grep`.

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![]
}
