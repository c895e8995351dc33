//! The agent loop, and what listens to it.

mod chat;
mod context;
mod history;
mod questions;
mod safety;
mod turn;

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    [
        chat::plugins(),
        context::plugins(),
        history::plugins(),
        questions::plugins(),
        safety::plugins(),
        turn::plugins(),
    ]
    .concat()
}
