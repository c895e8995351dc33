//! Telling secret files by their paths.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use globset::{Glob, GlobBuilder, GlobSet};

const MAX_NPMRC_BYTES: u64 = 1 << 20;

/// A list of patterns, of which the last that matches decides.
///
/// One that starts with `/` or `~/` names a store: that very file or folder. Any other is a glob
/// for the end of a path, in any case. A leading `!` makes an exception.
pub struct SecretPaths {
    stores: Vec<PathBuf>,
    /// The stores of a home folder, which on another machine may be anywhere.
    in_any_home: Vec<PathBuf>,
    suspects: GlobSet,
    /// Each glob, and whether it is an exception.
    globs: Vec<(Glob, bool)>,
    /// Compiled when the first suspect turns up.
    all: OnceLock<GlobSet>,
}

impl SecretPaths {
    pub fn new(patterns: &[String], home: Option<&Path>) -> Result<Self> {
        let (mut named, mut globs) = (Vec::new(), Vec::new());
        for pattern in patterns {
            let (body, is_exception) =
                pattern.strip_prefix('!').map_or((&**pattern, false), |body| (body, true));
            if body.starts_with("~/") || Path::new(body).is_absolute() {
                named.retain(|store| *store != Path::new(body));
                named.extend((!is_exception).then_some(Path::new(body)));
            } else {
                let inside = if body.ends_with('/') { "**" } else { "" };
                let glob = format!("**/{}{inside}", body.to_lowercase());
                globs
                    .push((GlobBuilder::new(&glob).literal_separator(true).build()?, is_exception));
            }
        }
        let in_any_home = named.iter().filter_map(|store| store.strip_prefix("~").ok());
        let in_any_home = in_any_home.map(Path::to_owned).collect();
        let mut stores: Vec<_> = named
            .iter()
            .filter_map(|store| match store.strip_prefix("~") {
                Ok(inside) => Some(home?.join(inside)),
                Err(_) => Some(store.to_path_buf()),
            })
            .collect();
        // Dotfile managers keep the real files elsewhere.
        let links = stores.iter().filter(|store| store.exists());
        stores.extend(links.filter_map(|link| link.canonicalize().ok()).collect::<Vec<_>>());
        stores.sort();
        stores.dedup();
        let suspects = globs.iter().filter(|(_, is_exception)| !is_exception);
        let suspects = GlobSet::new(suspects.map(|(glob, _)| glob))?;
        Ok(Self { stores, in_any_home, suspects, globs, all: OnceLock::new() })
    }

    pub fn stores(&self) -> impl Iterator<Item = &Path> {
        self.stores.iter().map(PathBuf::as_path)
    }

    /// Inside one of `roots`, globs see only the part of `path` below it.
    pub fn matches(&self, path: &Path, roots: &[PathBuf]) -> bool {
        let inside = roots.iter().find_map(|root| path.strip_prefix(root).ok());
        let bytes = path.as_os_str().as_encoded_bytes();
        // Comparing bytes first spares a search most of the cost of comparing paths.
        let holds_it = |store: &PathBuf| {
            bytes.starts_with(store.as_os_str().as_encoded_bytes()) && path.starts_with(store)
        };
        let in_a_home = |store: &PathBuf| path.ancestors().any(|folder| folder.ends_with(store));
        self.stores.iter().any(holds_it)
            || (inside.is_none() && self.in_any_home.iter().any(in_a_home))
            || self.matches_a_glob(inside.unwrap_or(path), holds_npm_login(path))
    }

    /// A file that `is_suspect` is secret unless an exception covers it.
    fn matches_a_glob(&self, path: &Path, is_suspect: bool) -> bool {
        let path = path.as_os_str().to_ascii_lowercase();
        (is_suspect || self.suspects.is_match(&path)) && {
            let compile = || GlobSet::new(self.globs.iter().map(|(glob, _)| glob));
            let all = self.all.get_or_init(|| compile().unwrap_or_default());
            all.matches(&path).last().is_none_or(|last| !self.globs[*last].1)
        }
    }
}

/// Most `.npmrc` files hold only settings, which npm needs, or take their token from a variable.
fn holds_npm_login(path: &Path) -> bool {
    let is_login = |(key, value): (&str, &str)| {
        ["_authToken", "_auth", "_password"].iter().any(|name| key.trim().ends_with(name))
            && !value.contains("${")
    };
    path.file_name().is_some_and(|name| name == ".npmrc")
        && path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_NPMRC_BYTES)
        && std::fs::read(path).is_ok_and(|bytes| {
            String::from_utf8_lossy(&bytes)
                .lines()
                .filter_map(|line| line.split_once('='))
                .any(is_login)
        })
}

/// The last value of `name`, in any section of a git configuration file.
pub fn git_setting<'a>(config: &'a str, name: &str) -> Option<&'a str> {
    let mut settings = config.lines().rev().filter_map(|line| line.split_once('='));
    let (_, value) = settings.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"'))
}
