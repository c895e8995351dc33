//! A result too long for the model goes to a file, and the model gets its start and its end.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use dsh_core::agent::Agent;
use dsh_core::credentials::Credentials;
use dsh_core::files::{Disk, WriteOptions};
use dsh_core::llm::Llm;
use dsh_core::process::Subprocess;
use dsh_core::safety::Safety;
use dsh_core::tools::{Output, PostExecute};
use dsh_kernel::{Context, Next, NoConfig, Plugin};
use dsh_protocol::message::{Block, text_of};

const MAX_INLINE_BYTES: usize = 64_000;
const MIN_INLINE_BYTES: usize = 2_000;
const MAX_FILE_BYTES: usize = 64 << 20;
/// The file of an agent on another machine is sent there in one piece.
const MAX_REMOTE_FILE_BYTES: usize = 8 << 20;
const NOTE_BYTES: usize = 400;

pub(super) struct Spill;

impl Plugin for Spill {
    const NAME: &'static str = "spill";
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        // Outermost, to see what other listeners add.
        Ok(ctx.with_priority(-100).wrap(shorten_result)?)
    }
}

/// How many bytes one result may have: about a sixth of the model's context window.
pub(super) fn inline_limit(agent: &Agent) -> usize {
    let llm = agent.ctx.lookup::<Llm>();
    let tokens =
        llm.and_then(|llm| llm.info(&agent.ctx, &llm.config_for(agent).ok()?).context_window);
    tokens.map_or(MAX_INLINE_BYTES, |tokens| {
        (tokens as usize / 2).clamp(MIN_INLINE_BYTES, MAX_INLINE_BYTES)
    })
}

async fn shorten_result(event: PostExecute, next: Next<PostExecute>) -> Result<Output> {
    let call = event.call.clone();
    let mut output = next.run(event).await?;
    let text = text_of(&output.content);
    if text.len() <= MIN_INLINE_BYTES || text.len() <= inline_limit(&call.agent) {
        return Ok(output);
    }
    let room = inline_limit(&call.agent) - NOTE_BYTES;
    // What `read` returns is in a file already, and reading a copy would only spill again.
    let shortened = if call.name == "read" {
        let start = &text[..text.floor_char_boundary(room)];
        let lines = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
        format!("{lines}\n[Cut to fit your context. Read on from here with `offset` and `limit`.]")
    } else {
        let head = &text[..text.floor_char_boundary(room / 2)];
        let tail = &text[text.ceil_char_boundary(text.len() - room / 2)..];
        let mut file = SpillFile::create(&call.agent);
        file.write(text.as_bytes());
        format!("{head}\n{}\n{tail}", file.finish(text.len() - head.len() - tail.len()).await)
    };
    output.content.retain(|block| !matches!(block, Block::Text { .. }));
    output.content.insert(0, Block::text(shortened));
    Ok(output)
}

pub(super) struct SpillFile {
    agent: Arc<Agent>,
    /// A failure here costs only the file, never the result.
    file: Result<(std::fs::File, PathBuf)>,
    /// The disk of the other machine, if the agent works on one.
    remote: Option<Arc<dyn Disk>>,
    room: usize,
    is_cut: bool,
}

impl SpillFile {
    pub(super) fn create(agent: &Arc<Agent>) -> Self {
        let create = || {
            let folder = agent.ctx.require::<dyn Safety>()?.spill_folder(agent);
            let folder = folder.context("the session is not stored")?;
            Ok(tempfile::Builder::new()
                .prefix("output-")
                .suffix(".txt")
                .tempfile_in(folder)?
                .keep()?)
        };
        let remote = agent.ctx.lookup::<dyn Disk>().filter(|disk| !disk.is_local());
        let room = if remote.is_some() { MAX_REMOTE_FILE_BYTES } else { MAX_FILE_BYTES };
        Self { agent: agent.clone(), file: create(), remote, room, is_cut: false }
    }

    /// Keys are removed from each piece, so pieces should be whole lines.
    pub(super) fn write(&mut self, bytes: &[u8]) {
        self.is_cut |= bytes.len() > self.room;
        let Some((file, _)) = self.file.as_mut().ok().filter(|_| self.room > 0) else { return };
        let mut text = String::from_utf8_lossy(bytes);
        if let Some(credentials) = self.agent.ctx.lookup::<dyn Credentials>() {
            text = credentials.redact(&text).into();
        }
        let kept = &text[..text.floor_char_boundary(self.room)];
        self.room = self.room.saturating_sub(text.len());
        if let Err(error) = file.write_all(kept.as_bytes()) {
            self.file = Err(error.into());
        }
    }

    /// The line that stands for what was left out.
    pub(super) async fn finish(self, left_out: usize) -> String {
        let part =
            if self.is_cut { "Much of the output, from its start," } else { "The whole output" };
        let place = match self.readable_path().await {
            Ok(path) => format!("{part} is in {}; use `read` or `grep`", path.display()),
            Err(error) => format!("It could not be saved: {error:#}"),
        };
        format!("[… {left_out} bytes left out. {place} …]")
    }

    async fn readable_path(self) -> Result<PathBuf> {
        let (_, local) = self.file?;
        let Some(disk) = self.remote else { return Ok(local) };
        let temp = self.agent.ctx.require::<dyn Subprocess>()?.machine().await?.temp;
        let path = temp.join(self.agent.id()).join(local.file_name().unwrap_or_default());
        let options = WriteOptions { expected: None, mode: Some(0o600) };
        disk.write(&path, tokio::fs::read(&local).await?, options).await?;
        Ok(path)
    }
}
