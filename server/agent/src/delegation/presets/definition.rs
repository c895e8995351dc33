//! Finds presets, the shipped ones and the user's, and composes their rows.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use dsh_core::fail;
use dsh_core::presets::DEFAULT;
use dsh_kernel::compose::{Layer, Row, compose};
use dsh_kernel::config_file::{read_text, typed};
use dsh_kernel::{suggest, yaml};
use serde::Deserialize;

const VERSION: u32 = 1;
const PATCH: &str = "cordis.patch.yml";
const MANIFEST: &str = "preset.yml";

/// Each with its description and its patch.
const SHIPPED: &[(&str, &str, &str)] = &[
    (DEFAULT, "All tools", ""),
    ("ask", "Answers questions, and changes nothing", include_str!("shipped/ask.yml")),
    (
        "minimal",
        "Few tools and a short prompt, for small models",
        include_str!("shipped/minimal.yml"),
    ),
];

/// Holds a folder for each of the user's presets.
pub(super) struct Library {
    pub(super) folder: PathBuf,
}

pub(super) struct Definition {
    pub(super) description: String,
    pub(super) rows: Vec<Row>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Manifest {
    version: Option<u32>,
    description: String,
    extends: Option<String>,
}

impl Library {
    /// The shipped ones first.
    pub(super) fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.path().is_dir());
        let mut own: BTreeSet<_> =
            folders.filter_map(|it| it.file_name().into_string().ok()).collect();
        own.retain(|name| !name.starts_with('.') && SHIPPED.iter().all(|it| it.0 != name));
        SHIPPED.iter().map(|(name, ..)| (*name).to_owned()).chain(own).collect()
    }

    /// Once this passes, the name is safe in a path.
    pub(super) fn ensure_known(&self, name: &str) -> Result<()> {
        let names = self.names();
        if names.iter().any(|known| known == name) {
            return Ok(());
        }
        Err(fail!(
            "UNKNOWN_PRESET",
            "there is no preset `{name}`{}. Choose one of {}, or add it in {}",
            suggest(name, &names),
            names.join(", "),
            self.folder.display()
        ))
    }

    pub(super) fn read(&self, name: &str) -> Result<Definition> {
        let (description, layers) = self.layers(name, &[])?;
        let composition = compose(&layers)?;
        if let Some(skipped) = composition.warnings.first() {
            bail!(
                "{skipped}. A preset adds rows under `insert`, and changes only those of the preset that it extends"
            );
        }
        Ok(Definition { description, rows: composition.rows })
    }

    /// The description, and the patches from the outermost base on.
    fn layers(&self, name: &str, heirs: &[&str]) -> Result<(String, Vec<Layer>)> {
        self.ensure_known(name)?;
        ensure!(!heirs.contains(&name), "`{name}` extends itself; remove an `extends`");
        if let Some((_, description, patch)) = SHIPPED.iter().find(|it| it.0 == name) {
            let folder = self.folder.join(name);
            ensure!(
                name == DEFAULT || !folder.is_dir(),
                "{} has the name of a shipped preset; rename it, and give it `extends: {name}`",
                folder.display()
            );
            let layer = Layer { name: format!("the preset {name}"), text: (*patch).to_owned() };
            return Ok(((*description).to_owned(), vec![layer]));
        }
        let [patch, manifest] = [PATCH, MANIFEST].map(|file| self.folder.join(name).join(file));
        let Manifest { description, extends, .. } =
            parse(&read_text(&manifest)?.unwrap_or_default())
                .with_context(|| format!("{} is not valid", manifest.display()))?;
        let mut layers = match &extends {
            Some(base) => self.layers(base, &[heirs, &[name]].concat())?.1,
            None => Vec::new(),
        };
        let text = read_text(&patch)?;
        let text = text.with_context(|| format!("{} is missing", patch.display()))?;
        layers.push(Layer { name: patch.display().to_string(), text });
        Ok((description, layers))
    }
}

fn parse(text: &str) -> Result<Manifest> {
    let manifest = typed::<Option<Manifest>>(&yaml::parse(text)?)?.unwrap_or_default();
    let version = manifest.version.unwrap_or(VERSION);
    ensure!(version == VERSION, "this dsh reads `version: {VERSION}`, not {version}; update dsh");
    Ok(manifest)
}
