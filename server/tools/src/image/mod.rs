//! `read_image`.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::files::{Actor, Fs};
use dsh_core::llm::{Llm, image};
use dsh_core::tools::{Access, Call, Output, Tool, Tools};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::events::ToolMeta;
use dsh_protocol::message::Block;
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![ReadImage]
}

struct ReadImage;

#[derive(Deserialize, JsonSchema)]
struct Args {
    file_path: String,
}

impl Plugin for ReadImage {
    const NAME: &'static str = "tool-read-image";
    const NEEDS: &'static [&'static str] = &[Tools::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.get::<Tools>()?.register(ctx, Self)
    }
}

impl Tool for ReadImage {
    const NAME: &'static str = "read_image";
    const DESCRIPTION: &'static str = "Look at a PNG, JPEG, WebP or GIF file.";
    const ACCESS: Access = Access::Read;
    type Args = Args;

    async fn run(&self, call: &Arc<Call>, args: Args) -> Result<Output> {
        let (agent, ctx) = (&call.agent, &call.agent.ctx);
        let config = agent.session.request_header(|header| header.config.clone());
        let model = ctx.require::<Llm>()?.info(ctx, &config.unwrap_or_default());
        if !model.images {
            return Err(fail!(
                "IMAGES_UNSUPPORTED",
                "{} is not set up to see images; go on without it, or ask the user for another model",
                model.id
            ));
        }
        let fs = ctx.require::<dyn Fs>()?;
        let path = fs.resolve(agent, &args.file_path).await?;
        // With room above the limit, so that a photo gets the advice to shrink it.
        let limit = 16 * image::MAX_BYTES as u64;
        let bytes = fs.read_bytes(&Actor::Tool(call.clone()), &path, limit).await?;
        let (image, width, height) = image::from_bytes(&bytes)?;
        let mut output = Output::text(format!("{}: {width}×{height} pixels", args.file_path));
        output.content.push(Block::Image(image));
        Ok(output
            .with_meta(ToolMeta { path: Some(path.display().to_string()), ..ToolMeta::default() }))
    }
}
