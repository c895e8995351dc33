//! From a profile's bundles and the user's patches to a list of rows. Nothing starts here.

mod patch;
mod profile;
mod row;
mod substitute;

pub use patch::{Composition, Layer, Place, compose};
pub use profile::{Embedded, Sources};
pub use row::{Isolation, Row, dump};
pub use substitute::Substitutions;
