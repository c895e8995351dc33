//! Keeps git working inside a sandbox, without letting a command plant code in it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use dsh_core::safety::git_setting;
use tempfile::TempDir;

use super::bubblewrap::SYSTEM_PATH;
use super::layout::{Layout, Rule};
use super::scan::Findings;
use super::{Backend, existing, locate};

/// What git runs, or reads programs' names from. `commondir` would move all of it elsewhere.
const CODE: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
const MAX_INDEX_BYTES: u64 = 256 << 20;

pub(super) struct Repository {
    checkout: PathBuf,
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
    fn tracked<'a>(&self, files: impl Iterator<Item = &'a PathBuf>) -> Vec<&'a Path> {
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

    /// Whether the repository may give `file` a filter, such as git-crypt, which would override ours.
    fn may_filter(&self, file: &Path) -> bool {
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

fn read_settings(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&read_regular(file, MAX_SETTINGS_BYTES)?).into_owned())
}

fn setting(folder: &Path, name: &str) -> Option<String> {
    git_setting(&read_settings(&folder.join("config"))?, name).map(str::to_owned)
}

/// Git fails on a file that it cannot read. So an untracked secret is ignored. A tracked one is
/// covered by a notice of the same size, and a filter gives git the staged content in its place.
pub(super) struct StandIns {
    _folder: TempDir,
    settings: Vec<(&'static str, String)>,
}

const NOTICE: &str = "#EACCES: dsh hides this secret file from commands.";

impl StandIns {
    pub(super) fn make(
        backend: Backend,
        layout: &mut Layout,
        findings: &Findings,
    ) -> Result<Option<Self>> {
        let (mut tracked, mut untracked, mut has_own_excludes) = (Vec::new(), String::new(), false);
        for repository in findings.checkouts.iter().filter_map(|path| Repository::at(path)) {
            let files = repository.tracked(findings.secrets.iter());
            let secrets = findings.secrets.iter();
            let inside = secrets.filter_map(|file| file.strip_prefix(&repository.checkout).ok());
            untracked.extend(inside.filter(|file| !files.contains(file)).map(line_for));
            has_own_excludes |= setting(&repository.common, "excludesFile").is_some();
            let files = files.into_iter().filter(|file| !repository.may_filter(file));
            let is_small = |file: &&Path| {
                let file = repository.checkout.join(file).metadata();
                file.is_ok_and(|file| file.len() <= MAX_SETTINGS_BYTES)
            };
            let files = files.filter(is_small);
            tracked.extend(files.map(|file| (repository.checkout.join(file), file)));
        }
        // Ours would replace a repository's own list, and git would then add what that ignores.
        let ignores = !untracked.is_empty() && !has_own_excludes;
        if tracked.is_empty() && !ignores {
            return Ok(None);
        }
        let folder = TempDir::new_in(crate::process::temp_base())?;
        let mut settings = Vec::new();
        if ignores {
            let excludes = folder.path().join("excludes");
            fs::write(&excludes, user_excludes(layout).unwrap_or_default() + untracked.as_str())?;
            settings.push(("core.excludesFile", excludes.display().to_string()));
        }
        if backend == Backend::Bubblewrap && !tracked.is_empty() {
            let attributes = folder.path().join("attributes");
            settings.push(("core.attributesFile", attributes.display().to_string()));
            settings.push(("filter.dsh-secret.clean", "git cat-file blob :%f".to_owned()));
        }
        let own = locate(Path::new("~/.config/git/attributes")).map(fs::read_to_string);
        let mut attributes = own.transpose()?.unwrap_or_default();
        for (number, (path, relative)) in tracked.into_iter().enumerate() {
            let (file, stand_in) = (path.metadata()?, folder.path().join(number.to_string()));
            let padded = NOTICE.bytes().chain(std::iter::repeat(b' ')).take(file.len() as usize);
            fs::write(&stand_in, padded.collect::<Vec<_>>())?;
            fs::set_permissions(&stand_in, fs::Permissions::from_mode(file.mode() | 0o400))?;
            layout.rules.insert(path, Rule::StandIn(stand_in));
            attributes += &format!("{} filter=dsh-secret -text", line_for(relative));
        }
        fs::write(folder.path().join("attributes"), attributes)?;
        layout.rules.insert(folder.path().to_owned(), Rule::Read);
        Ok(Some(Self { _folder: folder, settings }))
    }

    pub(super) fn environment(&self) -> Vec<(String, String)> {
        let mut variables = vec![("GIT_CONFIG_COUNT".to_owned(), self.settings.len().to_string())];
        for (number, (key, value)) in self.settings.iter().enumerate() {
            variables.push((format!("GIT_CONFIG_KEY_{number}"), (*key).to_owned()));
            variables.push((format!("GIT_CONFIG_VALUE_{number}"), value.clone()));
        }
        variables
    }
}

/// A new line with a glob for `file`, where `?` stands for each byte that would need quoting.
fn line_for(file: &Path) -> String {
    let pattern = file.as_os_str().as_bytes().iter().map(|&byte| match byte {
        b'/' | b'.' | b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => byte as char,
        _ => '?',
    });
    "\n/".chars().chain(pattern).collect()
}

/// What the user has git ignore everywhere. Git is asked, since its settings may include others.
fn user_excludes(layout: &Layout) -> Option<String> {
    let named = which::which_in("git", Some(SYSTEM_PATH), "/").ok().and_then(|program| {
        let mut git = Command::new(program);
        git.args(["config", "--path", "core.excludesFile"]).current_dir("/").stdin(Stdio::null());
        let output = git.output().ok().filter(|output| output.status.success())?;
        Some(PathBuf::from(String::from_utf8_lossy(&output.stdout).trim_end()))
    });
    let file = existing(&named.or_else(ignore::gitignore::gitconfig_excludes_path)?)?;
    // It may be a link that a command has pointed at something hidden.
    let is_open = matches!(layout.rule(&file), Rule::Read | Rule::Write);
    (is_open && !file.starts_with("/proc")).then(|| read_settings(&file))?
}
