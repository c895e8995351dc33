//! The skills and prompt files that a session can reach.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use dsh_core::text::one_line;
use futures_util::future::join_all;

use super::document::Document;
use crate::guidance::shelf::{Place, Shelf, Stamp};

const MAX_DESCRIPTION_BYTES: usize = 500;
const MAX_NAME_BYTES: usize = 64;
/// For each kind of file.
const MAX_FILES: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Skill,
    Prompt,
}

/// In each list, an earlier folder's file hides a later one of the same name.
impl Kind {
    fn project_folders(self) -> &'static [&'static str] {
        match self {
            Self::Skill => &[".dsh/skills", ".agents/skills", ".claude/skills"],
            Self::Prompt => &[".dsh/commands", ".agents/commands", ".claude/commands"],
        }
    }

    fn home_folders(self) -> &'static [&'static str] {
        match self {
            Self::Skill => &[".agents/skills", ".claude/skills"],
            Self::Prompt => &[".agents/commands", ".claude/commands", ".codex/prompts"],
        }
    }

    /// The user's folders on this machine. `configured` ones may start with `~`.
    pub(super) fn own_folders(self, configured: Vec<PathBuf>, ours: PathBuf) -> Result<Vec<Place>> {
        let home = std::env::home_dir().unwrap_or_default();
        let mut folders = Vec::new();
        for folder in configured {
            let whole = folder.strip_prefix("~").map_or(folder.clone(), |rest| home.join(rest));
            ensure!(whole.is_absolute(), "`{}` must start with `/` or `~/`", folder.display());
            folders.push(whole);
        }
        folders.push(ours);
        folders.extend(self.home_folders().iter().map(|name| home.join(name)));
        Ok(folders.into_iter().filter(|folder| folder.is_absolute()).map(Place::Own).collect())
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) description: String,
    pub(super) usage: String,
    pub(super) file: Place,
    pub(super) for_model: bool,
    pub(super) for_user: bool,
}

#[derive(Default)]
pub(super) struct Library {
    /// By name.
    pub(super) entries: Vec<Entry>,
    /// A line of Markdown for each file that was skipped.
    pub(super) problems: Vec<String>,
    /// Spares reading the files that have not changed.
    read: HashMap<Place, (Stamp, Entry)>,
}

impl Library {
    pub(super) async fn scan(&mut self, shelf: &Shelf<'_>, own: &[(Kind, Vec<Place>)]) {
        let (mut by_name, mut read, mut problems) = (BTreeMap::new(), HashMap::new(), Vec::new());
        for (kind, own_folders) in own {
            let mut folders = Vec::<Place>::new();
            for folder in shelf.folders.iter().rev() {
                let names = kind.project_folders().iter();
                folders.extend(names.map(|name| Place::Project(folder.join(name))));
            }
            folders.extend(own_folders.iter().cloned());
            let mut files = Vec::<(Place, String)>::new();
            for (folder, _) in shelf.existing(folders).await {
                files.extend(files_in(shelf, &folder, *kind).await);
            }
            if files.len() > MAX_FILES {
                problems.push(format!("Only the first {MAX_FILES} skills and prompts are read."));
                files.truncate(MAX_FILES);
            }
            let names: HashMap<_, _> = files.iter().cloned().collect();
            let files: Vec<_> = files.into_iter().map(|(file, _)| file).collect();
            for (file, stamp) in shelf.existing(files).await {
                let entry = match self.read.get(&file) {
                    Some((then, entry)) if *then == stamp => Ok(entry.clone()),
                    _ => describe(shelf, *kind, &file, &names[&file]).await,
                };
                match entry {
                    Ok(entry) => {
                        by_name.entry(entry.name.clone()).or_insert_with(|| entry.clone());
                        read.insert(file, (stamp, entry));
                    }
                    Err(error) => problems.push(shelf.skipped(&file, &error)),
                }
            }
        }
        *self = Self { entries: by_name.into_values().collect(), problems, read };
    }
}

/// The files that may be in a folder, each with the name that its path gives it.
async fn files_in(shelf: &Shelf<'_>, folder: &Place, kind: Kind) -> Vec<(Place, String)> {
    let names = shelf.names(folder).await;
    join_all(names.iter().map(|name| files_at(shelf, folder.join(name), name, kind))).await.concat()
}

async fn files_at(shelf: &Shelf<'_>, place: Place, name: &str, kind: Kind) -> Vec<(Place, String)> {
    if let Some(stem) = stem_of(name) {
        return vec![(place, stem)];
    }
    let inner = shelf.names(&place).await.into_iter().filter_map(|inner| {
        let name = match (kind, stem_of(&inner)?) {
            (Kind::Skill, stem) => (stem == "skill").then(|| name.to_owned())?,
            (Kind::Prompt, stem) => format!("{name}:{stem}"),
        };
        Some((place.join(&inner), name))
    });
    inner.collect()
}

/// Of a Markdown file, in any letter case: Windows and macOS do not tell `skill.MD` from `SKILL.md`.
fn stem_of(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    let stem = name.strip_suffix(".md").filter(|stem| *stem != "readme")?;
    Some(stem.trim_end_matches(".prompt").to_owned())
}

async fn describe(shelf: &Shelf<'_>, kind: Kind, file: &Place, path_name: &str) -> Result<Entry> {
    let document = Document::parse(&shelf.read(file).await?)?;
    let name = document.field("name").filter(|_| kind == Kind::Skill).and_then(command_name);
    let Some(name) = name.or_else(|| command_name(path_name)) else {
        anyhow::bail!("its name must be up to {MAX_NAME_BYTES} letters, digits and hyphens");
    };
    let first_line = document.body.lines().next().unwrap_or_default().trim_start_matches('#');
    let description = document.field("description").unwrap_or(first_line);
    Ok(Entry {
        kind,
        name,
        description: one_line(description, MAX_DESCRIPTION_BYTES),
        usage: one_line(document.field("argument-hint").unwrap_or_default(), MAX_DESCRIPTION_BYTES),
        file: file.clone(),
        for_model: kind == Kind::Skill && document.flag("disable-model-invocation") != Some(true),
        for_user: document.flag("user-invocable") != Some(false),
    })
}

fn command_name(text: &str) -> Option<String> {
    let name = text.split_whitespace().collect::<Vec<_>>().join("-").to_lowercase();
    let is_plain = name.chars().all(|each| each.is_alphanumeric() || "-_.:".contains(each));
    (is_plain && (1..=MAX_NAME_BYTES).contains(&name.len())).then_some(name)
}

impl Entry {
    /// The instructions as they are now.
    pub(super) async fn body(&self, shelf: &Shelf<'_>) -> Result<String> {
        let document = async { Document::parse(&shelf.read(&self.file).await?) }.await;
        let cannot = || format!("cannot use {}", shelf.shown(&self.file));
        Ok(document.with_context(cannot)?.body)
    }

    pub(super) fn folder(&self) -> &Path {
        self.file.path().parent().unwrap_or(self.file.path())
    }
}
