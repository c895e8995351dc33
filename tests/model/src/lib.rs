//! A scripted model server on loopback: the only thing that tests fake.

mod reply;
mod request;
mod server;

pub use reply::{Reply, calls, refuses, says};
pub use request::ModelRequest;
pub use server::ScriptedModel;
