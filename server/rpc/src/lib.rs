//! The front doors: stdio, WebSocket, ACP, the one-shot runner and process plugins.

mod acp;
mod client;
mod config_diagnostics;
mod content;
mod dispatch;
mod lsp;
mod methods;
mod one_shot;
mod plugins;
mod stdio;
mod subscription;
mod trace;
mod validate;
mod web;

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![
        acp::AcpServer,
        stdio::StdioServer,
        one_shot::OneShot,
        plugins::ProcessPlugin,
        web::WebServer,
        web::WebCommand
    ]
}
