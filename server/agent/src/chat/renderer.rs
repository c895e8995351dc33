//! Offers the chat a script that draws one node kind.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use dsh_core::conversation::Conversation;
use dsh_kernel::{Context, Plugin, Service, config_file};
use dsh_protocol::view::Renderer;
use schemars::JsonSchema;
use serde::Deserialize;

pub(super) struct ChatRenderer;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    /// The node kind to draw.
    kind: String,
    /// A JavaScript module whose default export takes the node and the element to fill.
    file: PathBuf,
}

impl Plugin for ChatRenderer {
    const NAME: &'static str = "chat-renderer";
    const NEEDS: &'static [&'static str] = &[Conversation::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, Config { kind, file }: Config) -> Result<()> {
        let source = config_file::read_text(&file)?
            .with_context(|| format!("there is no file {}", file.display()))?;
        Ok(ctx.get::<Conversation>()?.renderers.insert(
            ctx,
            kind.clone(),
            Renderer { kind, source },
        )?)
    }
}
