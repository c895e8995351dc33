//! A confinement, resolved against this machine's disk.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use dsh_core::process::Confinement;
use serde::{Deserialize, Serialize};

use super::git::Repository;
use super::scan::Findings;
use super::{Backend, bubblewrap, existing, locate};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Rule {
    Write,
    /// Read-only; if the path does not exist, it cannot be made.
    Read,
    Hide,
    /// A hidden file that git tracks, with the file to show in its place.
    StandIn(PathBuf),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Layout {
    /// By canonical path. The deepest rule wins, and with none a path is read-only.
    #[serde(with = "as_list")]
    pub(super) rules: BTreeMap<PathBuf, Rule>,
    pub(super) temp: Option<PathBuf>,
    pub(super) sockets: Vec<PathBuf>,
    pub(super) network: bool,
}

/// Changes when a sandbox must be made anew. A mount stays with its file, not with its name.
pub(super) type Fingerprint = Vec<(PathBuf, Rule, Option<(u64, u64, Option<SystemTime>)>)>;

impl Layout {
    pub(super) fn new(
        backend: Backend,
        confinement: &Confinement,
        findings: &Findings,
        temp: PathBuf,
    ) -> Self {
        let located = |paths: &[PathBuf]| paths.iter().filter_map(|path| locate(path)).collect();
        let (roots, writable): (Vec<_>, Vec<_>) =
            (located(&confinement.roots), located(&confinement.writable));
        let sockets = located(&confinement.sockets);
        let mut layout = Self { sockets, network: confinement.network, ..Self::default() };
        let readable = located(&confinement.readable).into_iter().chain(roots.clone());
        layout.rules.extend(readable.map(|path| (path, Rule::Read)));
        layout.rules.extend(writable.into_iter().map(|path| (path, Rule::Write)));
        layout.rules.insert(layout.temp.insert(temp).clone(), Rule::Write);

        let mut code = Vec::new();
        for checkout in &findings.checkouts {
            let Some(repository) = Repository::at(checkout) else { continue };
            let commits_to_it =
                |root: &PathBuf| root.starts_with(checkout) && layout.rule(root) == &Rule::Write;
            if roots.iter().any(commits_to_it) {
                layout.rules.extend(repository.folders().map(|path| (path, Rule::Write)));
            }
            let is_open = |path: &PathBuf| confinement.open_hooks && path.ends_with("hooks");
            code.extend(repository.code().filter(|path| !is_open(path)));
        }
        for root in &roots {
            code.extend(confinement.protected.iter().map(|name| root.join(name)));
            code.extend(Some(root.join(".git")).filter(|git| !git.is_dir()));
        }

        let mut hidden = [located(&confinement.hidden), findings.secrets.clone()].concat();
        if backend == Backend::Bubblewrap {
            hidden.extend(bubblewrap::exposed_sockets(&layout));
        }
        hidden.sort();
        for path in hidden {
            if layout.rule(&path) != &Rule::Hide {
                layout.rules.insert(path, Rule::Hide);
            }
        }
        // Last, so that a protected name which links into a hidden folder opens nothing.
        code.into_iter().for_each(|path| layout.protect(path));
        layout
    }

    pub(super) fn rule(&self, path: &Path) -> &Rule {
        self.deepest(path).unwrap_or(&Rule::Read)
    }

    pub(super) fn deepest(&self, path: &Path) -> Option<&Rule> {
        path.ancestors().find_map(|each| self.rules.get(each))
    }

    /// The rules strictly inside `folder`.
    pub(super) fn inside<'a>(
        &'a self,
        folder: &'a Path,
    ) -> impl Iterator<Item = (&'a PathBuf, &'a Rule)> {
        use std::ops::Bound::{Excluded, Unbounded};
        let after = self.rules.range::<Path, _>((Excluded(folder), Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder))
    }

    #[cfg(target_os = "linux")]
    pub(super) fn writable(&self) -> impl Iterator<Item = &PathBuf> {
        self.rules.iter().filter(|(_, rule)| **rule == Rule::Write).map(|(path, _)| path)
    }

    /// The writable folders in which something is protected or hidden.
    #[cfg(target_os = "linux")]
    pub(super) fn partly_writable(&self) -> Vec<PathBuf> {
        let has_exceptions =
            |folder: &&PathBuf| self.inside(folder).any(|(_, rule)| *rule != Rule::Write);
        self.writable().filter(has_exceptions).cloned().collect()
    }

    /// Makes a path read-only, with what it links to, and keeps its folder from being swapped.
    fn protect(&mut self, path: PathBuf) {
        for path in existing(&path).into_iter().chain([path]) {
            if self.rule(&path) == &Rule::Write {
                if let Some(folder) = path.parent().filter(|folder| folder.is_dir())
                    && self.rule(folder) == &Rule::Write
                {
                    self.rules.insert(folder.to_owned(), Rule::Write);
                }
                self.rules.insert(path, Rule::Read);
            }
        }
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        let identify = |path: &Path| {
            let file = path.symlink_metadata().ok()?;
            Some((file.dev(), file.ino(), file.created().ok()))
        };
        let rules = self.rules.iter().chain(self.sockets.iter().map(|path| (path, &Rule::Read)));
        rules.map(|(path, rule)| (path.clone(), rule.clone(), identify(path))).collect()
    }
}

/// JSON has neither keys nor strings for paths that are not Unicode.
mod as_list {
    use std::ffi::OsString;

    use serde::{Deserializer, Serializer};

    use super::*;

    pub(super) fn serialize<S: Serializer>(
        rules: &BTreeMap<PathBuf, Rule>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(rules.iter().map(|(path, rule)| (path.as_os_str(), rule)))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<PathBuf, Rule>, D::Error> {
        let rules = Vec::<(OsString, Rule)>::deserialize(deserializer)?;
        Ok(rules.into_iter().map(|(path, rule)| (path.into(), rule)).collect())
    }
}
