//! `ctx.host`: starts programs beside dsh itself, wherever the agent's own work happens.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use crate::launch::Home;
use crate::process::{Reader, Subprocess};

const KEPT_BYTES: usize = 2000;

/// Its row sits in a group with a local `subprocess` provider of its own.
pub struct Host {
    pub processes: Arc<dyn Subprocess>,
    home: Arc<Home>,
}

impl Service for Host {
    const KEY: &'static str = "host";
}

impl Plugin for Host {
    const NAME: &'static str = "host-processes";
    const NEEDS: &'static [&'static str] = &[<dyn Subprocess>::KEY, Home::KEY];
    const PROVIDES: &'static [&'static str] = &[Self::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        Ok(ctx.provide(Arc::new(Self { processes: ctx.get()?, home: ctx.get()? }))?)
    }
}

impl Host {
    /// A folder to start in that is not the workspace, whose files an interpreter might load.
    pub fn neutral_folder(&self) -> PathBuf {
        let config = &self.home.config;
        config.ancestors().find(|folder| folder.is_dir()).unwrap_or(config).to_owned()
    }
}

/// The end of what a program wrote to stderr, to explain its failure.
#[derive(Default)]
pub struct LastWords {
    bytes: Mutex<VecDeque<u8>>,
    ended: CancellationToken,
}

impl LastWords {
    /// A clause to append to an error, or nothing.
    pub async fn text(&self) -> String {
        tokio::time::timeout(Duration::from_secs(2), self.ended.cancelled()).await.ok();
        match String::from_utf8_lossy(self.bytes.lock().make_contiguous()).trim() {
            "" => String::new(),
            words => format!("; it said:\n{words}"),
        }
    }
}

/// Drains a program's stderr into the log, at the info level.
pub fn log_stderr(ctx: &Context, name: &str, stderr: Option<Reader>) -> Result<Arc<LastWords>> {
    let (name, words) = (name.to_owned(), Arc::<LastWords>::default());
    let kept = words.clone();
    ctx.spawn(async move {
        let (_ended, mut buffer) = (kept.ended.drop_guard_ref(), [0; 4096]);
        let Some(mut stderr) = stderr else { return Ok(()) };
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            tracing::info!("{name}: {}", String::from_utf8_lossy(&buffer[..length]).trim_end());
            let mut bytes = kept.bytes.lock();
            bytes.extend(&buffer[..length]);
            let excess = bytes.len().saturating_sub(KEPT_BYTES);
            bytes.drain(..excess);
        }
        Ok(())
    })?;
    Ok(words)
}
