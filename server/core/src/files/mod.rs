//! Files: `ctx.disk` is one machine's bytes, `ctx.documents` the editor's open buffers, and
//! `ctx.fs` the two laid together as text. Tools use only `ctx.fs`.

mod disk;
mod documents;
mod excerpt;
mod fs;
mod ignored;
mod paths;
mod splice;

pub use disk::*;
pub use documents::*;
pub use excerpt::*;
pub use fs::*;
pub use ignored::*;
pub use paths::*;
pub use splice::*;
