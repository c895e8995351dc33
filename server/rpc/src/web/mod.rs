//! The chat in a browser, and the protocol over WebSocket, on loopback.

mod http;
mod socket;

use std::io::Write;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::commands::{Command, Commands};
use dsh_core::launch::Launch;
use dsh_kernel::{Context, Plugin, Service};
use dsh_protocol::session::{ClientAction, CommandResult};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::OnceCell;

/// Long enough for a browser to start. The page holds the token, so it does not stay.
const PAGE_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// The port on 127.0.0.1. By default, any free one.
    port: u16,
}

/// Serves from the start.
pub(crate) struct WebServer;

impl Plugin for WebServer {
    const NAME: &'static str = "web-server";
    const NEEDS: &'static [&'static str] = &[Launch::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        ctx.get::<Launch>()?.flags.refuse_task()?;
        Launch::open_door(ctx, 1, move |ctx, flags| async move {
            let url = http::listen(&ctx, flags.port.unwrap_or(config.port)).await?;
            writeln!(std::io::stdout(), "dsh is at {url}")?;
            if !flags.no_open {
                open_browser(&ctx, &url)?;
            }
            std::future::pending().await
        })
    }
}

/// Through an owner-only page that redirects, since other users can read a command line.
fn open_browser(ctx: &Context, url: &str) -> Result<()> {
    let mut page = tempfile::Builder::new().prefix("dsh-").suffix(".html").tempfile()?;
    write!(page, "<meta http-equiv=\"refresh\" content=\"0;url={url}\">")?;
    let opener = match std::env::consts::OS {
        "macos" => "open",
        "windows" => "explorer",
        _ => "xdg-open",
    };
    let mut command = tokio::process::Command::new(opener);
    if command
        .arg(page.path())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .is_err()
    {
        eprintln!("dsh: no browser could be started; open that address yourself");
    }
    Ok(ctx.spawn(async move {
        tokio::time::sleep(PAGE_LIFETIME).await;
        Ok(page.close()?)
    })?)
}

/// Serves from the first `/web` on.
pub(crate) struct WebCommand;

impl Plugin for WebCommand {
    const NAME: &'static str = "web-command";
    const NEEDS: &'static [&'static str] = &[Launch::KEY, Commands::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let (owner, address) = (ctx.clone(), Arc::new(OnceCell::new()));
        let command = Command::new("web", "Open this session in a browser too", move |agent, _| {
            let (owner, address) = (owner.clone(), address.clone());
            async move {
                let address = address.get_or_try_init(|| http::listen(&owner, config.port)).await?;
                // The token goes in the action only: a command's text is logged.
                let url = format!("{address}&session={}", agent.id());
                Ok(CommandResult::done("This session is now open to your browser too.")
                    .then(ClientAction::OpenUrl { url }))
            }
        });
        ctx.get::<Commands>()?.register(ctx, command)
    }
}
