//! `ctx.subprocess` on this machine.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::credentials::Credentials;
use dsh_core::fail;
use dsh_core::process::{
    Confinement, Machine, Process, Sandbox, SandboxReport, SecretFile, Spawn, Subprocess,
};
use dsh_kernel::{Context, Plugin, Service};
use schemars::JsonSchema;
use serde::Deserialize;

use super::environment::Scrubber;
#[cfg(unix)]
use super::keeper::Unconfined;
#[cfg(not(unix))]
use super::plain::Unconfined;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// Variables that children inherit although they look secret. `*` is a wildcard.
    keep_env: Vec<String>,
    /// Further variables that no child inherits. `*` is a wildcard.
    drop_env: Vec<String>,
}

pub(super) struct LocalSubprocess {
    ctx: Context,
    scrubber: Scrubber,
    unconfined: Unconfined,
}

impl Plugin for LocalSubprocess {
    const NAME: &'static str = "subprocess-local";
    const PROVIDES: &'static [&'static str] = &[<dyn Subprocess>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let scrubber = Scrubber::new(&config.keep_env, &config.drop_env)?;
        let local = Arc::new(Self { ctx: ctx.clone(), scrubber, unconfined: Default::default() });
        ctx.provide::<dyn Subprocess>(local.clone())?;
        Ok(ctx.defer(async move { local.unconfined.close().await })?)
    }
}

#[async_trait]
impl Subprocess for LocalSubprocess {
    async fn spawn(&self, mut spec: Spawn) -> Result<Process> {
        if spec.argv.is_empty() {
            return Err(fail!("SPAWN_FAILED", "the command is empty"));
        }
        if !spec.cwd.is_dir() {
            return Err(fail!("SPAWN_FAILED", "there is no folder {}", spec.cwd.display()));
        }
        let credentials = self.ctx.lookup::<dyn Credentials>().map(|keys| keys.names());
        let mut env = self.scrubber.environment(&credentials.unwrap_or_default());
        env.insert("PWD".to_owned(), spec.cwd.display().to_string());
        env.append(&mut spec.env);
        spec.env = env;
        let Some(confinement) = spec.confinement.take() else {
            return self.unconfined.spawn(spec).await;
        };
        self.require_sandbox()?.spawn(spec, confinement).await
    }

    async fn machine(&self) -> Result<Machine> {
        let home = std::env::home_dir().map(|home| home.canonicalize().unwrap_or(home));
        Ok(Machine { home, temp: super::temp_base().to_owned() })
    }

    async fn sandbox(&self) -> Result<SandboxReport> {
        Ok(match self.ctx.lookup::<dyn Sandbox>() {
            Some(sandbox) => sandbox.report().await,
            None => SandboxReport { gaps: vec![NO_SANDBOX.to_owned()], ..Default::default() },
        })
    }

    async fn secret_files(&self, confinement: Confinement) -> Result<Vec<SecretFile>> {
        self.require_sandbox()?.secret_files(confinement).await
    }

    async fn release(&self, scope: &str) {
        if let Some(sandbox) = self.ctx.lookup::<dyn Sandbox>() {
            sandbox.release(scope).await;
        }
    }
}

impl LocalSubprocess {
    fn require_sandbox(&self) -> Result<Arc<dyn Sandbox>> {
        self.ctx.lookup().ok_or_else(|| fail!("SANDBOX_UNAVAILABLE", "{NO_SANDBOX}"))
    }
}

const NO_SANDBOX: &str = "No row provides a sandbox; see `dsh --dump-config`.";
