//! Keeps the start and the end of a command's output, shows it live, and spills the whole.

use std::time::{Duration, Instant};

use dsh_core::tools::Call;

use super::lines::Sink;
use super::spill::{SpillFile, inline_limit};

/// Room in a result for the exit code and the notes.
const NOTES_BYTES: usize = 1200;
const LIVE_PIECE_BYTES: usize = 4096;
/// After this much, live output is a short sample every few seconds, as all of it is logged.
const LIVE_BUDGET_BYTES: usize = 128 * 1024;
const SAMPLE_BYTES: usize = 512;
const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Capture<'a> {
    call: &'a Call,
    limit: usize,
    total: usize,
    /// The start, once there is too much to keep.
    head: Vec<u8>,
    tail: Vec<u8>,
    spill: Option<SpillFile>,
    shown_up_to: usize,
    shown_bytes: usize,
    shown_at: Instant,
}

impl<'a> Capture<'a> {
    pub(super) fn new(call: &'a Call) -> Self {
        Self {
            call,
            limit: inline_limit(&call.agent) - NOTES_BYTES,
            total: 0,
            head: Vec::new(),
            tail: Vec::new(),
            spill: None,
            shown_up_to: 0,
            shown_bytes: 0,
            shown_at: Instant::now(),
        }
    }

    pub(super) async fn into_text(self) -> String {
        let Some(spill) = self.spill else {
            return String::from_utf8_lossy(&self.tail).into_owned();
        };
        let tail = last_lines(&self.tail, self.limit - self.head.len());
        let gap = spill.finish(self.total - self.head.len() - tail.len()).await;
        let (head, tail) = (String::from_utf8_lossy(&self.head), String::from_utf8_lossy(tail));
        format!("{}\n{gap}\n{tail}", head.trim_end_matches('\n'))
    }
}

impl Sink for Capture<'_> {
    fn take(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        self.tail.extend_from_slice(bytes);
        if let Some(spill) = &mut self.spill {
            spill.write(bytes);
        } else if self.total > self.limit {
            self.spill.insert(SpillFile::create(&self.call.agent)).write(&self.tail);
            let start = &self.tail[..self.limit / 4];
            let length = memchr::memrchr(b'\n', start).map(|last| last + 1);
            self.head = start[..length.unwrap_or_else(|| super::lines::whole(start))].to_vec();
        }
        if self.tail.len() > self.limit * 4 {
            self.tail.drain(..self.tail.len() - self.limit);
        }
    }

    fn tick(&mut self) {
        let (new, is_sampling) =
            (self.total - self.shown_up_to, self.shown_bytes > LIVE_BUDGET_BYTES);
        if new == 0 || (is_sampling && self.shown_at.elapsed() < SAMPLE_INTERVAL) {
            return;
        }
        let unseen = &self.tail[self.tail.len().saturating_sub(new)..];
        let piece = last_lines(unseen, if is_sampling { SAMPLE_BYTES } else { LIVE_PIECE_BYTES });
        let gap = if piece.len() < new { "…\n" } else { "" };
        self.call.progress(format!("{gap}{}", String::from_utf8_lossy(piece)));
        (self.shown_up_to, self.shown_at) = (self.total, Instant::now());
        self.shown_bytes += piece.len();
    }
}

/// At most `limit` bytes from the end, starting at a line if one starts early in them.
fn last_lines(bytes: &[u8], limit: usize) -> &[u8] {
    let Some(cut) = bytes.len().checked_sub(limit).filter(|cut| *cut > 0) else { return bytes };
    let end = &bytes[cut..];
    let line = memchr::memchr(b'\n', &end[..limit / 2]).map(|at| at + 1);
    let character = || end.iter().position(|byte| byte & 0xC0 != 0x80);
    &end[line.or_else(character).unwrap_or(0)..]
}
