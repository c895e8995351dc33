//! Model adapters, and the commands and the meter that go with them.
//!
//! A `route` joins one of the wire formats in `api` to the `transport` that all of them share.

mod api;
mod commands;
mod meter;
mod replay;
mod route;
mod transport;

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![
        route::HttpRoute,
        replay::Replay,
        commands::ModelCommands,
        meter::ModelMeter
    ]
}
