//! Files: `ctx.disk` is one machine's bytes, `ctx.documents` the editor's open buffers, and
//! `ctx.fs` the two laid together as text. Tools use only `ctx.fs`.

mod documents;
mod fs;

pub use documents::*;
pub use fs::*;
