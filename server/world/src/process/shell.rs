//! `ctx.shell`: `bash -c` in the agent's execution world.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::process::{Process, Script, Shell, Spawn, Stdio, Subprocess};
use dsh_kernel::{Context, Plugin, Service};
use schemars::JsonSchema;
use serde::Deserialize;

/// Nobody is there to page, edit or type a password.
const UNATTENDED: [(&str, &str); 6] = [
    ("NO_COLOR", "1"),
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct BashShell {
    /// The shell and its arguments. The command follows as one more.
    argv: Vec<String>,
    /// Variables to set for every command.
    env: BTreeMap<String, String>,
}

impl Default for BashShell {
    fn default() -> Self {
        Self { argv: ["bash", "--norc", "-c"].map(String::from).into(), env: BTreeMap::new() }
    }
}

impl Plugin for BashShell {
    const NAME: &'static str = "shell-bash";
    const PROVIDES: &'static [&'static str] = &[<dyn Shell>::KEY];
    type Config = Self;

    async fn apply(ctx: &Context, shell: Self) -> Result<()> {
        ensure!(!shell.argv.is_empty(), "`argv` must name a shell");
        Ok(ctx.provide::<dyn Shell>(Arc::new(shell))?)
    }
}

#[async_trait]
impl Shell for BashShell {
    async fn start(&self, agent: &Agent, script: Script) -> Result<Process> {
        let Script { command, cwd, confinement } = script;
        let fixed = UNATTENDED.into_iter().chain([("DSH_SESSION_ID", agent.id())]);
        let fixed = fixed.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let env = fixed.chain(self.env.clone()).collect();
        let argv = self.argv.iter().cloned().chain([command]).collect();
        let spec = Spawn { argv, cwd, env, stdio: Stdio::Merged, confinement };
        agent.ctx.require::<dyn Subprocess>()?.spawn(spec).await
    }
}
