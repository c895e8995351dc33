//! The far end: serves this machine's `ctx.disk` and `ctx.subprocess` on stdin and stdout.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use dsh_core::failure_of;
use dsh_core::files::Disk;
use dsh_core::launch::Launch;
use dsh_core::process::{Control, Process, Spawn, Subprocess};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_wire::{Connection, Framing, Handler, Reply, RpcError};
use futures_util::FutureExt;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio_util::task::TaskTracker;

use super::messages::{ASK, Ask, Binary, Pipes, RELEASE, Spawned, Tell};
use super::streams::Streams;

/// How long a process's exit waits for its last output, which a child may be keeping open.
const DRAIN: Duration = Duration::from_millis(250);
const ON_A_TERMINAL: &str = "dsh: the remote profile serves another dsh through a pipe; start it \
                             without a terminal (no `-t`)";

pub(super) struct WorldServer;

impl Plugin for WorldServer {
    const NAME: &'static str = "world-server";
    const NEEDS: &'static [&'static str] = &[Launch::KEY, <dyn Disk>::KEY, <dyn Subprocess>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let (disk, subprocess) = (ctx.get()?, ctx.get()?);
        Launch::open_door(ctx, 1, |_, _| async move {
            if std::io::stdin().is_terminal() {
                eprintln!("{ON_A_TERMINAL}");
                return Ok(2);
            }
            let connection =
                Connection::over(tokio::io::stdin(), tokio::io::stdout(), Framing::Headers);
            let streams = Streams::new(connection.peer());
            let world = World { disk, subprocess, streams, processes: Mutex::default() };
            Ok(connection.serve(Far(Arc::new(world))).await.map(|()| 0)?)
        })
    }
}

struct World {
    disk: Arc<dyn Disk>,
    subprocess: Arc<dyn Subprocess>,
    streams: Arc<Streams>,
    /// `None` while the process starts.
    processes: Mutex<HashMap<u64, Option<Running>>>,
}

#[derive(Clone)]
struct Running {
    control: Arc<dyn Control>,
    outputs: TaskTracker,
}

struct Far(Arc<World>);

impl Handler for Far {
    fn request(&mut self, method: &str, params: Value) -> Reply {
        let (world, known) = (self.0.clone(), (method == ASK).then_some(()));
        let known = known.ok_or_else(|| RpcError::method_not_found(method));
        let answer = async move {
            known?;
            let ask = serde_json::from_value(params).map_err(RpcError::internal)?;
            world.answer(ask).await.map_err(|error| {
                let failure = failure_of(&error);
                RpcError::new(RpcError::REQUEST_FAILED, &failure.code, failure.message)
            })
        };
        Reply::Concurrent(answer.boxed())
    }

    async fn notification(&mut self, _: &str, params: Value) {
        match serde_json::from_value(params) {
            Ok(Tell::Forget { process }) => _ = self.0.processes.lock().remove(&process),
            Ok(message) => self.0.streams.take(message),
            Err(error) => tracing::warn!("ignored a message: {error}"),
        }
    }
}

impl World {
    async fn answer(&self, ask: Ask) -> Result<Box<RawValue>> {
        let Self { disk, subprocess, .. } = self;
        match ask {
            Ask::Hello {} => encode(RELEASE),
            Ask::Canonicalize { path } => encode(disk.canonicalize(&path).await?),
            Ask::Stat { path } => encode(disk.stat(&path).await?),
            Ask::Read { path, offset, limit } => {
                encode(Binary(disk.read(&path, offset, limit).await?))
            }
            Ask::Write { path, stream, size, options } => {
                let mut bytes = Vec::new();
                self.streams.expect(stream).pour(&mut bytes).await;
                ensure!(bytes.len() == size, "the upload broke off, so nothing was written");
                encode(disk.write(&path, bytes, options).await?)
            }
            Ask::Remove { path } => encode(disk.remove(&path).await?),
            Ask::List { path } => encode(disk.list(&path).await?),
            Ask::Glob(query) => {
                let mut found = disk.glob(query).await?;
                found.paths.iter_mut().for_each(make_text);
                encode(found)
            }
            Ask::Grep(query) => {
                let mut found = disk.grep(query).await?;
                found.files.iter_mut().for_each(|file| make_text(&mut file.path));
                encode(found)
            }
            Ask::Spawn { process, pipes, spec } => encode(self.spawn(process, pipes, *spec).await?),
            Ask::Signal { process, signal } => {
                encode(self.running(process)?.control.signal(signal).await?)
            }
            Ask::Wait { process } => {
                let Running { control, outputs } = self.running(process)?;
                let exit = control.wait().await?;
                tokio::time::timeout(DRAIN, outputs.wait()).await.ok();
                encode(exit)
            }
            Ask::Machine {} => encode(subprocess.machine().await?),
            Ask::Sandbox {} => encode(subprocess.sandbox().await?),
            Ask::SecretFiles(confinement) => encode(subprocess.secret_files(*confinement).await?),
            Ask::Release { scope } => subprocess.release(&scope).map(encode).await,
        }
    }

    async fn spawn(&self, process: u64, pipes: Pipes, spec: Spawn) -> Result<Spawned> {
        self.processes.lock().insert(process, None);
        let Process { stdin, stdout, stderr, control, network } =
            self.subprocess.spawn(spec).await?;
        let spawned = Spawned { has_stdin: stdin.is_some(), has_stderr: stderr.is_some(), network };
        let outputs = TaskTracker::new();
        outputs.spawn(self.streams.clone().send(pipes.stdout, stdout));
        stderr.map(|stderr| outputs.spawn(self.streams.clone().send(pipes.stderr, stderr)));
        stdin.map(|stdin| tokio::spawn(self.streams.expect(pipes.stdin).pour(stdin)));
        outputs.close();
        if let Some(entry) = self.processes.lock().get_mut(&process) {
            *entry = Some(Running { control, outputs });
        }
        Ok(spawned)
    }

    fn running(&self, process: u64) -> Result<Running> {
        self.processes.lock().get(&process).cloned().flatten().context("the process is gone")
    }
}

fn encode(answer: impl Serialize) -> Result<Box<RawValue>> {
    Ok(to_raw_value(&answer)?)
}

/// JSON cannot carry a name that is not UTF-8, and one such file must not fail a whole search.
fn make_text(path: &mut PathBuf) {
    *path = path.to_string_lossy().into_owned().into();
}
