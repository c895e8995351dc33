//! One run of the command that leads to the other machine.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context as _, Result};
use dsh_core::credentials::Credentials;
use dsh_core::fail;
use dsh_core::host::{LastWords, log_stderr};
use dsh_core::process::Reader;
use dsh_kernel::Context;
use dsh_wire::{Connection, Framing, Handler, Peer, Reply, RpcError};
use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::process::{Child, Command};
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};
use tokio_util::io::{InspectReader, InspectWriter};
use tokio_util::sync::CancellationToken;

use super::messages::{ASK, Ask, RELEASE};
use super::streams::Streams;

/// How long the command may take to end once its input has.
const GRACE: Duration = Duration::from_secs(1);
/// Longer than any greeting.
const PAYLOAD_BYTES: usize = 1 << 10;

pub(super) struct Link {
    pub(super) peer: Peer,
    pub(super) streams: Arc<Streams>,
    command: String,
    patience: Duration,
    /// Rises whenever the other end shows a sign of life.
    traffic: Arc<AtomicU64>,
    /// Why the link ended.
    lost: SetOnce<String>,
}

impl Link {
    pub(super) async fn connect(
        ctx: &Context,
        argv: &[String],
        patience: Duration,
    ) -> Result<Arc<Self>> {
        let command = argv.join(" ");
        let unreachable = |cause: &str| {
            fail!(
                "REMOTE_UNREACHABLE",
                "cannot reach the remote machine through `{command}`: {cause}. That command must start `dsh --profile remote` there, with no prompt."
            )
        };
        let mut child = start(ctx, argv).map_err(|error| unreachable(&error.to_string()))?;
        let stderr = child.stderr.take().map(|pipe| Box::new(pipe) as Reader);
        let last_words = log_stderr(ctx, &command, stderr)?;
        let traffic = Arc::new(AtomicU64::new(0));
        let (heard, sent) = (traffic.clone(), traffic.clone());
        let input = InspectReader::new(child.stdout.take().context("no pipe")?, move |_| {
            heard.fetch_add(1, Relaxed);
        });
        // An upload that still moves counts too: a greeting may be queued behind it.
        let output = InspectWriter::new(child.stdin.take().context("no pipe")?, move |bytes| {
            sent.fetch_add((bytes.len() > PAYLOAD_BYTES).into(), Relaxed);
        });
        let connection = Connection::over(input, output, Framing::Headers);
        let (peer, lost) = (connection.peer(), SetOnce::new());
        let streams = Streams::new(peer.clone());
        let link =
            Arc::new(Self { peer, streams, command: command.clone(), patience, traffic, lost });
        // A link that nobody gets must not linger, even if this future is dropped.
        let abandoned = CancellationToken::new();
        ctx.spawn(
            abandoned
                .clone()
                .run_until_cancelled_owned(link.clone().serve(connection, child, last_words))
                .map(|_| Ok(())),
        )?;
        let unclaimed = abandoned.drop_guard();
        let hello = link.peer.request::<String>(ASK, &Ask::Hello {});
        let cause = match timeout(patience, hello).await {
            Ok(Ok(release)) if release == RELEASE => {
                unclaimed.disarm();
                return Ok(link.clone());
            }
            Ok(Ok(release)) => {
                format!("it runs dsh {release} and this is {RELEASE}; install the same on both")
            }
            Ok(Err(_)) if link.peer.is_closed() => link.lost.wait().await.clone(),
            Ok(Err(error)) => format!("what answers is not the remote profile ({error})"),
            Err(_) => format!("no answer in {} s", patience.as_secs_f32()),
        };
        Err(unreachable(&cause))
    }

    pub(super) async fn ask<R: DeserializeOwned>(&self, ask: Ask) -> Result<R> {
        let answer = tokio::select! {
            biased;
            answer = self.peer.request(ASK, &ask) => answer,
            () = self.fell_silent() => Err(RpcError::disconnected()),
        };
        match answer {
            Ok(answer) => Ok(answer),
            Err(error) if error.name() == Some("DISCONNECTED") => Err(fail!(
                "REMOTE_DISCONNECTED",
                "the link to the remote machine (`{}`) was lost: {}. Programs there have ended, and this work may be partly done. The next call reconnects.",
                self.command,
                self.lost.wait().await
            )),
            Err(error) => Err(fail!(error.name().unwrap_or("FAILED"), "{error}")),
        }
    }

    /// A dead network closes no pipe. Only a waiting request checks, so an idle link costs nothing.
    async fn fell_silent(&self) {
        loop {
            sleep(self.patience / 2).await;
            let before = self.traffic.load(Relaxed);
            let answer =
                timeout(self.patience / 2, self.peer.request::<Value>(ASK, &Ask::Hello {})).await;
            if answer.is_err() && self.traffic.load(Relaxed) == before {
                self.lost.set("it stopped answering".to_owned()).ok();
                return self.peer.close();
            }
        }
    }

    async fn serve(
        self: Arc<Self>,
        connection: Connection,
        mut child: Child,
        last_words: Arc<LastWords>,
    ) -> Result<()> {
        let _unloaded = Unloaded(&self);
        connection.serve(Near(self.streams.clone())).await.ok();
        let ending = match timeout(GRACE, child.wait()).await {
            Ok(Ok(status)) => format!("the command ended with {status}"),
            _ => "the command closed its output".to_owned(),
        };
        child.start_kill().ok();
        self.lost.set(ending + &last_words.text().await).ok();
        Ok(())
    }
}

/// Unlike a tool's process, the command keeps the environment, from which it may sign in.
fn start(ctx: &Context, argv: &[String]) -> std::io::Result<Child> {
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    for name in ctx.lookup::<dyn Credentials>().iter().flat_map(|keys| keys.names()) {
        command.env_remove(name);
    }
    // Off the terminal, a password prompt fails at once instead of drawing over the editor.
    // SAFETY: `setsid` is async-signal-safe.
    #[cfg(unix)]
    unsafe {
        command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
    }
    command.spawn()
}

/// Leaves nobody waiting for a cause if the serving task is aborted.
struct Unloaded<'a>(&'a Link);

impl Drop for Unloaded<'_> {
    fn drop(&mut self) {
        self.0.lost.set("its plugin was unloaded".to_owned()).ok();
    }
}

/// The other machine may send stream data, and can ask for nothing.
struct Near(Arc<Streams>);

impl Handler for Near {
    fn request(&mut self, method: &str, _: Value) -> Reply {
        Reply::Inline(std::future::ready(Err(RpcError::method_not_found(method))).boxed())
    }

    async fn notification(&mut self, _: &str, params: Value) {
        if let Ok(message) = serde_json::from_value(params) {
            self.0.take(message);
        }
    }
}
