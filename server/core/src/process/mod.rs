//! Running programs: `ctx.subprocess`, `ctx.sandbox`, `ctx.shell` and `ctx.jobs`.
//!
//! Every path here belongs to the execution world, which may be another machine.

mod jobs;
mod sandbox;
mod shell;
mod subprocess;

pub use jobs::*;
pub use sandbox::*;
pub use shell::*;
pub use subprocess::*;
