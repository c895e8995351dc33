//! `web_fetch` and `web_search`.

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![]
}
