//! What outlives the process: sessions, review state, settings and credentials.

mod review;
mod sessions;
mod settings;
mod telemetry;

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    [review::plugins(), sessions::plugins(), settings::plugins(), telemetry::plugins()].concat()
}
