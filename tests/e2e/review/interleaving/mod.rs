//! Typing, agent edits, saves, disk changes, rejections and rewinds in seeded orders, with delayed
//! messages, against the real plugins in this process.
//!
//! `DSH_INTERLEAVINGS=100000` runs that many, and `DSH_FIRST_SEED` says where to start.

mod editor;
mod play;

use std::sync::Arc;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use dsh_core::agent::events::Step;
use dsh_core::agent::{Agent, AgentLoop, Turn};
use dsh_core::tools::Tools;
use dsh_kernel::compose::{Row, Substitutions};
use dsh_kernel::{Context, Tree};
use dsh_protocol::events::TurnEndReason;
use dsh_protocol::message::{Message, Source, ToolCall};

const ROWS: [&str; 9] =
    ["sessions", "agents", "tools", "commands", "disk", "documents", "fs", "tool-files", "review"];

/// Stands in for the model: each line of a prompt holds the arguments of one `edit` call.
struct Editing;

#[async_trait]
impl AgentLoop for Editing {
    async fn run_turn(
        &self,
        agent: &Arc<Agent>,
        turn: &Arc<Turn>,
        input: Vec<Message>,
    ) -> Result<TurnEndReason> {
        let step = Step { agent: agent.clone(), turn: turn.clone(), number: 1 };
        let prompt =
            input.iter().find(|message| message.source == Source::User).context("no prompt")?;
        for arguments in prompt.text().lines().map(str::to_owned) {
            let call = ToolCall { id: "call".into(), name: "edit".into(), arguments };
            let prepared = agent.ctx.require::<Tools>()?.prepare(&step, &call);
            prepared.admit().await.execute().await.finish().await;
        }
        Ok(TurnEndReason::Completed)
    }
}

fn number(name: &str, default: u64) -> Result<u64> {
    std::env::var(name).map_or(Ok(default), |text| text.parse().with_context(|| name.to_owned()))
}

/// With one thread for the disk, a seed gives nearly the same order at each run.
#[test]
fn no_typed_character_is_lost_and_no_edit_is_misplaced() -> Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().max_blocking_threads(1).build()?.block_on(play_all())
}

async fn play_all() -> Result<()> {
    let folder = tempfile::tempdir_in("/dev/shm")?;
    let (ctx, home) = (Context::root(), folder.path().to_owned());
    ctx.provide::<dyn AgentLoop>(Arc::new(Editing))?;
    let rows = ROWS.map(|name| Row { id: name.into(), name: name.into(), ..Row::default() });
    Tree::boot(&ctx, &dsh::catalog(), &rows, &Substitutions { home }).await?;
    let (first, count) = (number("DSH_FIRST_SEED", 0)?, number("DSH_INTERLEAVINGS", 200)?);
    let mut undone = 0;
    for seed in first..first + count {
        undone +=
            play::play(&ctx, folder.path(), seed).await.with_context(|| format!("seed {seed}"))?;
    }
    println!("{count} interleavings ended with {undone} hunks to rewind");
    assert!(count < 100 || undone > count / 4, "too few edits landed to show anything");
    Ok(())
}
