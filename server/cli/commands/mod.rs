//! Housekeeping subcommands. Each gets the profile's services, and returns an exit code.

pub(crate) mod doctor;
pub(crate) mod login;
pub(crate) mod plugin;
pub(crate) mod sessions;

use anyhow::Result;
use dsh_kernel::Context;

use crate::arguments::Command;

pub(crate) async fn run(ctx: &Context, command: Command) -> Result<u8> {
    match command {
        Command::Sessions(arguments) => sessions::run(ctx, arguments).await,
        Command::Login(arguments) => login::run(ctx, arguments).await,
        Command::Doctor(arguments) => doctor::run(ctx, arguments).await,
        Command::Schema | Command::Plugin(_) | Command::Completions { .. } => {
            unreachable!("these need no plugins")
        }
    }
}
