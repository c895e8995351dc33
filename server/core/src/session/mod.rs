//! The append-only session log, and all that derives from it.

mod export;
mod history;
mod log;
mod parallel;
mod persistence;
mod repair;
mod request;
mod sessions;
mod title;
mod unsaved;
mod verify;

pub use dsh_protocol::model::Purpose;
pub use export::{export, to_jsonl};
pub use history::{LoggedMessage, timeline, timeline_backwards};
pub use log::{ContextSize, Projection, Session};
pub use parallel::{expect_allocations, in_parts};
pub use persistence::{Persistence, SessionFile, StoredSession};
pub use request::{Request, rebuild_requests};
pub use sessions::{ForkOptions, SessionDeleted, SessionForked, Sessions};
pub use title::{MAX_TITLE_BYTES, SessionTitles, TitleProvider};
pub use verify::verify;

use dsh_protocol::message::{Block, Message, Role, Source};

/// A new user-role message.
pub fn message(source: Source, content: Vec<Block>) -> Message {
    Message { id: crate::new_id(), role: Role::User, content, source, attachments: Vec::new() }
}

/// Text that a plugin shows the model.
pub fn plugin_message(plugin: &str, text: impl Into<String>) -> Message {
    message(Source::Plugin { plugin: plugin.to_owned() }, vec![Block::text(text)])
}

pub fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// How long ago a time in epoch milliseconds was, such as `3 hours ago`.
pub fn age(time: u64) -> String {
    let minutes = now_ms().saturating_sub(time) / 60_000;
    let (count, unit) = match minutes {
        0 => return "just now".to_owned(),
        1..60 => (minutes, "min"),
        60..1440 => (minutes / 60, "hour"),
        _ => (minutes / 1440, "day"),
    };
    format!("{count} {unit}{} ago", if count == 1 { "" } else { "s" })
}
