//! `ctx.telemetry`: off unless the user names an endpoint.

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![]
}
