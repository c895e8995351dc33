//! The append-only session log, and all that derives from it.

mod export;
mod history;
mod log;
mod persistence;
mod repair;
mod request;
mod sessions;

pub use export::{export, to_jsonl};
pub use history::{LoggedMessage, timeline};
pub use log::{Projection, Session};
pub use persistence::{Persistence, SessionFile, StoredSession};
pub use request::{Purpose, Request, rebuild_requests};
pub use sessions::{SessionDeleted, Sessions};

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
