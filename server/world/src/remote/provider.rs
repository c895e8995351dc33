//! The near end: both services, on a link that is made at first use and again after a loss.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use dsh_core::files::{
    Disk, FolderEntry, GlobQuery, Globbed, GrepQuery, Grepped, Stat, WriteOptions,
};
use dsh_core::process::{
    Confinement, Control, Exit, Machine, Process, Reader, SandboxReport, SecretFile, Signal, Spawn,
    Subprocess, Writer,
};
use dsh_core::{Failure, failure_of};
use dsh_kernel::{Context, Plugin, Service};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, OnceCell};

use super::link::Link;
use super::messages::{Ask, Binary, Pipes, Spawned, Tell};
use super::streams::{CHUNK_BYTES, Incoming};

/// A longer read takes several requests, so that no frame is too large or holds up the link.
const READ_BYTES: u64 = 4 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// A program and its arguments, whose input and output lead to `dsh --profile remote`.
    command: Vec<String>,
    /// How long connecting may take, and how long a link may be silent before it counts as lost.
    timeout_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { command: Vec::new(), timeout_ms: 30_000 }
    }
}

pub(super) struct RemoteWorld {
    ctx: Context,
    config: Config,
    state: Mutex<State>,
    next_id: AtomicU64,
}

#[derive(Default)]
enum State {
    #[default]
    Unused,
    Linked(Arc<Link>),
    /// A tool call makes many requests, and each must not wait for a dead host in turn.
    Unreachable {
        failure: Failure,
        until: Instant,
    },
}

impl Plugin for RemoteWorld {
    const NAME: &'static str = "world-remote";
    const PROVIDES: &'static [&'static str] = &[<dyn Disk>::KEY, <dyn Subprocess>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        ensure!(
            !config.command.is_empty(),
            "its config needs a `command`, such as [ssh, host, dsh, --profile, remote]"
        );
        let (state, next_id) = Default::default();
        let world = Arc::new(Self { ctx: ctx.clone(), config, state, next_id });
        ctx.provide::<dyn Disk>(world.clone())?;
        Ok(ctx.provide::<dyn Subprocess>(world)?)
    }
}

impl RemoteWorld {
    async fn link(&self) -> Result<Arc<Link>> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Linked(link) if !link.peer.is_closed() => return Ok(link.clone()),
            State::Unreachable { failure, until } if Instant::now() < *until => {
                return Err(failure.clone().into());
            }
            _ => {}
        }
        let (started, patience) = (Instant::now(), Duration::from_millis(self.config.timeout_ms));
        let link = Link::connect(&self.ctx, &self.config.command, patience).await;
        *state = match &link {
            Ok(link) => State::Linked(link.clone()),
            Err(error) => State::Unreachable {
                failure: failure_of(error),
                until: Instant::now() + started.elapsed() / 10,
            },
        };
        link
    }

    async fn ask<R: DeserializeOwned>(&self, ask: Ask) -> Result<R> {
        self.link().await?.ask(ask).await
    }

    fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }
}

#[async_trait]
impl Disk for RemoteWorld {
    fn is_local(&self) -> bool {
        false
    }

    async fn canonicalize(&self, path: &Path) -> Result<PathBuf> {
        self.ask(Ask::Canonicalize { path: path.into() }).await
    }

    async fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        self.ask(Ask::Stat { path: path.into() }).await
    }

    async fn read(&self, path: &Path, offset: u64, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            let done = bytes.len() as u64;
            let (offset, wanted) = (offset + done, READ_BYTES.min(limit - done));
            let Binary(part) =
                self.ask(Ask::Read { path: path.into(), offset, limit: wanted }).await?;
            bytes.extend(&part);
            if (part.len() as u64) < wanted || bytes.len() as u64 >= limit {
                return Ok(bytes);
            }
        }
    }

    async fn write(&self, path: &Path, bytes: Vec<u8>, options: WriteOptions) -> Result<bool> {
        let (link, stream) = (self.link().await?, self.new_id());
        let ask = Ask::Write { path: path.into(), stream, size: bytes.len(), options };
        let upload = link.streams.clone().send(stream, &bytes[..]);
        // The request must be queued first, since it announces the stream.
        tokio::join!(biased; link.ask(ask), upload).0
    }

    async fn remove(&self, path: &Path) -> Result<()> {
        self.ask(Ask::Remove { path: path.into() }).await
    }

    async fn list(&self, path: &Path) -> Result<Vec<FolderEntry>> {
        self.ask(Ask::List { path: path.into() }).await
    }

    async fn glob(&self, query: GlobQuery) -> Result<Globbed> {
        self.ask(Ask::Glob(query)).await
    }

    async fn grep(&self, query: GrepQuery) -> Result<Grepped> {
        self.ask(Ask::Grep(query)).await
    }
}

#[async_trait]
impl Subprocess for RemoteWorld {
    async fn spawn(&self, spec: Spawn) -> Result<Process> {
        let (link, process) = (self.link().await?, self.new_id());
        let pipes = Pipes { stdin: self.new_id(), stdout: self.new_id(), stderr: self.new_id() };
        let (stdout, stderr) =
            (link.streams.expect(pipes.stdout), link.streams.expect(pipes.stderr));
        // Made first, so that the process ends even if this future is dropped.
        let control =
            Arc::new(RemoteControl { link: link.clone(), process, exit: OnceCell::new() });
        let spawned: Spawned = link.ask(Ask::Spawn { process, pipes, spec: spec.into() }).await?;
        let stdin = spawned.has_stdin.then(|| {
            let (writer, source) = tokio::io::duplex(CHUNK_BYTES);
            tokio::spawn(link.streams.clone().send(pipes.stdin, source));
            Box::new(writer) as Writer
        });
        let stderr = spawned.has_stderr.then(|| reader(stderr));
        Ok(Process { stdin, stdout: reader(stdout), stderr, control, network: spawned.network })
    }

    async fn machine(&self) -> Result<Machine> {
        self.ask(Ask::Machine {}).await
    }

    async fn sandbox(&self) -> Result<SandboxReport> {
        self.ask(Ask::Sandbox {}).await
    }

    async fn secret_files(&self, confinement: Confinement) -> Result<Vec<SecretFile>> {
        self.ask(Ask::SecretFiles(confinement.into())).await
    }

    /// A scope ended with its link, so there is no reason to make a new one.
    async fn release(&self, scope: &str) {
        let link = match &*self.state.lock().await {
            State::Linked(link) => link.clone(),
            _ => return,
        };
        link.ask::<()>(Ask::Release { scope: scope.to_owned() }).await.ok();
    }
}

fn reader(incoming: Incoming) -> Reader {
    let (sink, reader) = tokio::io::duplex(CHUNK_BYTES);
    tokio::spawn(incoming.pour(sink));
    Box::new(reader)
}

struct RemoteControl {
    link: Arc<Link>,
    process: u64,
    exit: OnceCell<Exit>,
}

#[async_trait]
impl Control for RemoteControl {
    async fn signal(&self, signal: Signal) -> Result<()> {
        self.link.ask(Ask::Signal { process: self.process, signal }).await
    }

    async fn wait(&self) -> Result<Exit> {
        let ask = || async {
            let exit = self.link.ask(Ask::Wait { process: self.process }).await;
            self.link.peer.caught_up().await;
            exit
        };
        self.exit.get_or_try_init(ask).await.copied()
    }
}

impl Drop for RemoteControl {
    fn drop(&mut self) {
        self.link.streams.tell_soon(Tell::Forget { process: self.process });
    }
}
