//! The tools that the model calls.

mod ask;
mod files;
mod image;
mod lsp;
mod mcp;
mod shell;
mod terminal;
mod web;

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    [
        ask::plugins(),
        files::plugins(),
        image::plugins(),
        lsp::plugins(),
        mcp::plugins(),
        web::plugins(),
        shell::plugins(),
        terminal::plugins(),
    ]
    .concat()
}
