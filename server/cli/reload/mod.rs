//! Follows the user's patches and settings while dsh runs.

mod loader;
mod watch;

pub(crate) use loader::Loader;

use std::sync::Arc;

use anyhow::Result;
use dsh_core::commands::{Command, Commands};
use dsh_core::launch::Launch;
use dsh_core::text::{code_span, markdown_text};
use dsh_kernel::{Context, FiberState, NoConfig, Plugin, Service};
use dsh_protocol::session::CommandResult;

pub(crate) struct HotReload;

impl Plugin for HotReload {
    const NAME: &'static str = "hot-reload";
    const NEEDS: &'static [&'static str] = &[Loader::KEY, Launch::KEY, Commands::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let (loader, launch, commands) =
            (ctx.get::<Loader>()?, ctx.get::<Launch>()?, ctx.get::<Commands>()?);
        let listed = loader.clone();
        commands.register(
            ctx,
            Command::new("plugins", "Show the plugins that run", move |_, _| {
                plugins(listed.clone())
            }),
        )?;
        let asked = loader.clone();
        commands.register(
            ctx,
            Command::new("reload", "Read patches and settings again now", move |_, _| {
                reload(asked.clone())
            }),
        )?;
        Ok(ctx.spawn(async move {
            launch.ready.wait().await;
            let mut changes = watch::Changes::of(loader.files())?;
            loop {
                // First at once: a file may have changed before the watch began.
                loader.reload_if_edited().await;
                changes.next().await;
            }
        })?)
    }
}

async fn reload(loader: Arc<Loader>) -> Result<CommandResult> {
    // A task of its own, so that a closing session never leaves the tree half changed.
    let changed = tokio::spawn(async move { loader.reload().await }).await?;
    Ok(match changed {
        Ok(ids) if ids.is_empty() => CommandResult::done("Nothing has changed."),
        Ok(ids) => CommandResult::done(format!(
            "Reloaded {}.",
            ids.iter().map(|id| code_span(id)).collect::<Vec<_>>().join(", ")
        )),
        Err(error) => CommandResult::failed(markdown_text(&format!("{error:#}"))),
    })
}

async fn plugins(loader: Arc<Loader>) -> Result<CommandResult> {
    let mut lines = Vec::new();
    if let Some(problem) = loader.problem() {
        lines.push(format!("**The last edit is not in force:** {}\n", markdown_text(&problem)));
    }
    for fiber in loader.fibers() {
        let plugin = if fiber.id() == fiber.plugin.name {
            String::new()
        } else {
            format!(" ({})", fiber.plugin.name)
        };
        let state = match fiber.state() {
            FiberState::Active => String::new(),
            FiberState::Pending(missing) => format!(": waits for {}", missing.join(", ")),
            FiberState::Failed(error) => format!(": failed: {}", markdown_text(&error)),
            FiberState::Loading => ": starting".to_owned(),
            FiberState::Unloading | FiberState::Disposed => ": stopping".to_owned(),
        };
        lines.push(format!("- {}{plugin}{state}", code_span(fiber.id())));
    }
    Ok(CommandResult::done(lines.join("\n")))
}
