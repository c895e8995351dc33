//! From a profile's bundles and the user's patches to a list of rows. Nothing starts here.

mod ids;
mod patch;
mod profile;
mod row;
mod substitute;

pub use patch::{Composition, Layer, Place, compose};
pub use profile::{Embedded, MANIFEST_VERSION, Sources};
pub use row::{Isolation, Row, dump};
pub use substitute::Substitutions;
