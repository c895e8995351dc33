//! How a context window is shared out.

use dsh_core::session::ContextSize;

use super::plugin::Config;

const MAX_HEADROOM: u64 = 65_536;
const MAX_SUMMARY: u64 = 8192;
const MAX_OLD_RESULT: u64 = 1280;
/// Less than this cannot hold anything of use.
pub(super) const MIN_SHARE: u64 = 64;

/// All figures are estimated tokens: the window is scaled by how far estimates are from the
/// provider's own count, so that they can be compared with it.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub(super) window: u64,
    pub(super) header: u64,
    /// What the messages may fill before they are compacted.
    pub(super) room: u64,
    /// What the newest messages may fill and still be kept word for word.
    pub(super) kept: u64,
}

impl Budget {
    /// `reserved` is what the request sets aside for the reply.
    pub(super) fn new(config: &Config, window: u64, reserved: u64, size: ContextSize) -> Self {
        let scale = size.estimated.max(1) as f64 / size.tokens.max(1) as f64;
        let share = |tokens: u64, part: f64| (tokens as f64 * scale * part) as u64;
        let usable = window - reserved.min(window / 2) - MAX_HEADROOM.min(window / 8);
        let trigger = share(window, config.threshold).min(share(usable, 1.0));
        // Where the header alone nearly fills the window, compacting at each step would not help.
        let room = trigger.saturating_sub(size.header).max(trigger / 5);
        let kept = share(window, config.keep).min(room / 3);
        Self { window: share(window, 1.0), header: size.header, room, kept }
    }

    pub(super) fn summary(&self) -> u64 {
        (self.room / 4).clamp(MIN_SHARE, MAX_SUMMARY)
    }

    pub(super) fn old_result(&self) -> u64 {
        (self.room / 16).clamp(MIN_SHARE, MAX_OLD_RESULT)
    }
}
