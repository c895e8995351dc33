//! Model adapters.

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![]
}
