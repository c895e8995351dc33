//! What steers the work: instructions, skills, todos, plans, goals and guards.

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![]
}
