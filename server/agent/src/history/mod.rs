//! Compaction and titles.

mod budget;
mod compactor;
mod nodes;
mod overflow;
mod plugin;
mod prune;
mod summary;
mod title;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![plugin::Compaction, title::Titles, title::ModelTitles]
}
