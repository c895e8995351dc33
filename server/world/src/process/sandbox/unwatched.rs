//! Where the system tells nothing of changes, every folder is polled.

use std::path::{Path, PathBuf};

use super::scan::Change;

#[derive(Default)]
pub(super) struct Watcher;

impl Watcher {
    pub(super) fn add(&mut self, _: &Path, _: Option<i32>) -> Option<i32> {
        None
    }

    pub(super) fn remove(&mut self, _: &Path, _: Option<i32>) {}

    pub(super) fn changes(&self) -> Vec<Change> {
        Vec::new()
    }
}

#[derive(Default)]
pub(super) struct Followed;

impl Followed {
    pub(super) fn update(&mut self, found: Vec<PathBuf>) -> Vec<PathBuf> {
        found
    }
}
