//! The agent loop, and what listens to it.

mod chat;
mod context;
mod delegation;
mod guidance;
mod history;
mod hooks;
mod questions;
mod safety;
mod turn;

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    [
        chat::plugins(),
        context::plugins(),
        delegation::plugins(),
        guidance::plugins(),
        history::plugins(),
        hooks::plugins(),
        questions::plugins(),
        safety::plugins(),
        turn::plugins(),
    ]
    .concat()
}
