//! One JSON-RPC connection loop, for both directions and under every framing.
//! It knows nothing of agents.

mod connection;
mod framing;
mod message;
mod peer;

pub use connection::{Connection, Direction, Handler, Reply};
pub use framing::{Frame, Framing, MAX_FRAME_BYTES};
pub use message::{Outcome, RpcError};
pub use peer::Peer;
