//! The remote world: `ctx.disk` and `ctx.subprocess`, forwarded over a pipe to another dsh.
//! All else that touches files or processes is built on those two, and so moves with them.

mod link;
mod messages;
mod provider;
mod server;
mod streams;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![provider::RemoteWorld, server::WorldServer]
}
