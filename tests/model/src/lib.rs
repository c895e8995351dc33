//! A scripted model server on loopback: the only thing that tests fake.
//!
//! It speaks Chat Completions, Messages and Responses, and refuses what their providers refuse.

mod api;
mod reply;
mod request;
mod server;
mod stream;
#[cfg(unix)]
pub mod timed;

pub use reply::{Fault, Reply, calls, refuses, says, streams};
pub use request::ModelRequest;
pub use server::ScriptedModel;
