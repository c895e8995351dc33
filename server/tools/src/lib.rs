//! The tools that the model calls.

mod ask;
mod files;
mod image;
mod lsp;
mod shell;
mod terminal;

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    [
        ask::plugins(),
        files::plugins(),
        image::plugins(),
        lsp::plugins(),
        shell::plugins(),
        terminal::plugins(),
    ]
    .concat()
}
