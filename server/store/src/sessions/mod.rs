//! Session files: storage, listing, search and the commands that manage them.

mod commands;
mod file;
mod index;
mod listing;
mod parse;
mod search;
mod store;
mod summary;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![store::JsonlStore, commands::StoreCommands]
}
