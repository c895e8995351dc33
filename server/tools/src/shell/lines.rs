//! Reads a command's output to its end, in pieces that split no character and rarely a line.

use std::time::Duration;

use anyhow::Result;
use dsh_core::process::{Exit, Process};
use dsh_core::text::terminal_text;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, MissedTickBehavior};

const READ_BYTES: usize = 64 * 1024;
const TICK: Duration = Duration::from_millis(100);
/// How long output may go on after the command has ended.
const LINGER: Duration = Duration::from_millis(100);
/// The same where only its own output can be left, which a slow link may delay.
const DRAIN: Duration = Duration::from_secs(1);

pub(super) trait Sink: Send {
    fn take(&mut self, bytes: &[u8]);

    /// Called a few times a second while there is new output.
    fn tick(&mut self) {}
}

pub(super) struct Ending<S> {
    pub(super) exit: Exit,
    /// Why it was stopped, if it did not end by itself.
    pub(super) stopped: Option<S>,
}

/// Feeds `sink` until the process ends, and stops the process if `stop` resolves first.
pub(super) async fn follow<S>(
    process: Process,
    sink: &mut impl Sink,
    stop: impl Future<Output = S>,
) -> Result<Ending<S>> {
    let Process { mut stdout, control, .. } = process;
    let end = async {
        tokio::select! {
            exit = control.wait() => Ok(Ending { exit: exit?, stopped: None }),
            why = stop => Ok(Ending { exit: control.stop().await?, stopped: Some(why) }),
        }
    };
    let mut pending = Vec::new();
    let read = async {
        let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut is_new, mut was_quiet) = (false, false);
        loop {
            pending.reserve(READ_BYTES);
            tokio::select! {
                count = stdout.read_buf(&mut pending) => {
                    if !matches!(count, Ok(1..)) {
                        return;
                    }
                    let lines = memchr::memrchr(b'\n', &pending).map(|last| last + 1);
                    let forced = if pending.len() < READ_BYTES { 0 } else { whole(&pending) };
                    sink.take(pending.drain(..lines.unwrap_or(forced)).as_slice());
                    (is_new, was_quiet) = (true, false);
                }
                _ = ticks.tick(), if is_new => {
                    // A prompt or a row of dots has no line end to wait for.
                    if was_quiet {
                        sink.take(pending.drain(..whole(&pending)).as_slice());
                    }
                    sink.tick();
                    (is_new, was_quiet) = (!was_quiet, true);
                }
            }
        }
    };
    let ending: Result<Ending<S>> = {
        tokio::pin!(end, read);
        tokio::select! {
            () = &mut read => end.await,
            ending = &mut end => {
                let has_survivors = ending.as_ref().is_ok_and(|ending| ending.exit.survivors);
                tokio::time::timeout(if has_survivors { LINGER } else { DRAIN }, read).await.ok();
                ending
            }
        }
    };
    sink.take(&pending);
    ending
}

/// Without colours and redrawn progress. Carriage returns that may be a file's line ends stay.
pub(super) fn plain(output: &str) -> String {
    let is_drawn = |line: &str| {
        line.contains('\x1b') || (line.ends_with('\n') && line.trim_end().contains('\r'))
    };
    let lines = output.split_inclusive('\n');
    lines.map(|line| if is_drawn(line) { terminal_text(line) } else { line.into() }).collect()
}

/// How many of `bytes` are left without an unfinished character at their end.
pub(super) fn whole(bytes: &[u8]) -> usize {
    let last_few = &bytes[bytes.len().saturating_sub(3)..];
    bytes.len() - last_few.utf8_chunks().last().map_or(0, |chunk| unfinished(chunk.invalid()))
}

fn unfinished(invalid: &[u8]) -> usize {
    if invalid.first().is_some_and(|byte| *byte >= 0xC0) { invalid.len() } else { 0 }
}
