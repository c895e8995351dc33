//! Keeps git working beside secret files that it cannot read.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use tempfile::TempDir;

use super::bubblewrap::SYSTEM_PATH;
use super::git::{Repository, read_settings};
use super::layout::{Layout, Rule};
use super::scan::Findings;
use super::{Backend, existing, locate};

const MAX_STAND_IN_BYTES: u64 = 1 << 20;

/// Git fails on a file that it cannot read. So an untracked secret is ignored. A tracked one is
/// covered by a notice of the same size, and a filter gives git the staged content in its place.
/// It counts as binary, so that no diff or search of the history prints it.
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
            has_own_excludes |= repository.has_own_excludes();
            let files = files.into_iter().filter(|file| !repository.may_filter(file));
            let is_small = |file: &&Path| {
                let file = repository.checkout.join(file).metadata();
                file.is_ok_and(|file| file.len() <= MAX_STAND_IN_BYTES)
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
        if !tracked.is_empty() {
            let attributes = folder.path().join("attributes");
            settings.push(("core.attributesFile", attributes.display().to_string()));
        }
        if backend == Backend::Bubblewrap && !tracked.is_empty() {
            settings.push(("filter.dsh-secret.clean", "git cat-file blob :%f".to_owned()));
        }
        let own =
            locate(Path::new("~/.config/git/attributes")).and_then(|it| read_open(layout, &it));
        let mut attributes = own.unwrap_or_default();
        for (number, (path, relative)) in tracked.into_iter().enumerate() {
            let (file, stand_in) = (path.metadata()?, folder.path().join(number.to_string()));
            let padded = NOTICE.bytes().chain(std::iter::repeat(b' ')).take(file.len() as usize);
            fs::write(&stand_in, padded.collect::<Vec<_>>())?;
            fs::set_permissions(&stand_in, fs::Permissions::from_mode(file.mode() | 0o400))?;
            layout.rules.insert(path, Rule::StandIn(stand_in));
            attributes += &format!("{} filter=dsh-secret -text -diff", line_for(relative));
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
    read_open(layout, &existing(&named.or_else(ignore::gitignore::gitconfig_excludes_path)?)?)
}

/// Takes a canonical path, which a command may have led to something hidden through a link.
fn read_open(layout: &Layout, file: &Path) -> Option<String> {
    let is_open = matches!(layout.rule(file), Rule::Read | Rule::Write);
    (is_open && !file.starts_with("/proc")).then(|| read_settings(file))?
}
