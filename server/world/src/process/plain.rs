//! Processes on Windows: no sandbox and no terminals.

use std::process::Stdio as Io;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use dsh_core::fail;
use dsh_core::process::{Control, Exit, Process, Reader, Signal, Spawn, Stdio, Writer};
use dsh_kernel::{Context, NoConfig, Plugin};
use tokio::sync::SetOnce;
use tokio_util::task::AbortOnDropHandle;

/// Provides nothing, so each command needs approval.
pub(super) struct LocalSandbox;

impl Plugin for LocalSandbox {
    const NAME: &'static str = "sandbox-local";
    type Config = NoConfig;

    async fn apply(_: &Context, _: NoConfig) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Unconfined;

impl Unconfined {
    pub(super) async fn spawn(&self, spec: Spawn) -> Result<Process> {
        let mut command = tokio::process::Command::new(&spec.argv[0]);
        command.args(&spec.argv[1..]).current_dir(&spec.cwd).env_clear().envs(&spec.env);
        let (output, sink) = std::io::pipe()?;
        match spec.stdio {
            Stdio::Pipes => command.stdin(Io::piped()).stdout(sink).stderr(Io::piped()),
            Stdio::Merged => command.stdin(Io::null()).stdout(sink.try_clone()?).stderr(sink),
            Stdio::Pty(_) => return Err(fail!("SPAWN_FAILED", "terminals need Linux or macOS")),
        };
        let mut child = command
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| fail!("SPAWN_FAILED", "cannot start `{}`: {error}", spec.argv[0]))?;
        let stdin = child.stdin.take().map(|pipe| Box::new(pipe) as Writer);
        let stderr = child.stderr.take().map(|pipe| Box::new(pipe) as Reader);
        let output = std::fs::File::from(std::os::windows::io::OwnedHandle::from(output));
        let (id, exit) = (child.id().context("the process has no id")?, Arc::new(SetOnce::new()));
        let ended = exit.clone();
        let _waiter = AbortOnDropHandle::new(tokio::spawn(async move {
            let code = child.wait().await.ok().and_then(|status| status.code());
            ended.set(Exit { code, ..Exit::default() }).ok();
        }));
        let control = Arc::new(Child { id, exit, _waiter });
        let stdout = Box::new(tokio::fs::File::from_std(output));
        Ok(Process { stdin, stdout, stderr, control, network: 0 })
    }

    pub(super) async fn close(&self) {}
}

struct Child {
    id: u32,
    exit: Arc<SetOnce<Exit>>,
    _waiter: AbortOnDropHandle<()>,
}

#[async_trait]
impl Control for Child {
    async fn signal(&self, _: Signal) -> Result<()> {
        if !self.exit.initialized() {
            let mut kill = tokio::process::Command::new("taskkill");
            kill.args(["/T", "/F", "/PID", &self.id.to_string()]).output().await?;
        }
        Ok(())
    }

    async fn wait(&self) -> Result<Exit> {
        Ok(*self.exit.wait().await)
    }
}
