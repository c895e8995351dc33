//! What the launcher gives the tree: where things are stored, and what the command line said.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use dsh_kernel::compose::Embedded;
use dsh_kernel::{Context, Service, event};
use tokio::sync::SetOnce;

#[derive(Clone, Debug)]
pub struct Home {
    /// Patches, profiles and settings.
    pub config: PathBuf,
    /// Sessions and credentials.
    pub data: PathBuf,
}

/// With its parents. Only the owner can enter those that are new.
pub fn create_private_folder(path: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

impl Service for Home {
    const KEY: &'static str = "home";
}

/// The flags that front doors read.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub task: Option<String>,
    pub cwd: Option<PathBuf>,
    pub json: bool,
    pub output_schema: Option<PathBuf>,
    pub resume: Option<String>,
    pub model: Option<String>,
    pub permission: Option<String>,
    pub line_framing: bool,
    pub port: Option<u16>,
    pub no_open: bool,
}

impl Flags {
    /// For a front door that serves, and would ignore a task.
    pub fn refuse_task(&self) -> Result<()> {
        ensure!(self.task.is_none(), "this profile runs no task; leave `--profile` out");
        Ok(())
    }
}

pub struct Launch {
    pub flags: Flags,
    pub embedded: Arc<dyn Embedded>,
    /// Set once every row is active. A front door waits for it before it takes work.
    pub ready: SetOnce<()>,
    exit_code: SetOnce<u8>,
}

impl Service for Launch {
    const KEY: &'static str = "launch";
}

impl Launch {
    pub fn new(flags: Flags, embedded: Arc<dyn Embedded>) -> Self {
        Self { flags, embedded, ready: SetOnce::new(), exit_code: SetOnce::new() }
    }

    /// Runs a front door once every row is active. The first door to end stops the process, with
    /// the code that it returns, or with `failure` and its error.
    pub fn open_door<F>(
        ctx: &Context,
        failure: u8,
        door: impl FnOnce(Context, Flags) -> F + Send + 'static,
    ) -> Result<()>
    where
        F: Future<Output = Result<u8>> + Send,
    {
        let (launch, owner) = (ctx.get::<Self>()?, ctx.clone());
        Ok(ctx.spawn(async move {
            launch.ready.wait().await;
            let ended = dsh_kernel::contain(door(owner, launch.flags.clone())).await;
            let code = ended.inspect_err(|error| eprintln!("dsh: {error:#}")).unwrap_or(failure);
            launch.exit_code.set(code).ok();
            Ok(())
        })?)
    }

    pub async fn exit_code(&self) -> u8 {
        *self.exit_code.wait().await
    }
}

/// The process is about to exit, and every row is still active.
pub struct Stopping;
event!(Stopping, "app/stopping", Parallel);

/// The user's patches and settings were read again.
pub struct ConfigChecked {
    /// Why the last good configuration stays in force, if it does.
    pub problem: Option<ConfigProblem>,
}
event!(ConfigChecked, "config/checked", Emit);

#[derive(Clone)]
pub struct ConfigProblem {
    pub file: Option<PathBuf>,
    /// From 1.
    pub line: usize,
    pub message: String,
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no error. A full disk is one.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot print"),
        _ => Ok(()),
    }
}
