//! Finds and reads the files that guide the agent: the project's, and the user's own.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use dsh_core::agent::Agent;
use dsh_core::credentials::Credentials;
use dsh_core::failure_of;
use dsh_core::files::{Actor, Disk, Fs, lines_of, shown_path, without_line_end};
use dsh_core::text::{code_span, markdown_text};
use dsh_kernel::config_file::read_text;
use futures_util::future::join_all;

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// In the agent's world, which may be another machine. Whoever wrote the repository chose it.
    Project(PathBuf),
    /// In the user's configuration, on this machine.
    Own(PathBuf),
}

impl Place {
    pub(super) fn path(&self) -> &Path {
        let (Self::Project(path) | Self::Own(path)) = self;
        path
    }

    pub(super) fn join(&self, name: &str) -> Self {
        match self {
            Self::Project(path) => Self::Project(path.join(name)),
            Self::Own(path) => Self::Own(path.join(name)),
        }
    }

    pub(super) fn folder(&self) -> Self {
        let mut folder = self.clone();
        let (Self::Project(path) | Self::Own(path)) = &mut folder;
        path.pop();
        folder
    }
}

/// Differs once the file has changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    size: u64,
    changed: u64,
}

pub(super) struct Shelf<'a> {
    pub(super) agent: &'a Arc<Agent>,
    disk: Option<Arc<dyn Disk>>,
    /// From the repository's root down to the session's folder, then the other workspace folders.
    pub(super) folders: Vec<PathBuf>,
}

impl<'a> Shelf<'a> {
    pub(super) async fn of(agent: &'a Arc<Agent>) -> Self {
        let mut shelf = Self { agent, disk: agent.ctx.lookup(), folders: Vec::new() };
        // A repository of dotfiles does not make the whole home folder a project.
        let (cwd, home) = (agent.session.cwd(), std::env::home_dir());
        let above = cwd.ancestors().take_while(|folder| Some(*folder) != home.as_deref());
        let marks = above.map(|folder| Place::Project(folder.join(".git")));
        let marks = shelf.existing(marks.collect()).await;
        let root = marks.first().and_then(|(mark, _)| mark.path().parent()).unwrap_or(cwd);
        let inside = cwd.ancestors().take_while(|folder| folder.starts_with(root));
        shelf.folders = inside.map(Path::to_owned).collect();
        shelf.folders.reverse();
        shelf.folders.extend(agent.roots().into_iter().skip(1));
        shelf
    }

    /// The disk to ask about `place`, unless it is on this machine.
    fn remote(&self, place: &Place) -> Option<&Arc<dyn Disk>> {
        self.disk.as_ref().filter(|disk| matches!(place, Place::Project(_)) && !disk.is_local())
    }

    /// Those of `places` that exist, in their order.
    pub(super) async fn existing(&self, places: Vec<Place>) -> Vec<(Place, Stamp)> {
        let stamps = join_all(places.iter().map(|place| self.stamp(place))).await;
        places.into_iter().zip(stamps).filter_map(|(place, stamp)| Some((place, stamp?))).collect()
    }

    async fn stamp(&self, place: &Place) -> Option<Stamp> {
        if let Some(disk) = self.remote(place) {
            let stat = disk.stat(place.path()).await.ok()??;
            return Some(Stamp { size: stat.size, changed: stat.stamp });
        }
        // Most of these do not exist, and a trip to a blocking thread costs many times the call.
        let (metadata, mut hasher) = (place.path().metadata().ok()?, DefaultHasher::new());
        metadata.modified().ok().hash(&mut hasher);
        Some(Stamp { size: metadata.len(), changed: hasher.finish() })
    }

    /// The names in a folder, sorted, without hidden ones. What is no folder has none.
    pub(super) async fn names(&self, folder: &Place) -> Vec<String> {
        let mut names: Vec<String> = match self.remote(folder) {
            Some(disk) => {
                let entries = disk.list(folder.path()).await.unwrap_or_default();
                entries.into_iter().map(|entry| entry.name).collect()
            }
            None => {
                let entries = folder.path().read_dir().into_iter().flatten().flatten();
                entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
            }
        };
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        names
    }

    /// With LF line ends, and keys masked, since what is restated after a compaction passes no other filter.
    pub(super) async fn read(&self, place: &Place) -> Result<String> {
        let text = self.read_unmasked(place).await?;
        let text = lines_of(&text).map(without_line_end).collect::<Vec<_>>().join("\n");
        Ok(match self.agent.ctx.lookup::<dyn Credentials>() {
            Some(credentials) => credentials.redact(&text),
            None => text,
        })
    }

    async fn read_unmasked(&self, place: &Place) -> Result<String> {
        const GONE: &str = "it no longer exists";
        let stamp = self.stamp(place).await.context(GONE)?;
        ensure!(stamp.size <= MAX_FILE_BYTES, "it is over the limit of 1 MiB");
        let path = match place {
            Place::Own(path) => {
                ensure!(path.is_file(), "it is not a file");
                return read_text(path)?.context(GONE);
            }
            Place::Project(path) => path,
        };
        let fs = self.agent.ctx.require::<dyn Fs>()?;
        let real = fs.resolve(self.agent, &path.to_string_lossy()).await?;
        let inside = self.folders.iter().find_map(|folder| real.strip_prefix(folder).ok());
        let inside = inside.filter(|inside| inside.iter().all(|name| name != ".git"));
        ensure!(inside.is_some(), "it leads out of the workspace");
        let file = match fs.load(&Actor::Context(self.agent.clone()), &real).await {
            Err(error) if failure_of(&error).code == "FS_BINARY" => {
                bail!("it is not UTF-8 text; save it as UTF-8")
            }
            loaded => loaded?.context(GONE)?,
        };
        if file.lossy {
            self.agent.warn_once(&format!(
                "Some characters of {} are lost to the model; save it as UTF-8.",
                code_span(&self.shown(place))
            ));
        }
        Ok(file.text.to_string())
    }

    pub(super) fn shown(&self, place: &Place) -> String {
        shown_path(self.agent, place.path())
    }

    /// A line of Markdown for the user.
    pub(super) fn skipped(&self, place: &Place, error: &anyhow::Error) -> String {
        let cause = markdown_text(&format!("{error:#}"));
        format!("Skipped {}: {cause}", code_span(&self.shown(place)))
    }
}
