//! Rows that take something from the agents that see them.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::safety::{Limit, Mode, Safety};
use dsh_core::tools::Tools;
use dsh_kernel::{Context, Plugin, Service};
use globset::{Glob, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;

/// Hides tools: the model neither sees nor can call them.
pub(super) struct ToolMask;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct MaskConfig {
    /// Only these tools stay; `*` matches any characters. Default: all.
    allow: Option<Vec<String>>,
    /// These tools go, even if they are allowed.
    deny: Vec<String>,
}

impl Plugin for ToolMask {
    const NAME: &'static str = "tool-mask";
    const NEEDS: &'static [&'static str] = &[Tools::KEY];
    type Config = MaskConfig;

    async fn apply(ctx: &Context, config: MaskConfig) -> Result<()> {
        let (allow, deny) = (config.allow.map(globs).transpose()?, globs(config.deny)?);
        ctx.get::<Tools>()?.mask(ctx, move |name| {
            allow.as_ref().is_none_or(|allow| allow.is_match(name)) && !deny.is_match(name)
        })
    }
}

fn globs(patterns: Vec<String>) -> Result<GlobSet> {
    let globs: Result<Vec<_>, _> = patterns.iter().map(|pattern| Glob::new(pattern)).collect();
    Ok(GlobSet::new(globs?)?)
}

/// Puts a ceiling on the permission mode.
pub(super) struct PermissionLimit;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct LimitConfig {
    /// The widest mode, whatever `/permission` says.
    mode: Mode,
    /// What the model is told when it wants more. Without it, the user is asked.
    refusal: Option<String>,
}

impl Plugin for PermissionLimit {
    const NAME: &'static str = "permission-limit";
    const NEEDS: &'static [&'static str] = &[<dyn Safety>::KEY];
    type Config = LimitConfig;

    async fn apply(ctx: &Context, LimitConfig { mode, refusal }: LimitConfig) -> Result<()> {
        let limit = Limit { mode, refusal };
        ctx.get::<dyn Safety>()?.narrow(
            ctx,
            ctx.owner(),
            Arc::new(move |_: &_| Some(limit.clone())),
        )
    }
}
