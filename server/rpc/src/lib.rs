//! The front doors: stdio, WebSocket and the one-shot runner.

mod client;
mod dispatch;
mod lsp;
mod methods;
mod one_shot;
mod stdio;
mod subscription;
mod web;

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![stdio::StdioServer, one_shot::OneShot, web::WebServer, web::WebCommand]
}
