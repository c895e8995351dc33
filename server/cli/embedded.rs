//! The bundles and profiles that ship inside the binary.

use dsh_kernel::compose::Embedded;
use include_dir::{Dir, include_dir};

static BUNDLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/bundles");
static PROFILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/profiles");

pub(crate) struct BuiltIn;

impl Embedded for BuiltIn {
    fn file(&self, path: &str) -> Option<&'static [u8]> {
        let file = match path.split_once('/')? {
            ("bundles", path) => BUNDLES.get_file(path),
            ("profiles", path) => PROFILES.get_file(path),
            _ => None,
        };
        Some(file?.contents())
    }

    fn profiles(&self) -> Vec<String> {
        PROFILES.dirs().map(|profile| profile.path().display().to_string()).collect()
    }
}
