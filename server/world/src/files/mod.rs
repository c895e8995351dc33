//! The disk, open buffers, and `ctx.fs` over both.

mod around_commands;
mod change;
mod codec;
mod disk;
mod documents;
mod editor;
mod fs;
mod include;
mod search;
mod sight;
mod window;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![disk::LocalDisk, documents::Buffers, fs::Files]
}
