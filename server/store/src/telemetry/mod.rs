//! Sends session events as OTLP logs to a receiver that the user names. Off without one.

mod exporter;
mod feed;
mod otlp;
mod redact;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![exporter::Exporter]
}
