//! The definition of every `ctx.*` service and event, and the plain registries.
//!
//! Providers and consumers live in other crates and meet only here.

pub mod agent;
pub mod commands;
pub mod compaction;
pub mod conversation;
pub mod credentials;
mod error;
pub mod files;
pub mod goals;
pub mod host;
pub mod http;
pub mod interaction;
pub mod launch;
pub mod llm;
pub mod lsp;
pub mod mcp;
pub mod presets;
pub mod process;
pub mod prompt;
pub mod review;
pub mod safety;
mod seal;
pub mod session;
pub mod settings;
pub mod subagents;
pub mod telemetry;
pub mod terminals;
pub mod text;
pub mod tools;
pub mod web;

pub use dsh_protocol::Failure;
pub use error::failure_of;

pub fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![
        session::Sessions,
        agent::Agents,
        prompt::SystemPrompt,
        tools::Tools,
        llm::Adapters,
        llm::Llm,
        host::Host,
        commands::Commands,
        conversation::Conversation,
    ]
}

/// A new id that is unique across processes, and safe in a file name.
pub fn new_id() -> String {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    format!("{:016x}", high ^ low)
}

/// Makes a type with a `Default` both a service and the plugin that provides it.
macro_rules! plain_registry {
    ($service:ty, $key:literal, $name:literal) => {
        impl dsh_kernel::Service for $service {
            const KEY: &'static str = $key;
        }

        impl dsh_kernel::Plugin for $service {
            const NAME: &'static str = $name;
            const PROVIDES: &'static [&'static str] = &[$key];
            type Config = dsh_kernel::NoConfig;

            async fn apply(ctx: &dsh_kernel::Context, _: Self::Config) -> anyhow::Result<()> {
                Ok(ctx.provide(std::sync::Arc::new(Self::default()))?)
            }
        }
    };
}
pub(crate) use plain_registry;
