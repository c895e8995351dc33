//! The server's side of a keeper.

use std::ffi::OsString;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use async_trait::async_trait;
use dsh_core::fail;
use dsh_core::process::{Control, Exit, Process, Signal, Spawn};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown};
use tokio::io::{BufReader, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use super::streams::Streams;
use super::{FLAG, MAX_DESCRIPTORS, adopt, receive, send};
use crate::process::sandbox::Restriction;

/// Dropping it ends all that it started. Each of its processes keeps it alive.
pub(in crate::process) struct Keeper {
    control: UnixStream,
    child: Mutex<Child>,
    network: u64,
    /// What it could not enforce of its restriction.
    pub(in crate::process) gaps: Vec<String>,
}

impl Keeper {
    /// Starts a keeper as the last arguments of `wrapper`.
    pub(in crate::process) async fn start(
        wrapper: Vec<OsString>,
        restriction: Option<Restriction>,
        network: u64,
    ) -> Result<Arc<Self>> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let mut control = adopt(ours.into())?;
        let child = launch(wrapper, theirs.into())?;
        let greet = async {
            send(&mut control, &restriction).await?;
            receive(&mut BufReader::new(&mut control)).await
        };
        match greet.await {
            Ok(gaps) => Ok(Arc::new(Self { control, child: child.into(), network, gaps })),
            Err(_) => {
                drop(control);
                let output = child.wait_with_output().await?;
                let complaint = String::from_utf8_lossy(&output.stderr);
                Err(anyhow!("{} ({})", complaint.trim(), output.status))
            }
        }
    }

    pub(in crate::process) async fn is_alive(&self) -> bool {
        matches!(self.child.lock().await.try_wait(), Ok(None))
    }

    pub(in crate::process) async fn spawn(self: &Arc<Self>, spec: Spawn) -> Result<Process> {
        let Streams { stdin, stdout, stderr, terminal, theirs } = Streams::open(spec.stdio)?;
        let (ours, channel) = std::os::unix::net::UnixStream::pair()?;
        let (reports, mut orders) = adopt(ours.into())?.into_split();
        let mut reports = BufReader::new(reports);
        let start = async {
            let streams = theirs.iter().chain(&terminal).map(AsFd::as_fd);
            self.pass(&[channel.as_fd()].into_iter().chain(streams).collect::<Vec<_>>()).await?;
            drop((channel, theirs));
            send(&mut orders, &spec).await?;
            receive::<Result<(), String>>(&mut reports).await?.map_err(anyhow::Error::msg)
        };
        let program = &spec.argv[0];
        start.await.map_err(|error| fail!("SPAWN_FAILED", "cannot start `{program}`: {error}"))?;
        let exit = async move { receive(&mut reports).await.ok() }.boxed().shared();
        let control = Kept { orders: orders.into(), exit, _keeper: self.clone() };
        Ok(Process { stdin, stdout, stderr, control: Arc::new(control), network: self.network })
    }

    async fn pass(&self, descriptors: &[BorrowedFd<'_>]) -> std::io::Result<usize> {
        let attempt = || {
            let mut space =
                [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
            let mut rights = SendAncillaryBuffer::new(&mut space);
            rights.push(SendAncillaryMessage::ScmRights(descriptors));
            let byte = [IoSlice::new(&[0])];
            Ok(rustix::net::sendmsg(&self.control, &byte, &mut rights, SendFlags::empty())?)
        };
        self.control.async_io(Interest::WRITABLE, attempt).await
    }

    /// Returns when all that it started has ended.
    pub(in crate::process) async fn close(&self) {
        rustix::net::shutdown(&self.control, Shutdown::Both).ok();
        let mut child = self.child.lock().await;
        tokio::time::timeout(Duration::from_secs(3), child.wait()).await.ok();
    }
}

fn launch(mut argv: Vec<OsString>, control: OwnedFd) -> Result<Child> {
    // Through a descriptor, Linux finds this very program inside any sandbox and after an upgrade.
    let (program, output) = match cfg!(target_os = "linux") {
        true => ("/proc/self/fd/1".into(), std::fs::File::open("/proc/self/exe")?.into()),
        false => (std::env::current_exe()?.into(), Stdio::null()),
    };
    argv.extend([program, FLAG.into()]);
    let loader = std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path));
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).env_clear().envs(loader).current_dir("/");
    // In a group of its own, it survives a signal to the server's group long enough to clean up.
    command.process_group(0).stdin(control).stdout::<Stdio>(output).stderr(Stdio::piped());
    command.spawn().with_context(|| format!("cannot run {}", argv[0].display()))
}

struct Kept {
    orders: Mutex<OwnedWriteHalf>,
    exit: Shared<BoxFuture<'static, Option<Exit>>>,
    _keeper: Arc<Keeper>,
}

#[async_trait]
impl Control for Kept {
    async fn signal(&self, signal: Signal) -> Result<()> {
        // A keeper that is gone has left nothing to signal.
        send(&mut *self.orders.lock().await, &signal).await.ok();
        Ok(())
    }

    async fn wait(&self) -> Result<Exit> {
        let exit = self.exit.clone().await;
        exit.ok_or_else(|| fail!("PROCESS_LOST", "the process ended with its sandbox or keeper"))
    }
}

/// The keeper of all processes that run outside a sandbox, started with the first.
#[derive(Default)]
pub(in crate::process) struct Unconfined(Mutex<Option<Arc<Keeper>>>);

impl Unconfined {
    pub(in crate::process) async fn spawn(&self, spec: Spawn) -> Result<Process> {
        let keeper = match &mut *self.0.lock().await {
            Some(keeper) if keeper.is_alive().await => keeper.clone(),
            slot => slot.insert(Keeper::start(Vec::new(), None, 0).await?).clone(),
        };
        keeper.spawn(spec).await
    }

    pub(in crate::process) async fn close(&self) {
        if let Some(keeper) = self.0.lock().await.take() {
            keeper.close().await;
        }
    }
}
