//! What the editor and `@` mentions tell the model.

mod active;
mod attach;
mod complete;
mod mention;
mod names;

use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::agent::events::{Entry, PreStep};
use dsh_kernel::{Context, Next, NoConfig, Plugin};
use dsh_protocol::message::{Message, Source};

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![EditorContext, Mentions]
}

/// Tells the model, with a prompt, which file the user has in front of them and what is selected.
struct EditorContext;

impl Plugin for EditorContext {
    const NAME: &'static str = "editor-context";
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        before_prompts(ctx, active::describe)
    }
}

/// Attaches the files, folders and diagnostics that a prompt names, and completes their names.
struct Mentions;

impl Plugin for Mentions {
    const NAME: &'static str = "mentions";
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        complete::register(ctx)?;
        before_prompts(ctx, attach::gather)
    }
}

/// Enters what `gather` finds for a step's prompts ahead of them, so that the user speaks last.
fn before_prompts<F>(ctx: &Context, gather: fn(Arc<Agent>, Vec<Message>) -> F) -> Result<()>
where
    F: Future<Output = Vec<Message>> + Send + 'static,
{
    Ok(ctx.wrap(move |event: PreStep, next: Next<PreStep>| async move {
        let step = event.step.clone();
        let mut entry = next.run(event).await?;
        let is_prompt = |message: &Message| message.source == Source::User;
        if let Entry::Enter(input) = &mut entry
            && let Some(first) = input.iter().position(is_prompt)
        {
            let prompts = input.iter().filter(|message| is_prompt(message)).cloned().collect();
            let found = step.turn.cancel.run_until_cancelled(gather(step.agent.clone(), prompts));
            let found = found.await.unwrap_or_default();
            input.splice(first..first, found);
        }
        Ok(entry)
    })?)
}
