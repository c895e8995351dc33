//! `ctx.credentials`, and the filter that keeps keys from the model and the log.

mod credentials;
mod key_file;
mod redaction;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![credentials::LocalCredentials]
}
