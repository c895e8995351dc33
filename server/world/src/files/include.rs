//! The globs that pick a search's files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use dsh_core::fail;
use globset::{GlobBuilder, GlobMatcher};

pub(super) struct Include {
    wanted: Vec<Pattern>,
    unwanted: Vec<Pattern>,
}

struct Pattern {
    glob: GlobMatcher,
    by_name: bool,
}

impl Include {
    pub(super) fn new(list: &str) -> Result<Self> {
        let (mut wanted, mut unwanted, mut depth) = (Vec::new(), Vec::new(), 0);
        let separates = |character: char| {
            depth += i32::from("{[".contains(character)) - i32::from("}]".contains(character));
            character == ',' && depth == 0
        };
        for part in list.split(separates).map(str::trim).filter(|part| !part.is_empty()) {
            match part.strip_prefix('!') {
                Some(part) => unwanted.push(Pattern::new(part.trim_end_matches('/'))?),
                None => wanted.push(Pattern::new(part)?),
            }
        }
        // The comma may be part of a file's name.
        if wanted.len() > 1 {
            wanted.push(Pattern::new(list)?);
        }
        Ok(Self { wanted, unwanted })
    }

    pub(super) fn matches(&self, path: &Path, roots: &[PathBuf]) -> bool {
        let below = || roots.iter().filter_map(|root| path.strip_prefix(root).ok());
        let is_wanted = |pattern: &Pattern| match pattern.by_name {
            true => pattern.matches(path),
            false => below().any(|below| below.as_os_str().is_empty() || pattern.matches(below)),
        };
        let is_unwanted =
            |pattern: &Pattern| below().flat_map(Path::ancestors).any(|part| pattern.matches(part));
        (self.wanted.is_empty() || self.wanted.iter().any(is_wanted))
            && !self.unwanted.iter().any(is_unwanted)
    }
}

impl Pattern {
    fn new(pattern: &str) -> Result<Self> {
        let glob = GlobBuilder::new(pattern.trim_start_matches("./"))
            .literal_separator(true)
            .empty_alternates(true)
            .build()
            .map_err(|error| fail!("INVALID_ARGS", "{error}. A glob looks like src/**/*.rs."))?;
        Ok(Self { glob: glob.compile_matcher(), by_name: !pattern.contains('/') })
    }

    fn matches(&self, path: &Path) -> bool {
        match self.by_name {
            true => path.file_name().is_some_and(|name| self.glob.is_match(name)),
            false => self.glob.is_match(path),
        }
    }
}
