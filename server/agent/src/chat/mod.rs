//! The built-in conversation nodes and commands.

mod commands;
mod dialogue;
mod notices;
mod plugin_events;
mod prompts;
mod renderer;

use anyhow::Result;
use dsh_core::conversation::Conversation;
use dsh_kernel::{Context, NoConfig, Plugin, Service};

pub(crate) use commands::new_session;
pub(crate) use dialogue::title_of;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![ChatNodes, commands::SessionCommands, renderer::ChatRenderer]
}

struct ChatNodes;

impl Plugin for ChatNodes {
    const NAME: &'static str = "chat-nodes";
    const NEEDS: &'static [&'static str] = &[Conversation::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let conversation = ctx.get::<Conversation>()?;
        conversation.define(ctx, "dialogue", dialogue::Dialogue::default)?;
        conversation.define(ctx, "notices", || notices::Notices)?;
        conversation.define(ctx, "plugin-events", || plugin_events::PluginEvents)?;
        conversation.define(ctx, "prompts", prompts::Prompts::default)
    }
}
