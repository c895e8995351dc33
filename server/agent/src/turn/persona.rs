//! What the model is told about itself and its surroundings.

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::prompt::SystemPrompt;
use dsh_kernel::{Context, Plugin, Service};
use schemars::JsonSchema;
use serde::Deserialize;

pub(super) struct Persona;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PersonaConfig {
    /// Replaces the built-in opening of the system prompt.
    text: Option<String>,
}

impl Plugin for Persona {
    const NAME: &'static str = "persona";
    const NEEDS: &'static [&'static str] = &[SystemPrompt::KEY];
    type Config = PersonaConfig;

    async fn apply(ctx: &Context, config: PersonaConfig) -> Result<()> {
        let prompt = ctx.get::<SystemPrompt>()?;
        prompt.section(
            ctx,
            Self::NAME,
            -100,
            config.text.as_deref().unwrap_or(include_str!("persona.md")),
        )?;
        prompt.fact(ctx, "environment", |agent| Some(environment(agent)))
    }
}

fn environment(agent: &Agent) -> String {
    let mut text = format!("Working folder: {}\n", agent.session.cwd().display());
    for root in agent.roots().iter().skip(1) {
        text += &format!("Also in the workspace: {}\n", root.display());
    }
    // In UTC, since finding the local zone costs the first prompt milliseconds.
    let date = jiff::Timestamp::now().strftime("%F");
    text + &format!("System: {}. Date: {date} (UTC).", std::env::consts::OS)
}

/// A section of the system prompt that a row supplies.
pub(super) struct PromptSection;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SectionConfig {
    text: String,
    /// Lower comes first: the persona is -100, tool guidance 100 to 199.
    #[serde(default)]
    order: i32,
}

impl Plugin for PromptSection {
    const NAME: &'static str = "prompt-section";
    const NEEDS: &'static [&'static str] = &[SystemPrompt::KEY];
    type Config = SectionConfig;

    async fn apply(ctx: &Context, config: SectionConfig) -> Result<()> {
        ctx.get::<SystemPrompt>()?.section(ctx, ctx.owner(), config.order, &config.text)
    }
}
