//! Telling secret files by their paths.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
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
    store_names: HashSet<OsString>,
    /// The last part of each glob for files. Few names match, and the rest need no more work.
    names: GlobSet,
    /// The globs that cover whole folders.
    folders: GlobSet,
    /// Each glob, and whether it is an exception.
    globs: Vec<(Glob, bool)>,
    /// Compiled when the first suspect turns up.
    all: OnceLock<Option<GlobSet>>,
}

impl SecretPaths {
    pub fn new(patterns: &[String], home: Option<&Path>) -> Result<Self> {
        let (mut named, mut globs, mut names, mut folders) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for pattern in patterns {
            let (body, is_exception) =
                pattern.strip_prefix('!').map_or((&**pattern, false), |body| (body, true));
            if body.starts_with("~/") || Path::new(body).is_absolute() {
                named.retain(|store| *store != Path::new(body));
                named.extend((!is_exception).then_some(Path::new(body)));
                continue;
            }
            let (body, is_folder) = (body.to_lowercase(), body.ends_with('/'));
            let glob = format!("**/{body}{}", if is_folder { "**" } else { "" });
            let glob = GlobBuilder::new(&glob).literal_separator(true).build()?;
            match (is_exception, is_folder) {
                (true, _) => {}
                (false, true) => folders.push(glob.clone()),
                (false, false) => names.push(last_part(&body)?),
            }
            globs.push((glob, is_exception));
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
        let store_names = named.into_iter().chain(stores.iter().map(PathBuf::as_path));
        let store_names = store_names.filter_map(Path::file_name).map(OsStr::to_owned).collect();
        let (names, folders) = (GlobSet::new(names)?, GlobSet::new(folders)?);
        Ok(Self { stores, in_any_home, store_names, names, folders, globs, all: OnceLock::new() })
    }

    pub fn stores(&self) -> impl Iterator<Item = &Path> {
        self.stores.iter().map(PathBuf::as_path)
    }

    /// Inside one of `roots`, globs see only the part of `path` below it.
    pub fn matches(&self, path: &Path, roots: &[PathBuf]) -> bool {
        let inside = roots.iter().find_map(|root| path.strip_prefix(root).ok());
        self.is_in_a_store(path, inside.is_some())
            || self.matches_a_glob(inside.unwrap_or(path), holds_npm_login(path))
    }

    /// Whether a file in `folder` may be secret whatever its name.
    pub fn covers_folder(&self, folder: &Path, roots: &[PathBuf]) -> bool {
        let inside = roots.iter().find_map(|root| folder.strip_prefix(root).ok());
        let any_file = inside.unwrap_or(folder).join("_").into_os_string().to_ascii_lowercase();
        self.is_in_a_store(folder, inside.is_some()) || self.folders.is_match(any_file)
    }

    /// Whether a file with this name may be secret in a folder that is not covered.
    pub fn suspects(&self, name: &OsStr) -> bool {
        self.store_names.contains(name)
            || Self::depends_on_text(Path::new(name))
            || self.names.is_match(name.to_ascii_lowercase())
    }

    /// Whether an edit can make this file secret.
    pub fn depends_on_text(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name == ".npmrc")
    }

    fn is_in_a_store(&self, path: &Path, is_in_a_root: bool) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        // Comparing bytes first spares a search most of the cost of comparing paths.
        let holds_it = |store: &PathBuf| {
            bytes.starts_with(store.as_os_str().as_encoded_bytes()) && path.starts_with(store)
        };
        let is_a_store = |place: &Path| {
            place.file_name().is_some_and(|name| self.store_names.contains(name))
                && self.in_any_home.iter().any(|store| place.ends_with(store))
        };
        self.stores.iter().any(holds_it) || (!is_in_a_root && path.ancestors().any(is_a_store))
    }

    /// A file that `holds_a_secret` is one unless an exception covers it.
    fn matches_a_glob(&self, path: &Path, holds_a_secret: bool) -> bool {
        let path = PathBuf::from(path.as_os_str().to_ascii_lowercase());
        let is_suspect = holds_a_secret
            || path.file_name().is_some_and(|name| self.names.is_match(name))
            || self.folders.is_match(&path);
        is_suspect && {
            let compile = || GlobSet::new(self.globs.iter().map(|(glob, _)| glob));
            // A list too large to compile must not make every suspect readable.
            let all = self.all.get_or_init(|| compile().ok());
            all.as_ref().is_none_or(|all| {
                all.matches(&path).last().map_or(holds_a_secret, |last| !self.globs[*last].1)
            })
        }
    }
}

/// A glob for every name that `glob` can end with.
fn last_part(glob: &str) -> Result<Glob> {
    let (before, name) = glob.rsplit_once('/').unwrap_or(("", glob));
    let is_whole = !before.contains(['{', '[']);
    Ok(Glob::new(if is_whole { name } else { "*" })?)
}

/// Most `.npmrc` files hold only settings, which npm needs, or take their token from a variable.
fn holds_npm_login(path: &Path) -> bool {
    let is_login = |(key, value): (&str, &str)| {
        ["_authToken", "_auth", "_password"].iter().any(|name| key.trim().ends_with(name))
            && !value.contains("${")
    };
    SecretPaths::depends_on_text(path)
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
