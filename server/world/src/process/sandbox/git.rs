//! What the sandbox must know of a git repository: where a commit writes, and what runs code.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use dsh_core::safety::git_setting;

use super::existing;

/// What git runs, or reads programs' names from. `commondir` would move all of it elsewhere.
const CODE: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
const MAX_INDEX_BYTES: u64 = 256 << 20;

pub(super) struct Repository {
    pub(super) checkout: PathBuf,
    /// Holds the index. It differs from `common` in a linked worktree.
    own: PathBuf,
    common: PathBuf,
}

impl Repository {
    pub(super) fn at(checkout: &Path) -> Option<Self> {
        let (checkout, link) = (checkout.to_owned(), checkout.join(".git"));
        if link.symlink_metadata().ok()?.is_dir() {
            return Some(Self { checkout, own: link.clone(), common: link });
        }
        let named_in = |file: &Path| {
            let text = read_settings(file)?;
            existing(&file.with_file_name(text.trim_start_matches("gitdir:").trim()))
        };
        // A `.git` file may name any folder, so that folder must name this checkout in return.
        let own = named_in(&link)?;
        let common = match named_in(&own.join("gitdir")) {
            Some(back) if back == link => {
                own.parent().filter(|up| up.ends_with("worktrees"))?.parent()?
            }
            _ if existing(&own.join(setting(&own, "worktree")?))? == checkout => &own,
            _ => return None,
        };
        let common = common.to_owned();
        own.join("HEAD").is_file().then_some(Self { checkout, own, common })
    }

    /// What a commit writes to.
    pub(super) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        [self.common.clone(), self.own.clone()].into_iter()
    }

    pub(super) fn code(&self) -> impl Iterator<Item = PathBuf> {
        let link = Some(self.checkout.join(".git")).filter(|link| *link != self.own);
        let hooks = setting(&self.common, "hookspath").map(|path| self.checkout.join(path));
        let worktrees = self.common.join("worktrees").read_dir().into_iter().flatten().flatten();
        let folders = worktrees.map(|entry| entry.path()).chain([self.common.clone()]);
        folders.flat_map(|folder| CODE.map(|name| folder.join(name))).chain(link).chain(hooks)
    }

    /// The paths, from the checkout, of those `files` that are in the index.
    pub(super) fn tracked<'a>(&self, files: impl Iterator<Item = &'a PathBuf>) -> Vec<&'a Path> {
        let files = files.filter_map(|file| file.strip_prefix(&self.checkout).ok());
        let index = std::cell::LazyCell::new(|| {
            read_regular(&self.own.join("index"), MAX_INDEX_BYTES).unwrap_or_default()
        });
        let listed = |file: &&Path| {
            // An entry ends with its path's length, the path and a zero.
            let path = file.as_os_str().as_bytes();
            memchr::memmem::find(&index, &[&[path.len() as u8], path, &[0]].concat()).is_some()
        };
        files.filter(listed).collect()
    }

    pub(super) fn has_own_excludes(&self) -> bool {
        setting(&self.common, "excludesFile").is_some()
    }

    /// Whether the repository may give `file` a filter, such as git-crypt, which would override ours.
    pub(super) fn may_filter(&self, file: &Path) -> bool {
        let lists =
            file.ancestors().skip(1).map(|up| self.checkout.join(up).join(".gitattributes"));
        let lists = lists.chain([self.common.join("info/attributes")]);
        let mut texts = lists.filter_map(|list| read_settings(&list));
        texts.any(|text| text.replace("filter=lfs", "").contains("filter="))
    }
}

/// A command may have put a pipe or a huge file there.
fn read_regular(file: &Path, limit: u64) -> Option<Vec<u8>> {
    file.metadata().ok().filter(|file| file.is_file() && file.len() <= limit)?;
    fs::read(file).ok()
}

pub(super) fn read_settings(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&read_regular(file, MAX_SETTINGS_BYTES)?).into_owned())
}

fn setting(folder: &Path, name: &str) -> Option<String> {
    git_setting(&read_settings(&folder.join("config"))?, name).map(str::to_owned)
}
