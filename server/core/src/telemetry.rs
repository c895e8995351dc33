//! `ctx.telemetry`: records that leave the machine, and only where the user has named a receiver.

use async_trait::async_trait;
use dsh_kernel::{Service, event};
use serde_json::Value;

pub struct Record {
    /// Such as `turn/end`.
    pub name: String,
    /// Milliseconds since the Unix epoch.
    pub time: u64,
    pub session_id: String,
    /// The seq of the session event that this reports, if any.
    pub seq: Option<u64>,
    pub body: Value,
}

#[async_trait]
pub trait Telemetry: Send + Sync + 'static {
    /// Queues a record. It never waits: when the queue is full, the record is dropped.
    fn record(&self, record: Record);

    /// Sends all that is queued.
    async fn flush(&self);
}

impl Service for dyn Telemetry {
    const KEY: &'static str = "telemetry";
}

/// Changes a record before it leaves. `None` withholds it, and so does an error. The provider's
/// own rules apply to whatever comes out.
pub struct Redact {
    pub record: Record,
}
event!(Redact, "telemetry/redact", Waterfall -> Option<Record>);

/// A batch was sent, or given up.
pub struct Exported {
    pub records: usize,
    pub error: Option<String>,
}
event!(Exported, "telemetry/exported", Emit);
