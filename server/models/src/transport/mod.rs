//! HTTP, server-sent events and error codes, for every wire format.

mod endpoint;
mod errors;
mod events;

pub(crate) use endpoint::Endpoint;
pub(crate) use errors::{malformed, reported};
pub(crate) use events::chunks;

/// The limit on one event of a stream, and on a body that is read whole.
const MAX_EVENT_BYTES: usize = 16 << 20;
