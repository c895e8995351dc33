//! The user's `settings.yaml`, whose sections lie over the config of rows.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use dsh_kernel::compose::Row;
use dsh_kernel::{Catalog, config_file, suggest, yaml};
use serde_json::{Map, Value};

use crate::launch::Home;

const VERSION: u64 = 1;

/// Read by the launcher, since every row's config depends on it.
pub struct Settings {
    pub path: PathBuf,
    /// By row id.
    sections: Map<String, Value>,
}

impl Settings {
    pub fn read(home: &Home) -> Result<Self> {
        let path = home.config.join("settings.yaml");
        let text = config_file::read_text(&path)?.unwrap_or_default();
        let sections = parse(&text).with_context(|| format!("{} is not valid", path.display()))?;
        Ok(Self { path, sections })
    }

    pub fn section(&self, id: &str) -> Option<&Value> {
        self.sections.get(id)
    }

    /// Lays each section over the config of the row with its id. A section may also name a
    /// plugin that this profile does not run; any other name is a mistake.
    pub fn apply(&self, rows: &mut [Row], catalog: &Catalog) -> Result<()> {
        let mut known: Vec<_> = catalog.entries().map(|entry| entry.name.to_owned()).collect();
        self.apply_to(rows, &mut known);
        match self.sections.keys().find(|id| !known.contains(id)) {
            Some(id) => bail!(
                "{} has a section `{id}`, but no row has that id{}; `dsh --dump-config` lists the rows",
                self.path.display(),
                suggest(id, &known)
            ),
            None => Ok(()),
        }
    }

    fn apply_to(&self, rows: &mut [Row], ids: &mut Vec<String>) {
        for row in rows {
            if let Some(children) = &mut row.children {
                self.apply_to(children, ids);
                continue;
            }
            if let Some(section) = self.section(&row.id) {
                merge(&mut row.config, section);
                row.layers.push(self.path.display().to_string());
            }
            ids.push(row.id.clone());
        }
    }
}

fn parse(text: &str) -> Result<Map<String, Value>> {
    let mut sections = match yaml::parse(text)? {
        Value::Null => Map::new(),
        Value::Object(sections) => sections,
        _ => bail!("it must be a mapping with one section for each row id"),
    };
    let version = sections.shift_remove("version").unwrap_or(VERSION.into());
    let is_current =
        version == VERSION || version.as_str().is_some_and(|text| text.parse() == Ok(VERSION));
    ensure!(is_current, "this dsh reads `version: {VERSION}`, not {version}; update dsh");
    sections.retain(|_, section| !section.is_null());
    if let Some((id, _)) = sections.iter().find(|(_, section)| !section.is_object()) {
        bail!("the section `{id}` must hold `name: value` lines, indented under it");
    }
    Ok(sections)
}

/// Mappings merge by key. Anything else, a list or a substitution too, is replaced whole.
fn merge(base: &mut Value, over: &Value) {
    let is_plain = |fields: &Map<_, _>| !fields.keys().any(|key: &String| key.starts_with('$'));
    match (base, over) {
        (Value::Object(base), Value::Object(over)) if is_plain(base) && is_plain(over) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}
