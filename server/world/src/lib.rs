//! Where work happens: files, buffers, processes, terminals and language servers.

mod files;
mod lsp;
mod process;
mod remote;
mod terminals;

pub use process::keep_if_asked;

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    [files::plugins(), lsp::plugins(), process::plugins(), remote::plugins(), terminals::plugins()]
        .concat()
}
