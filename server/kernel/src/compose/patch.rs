//! Applies patch files, item by item, to an empty list of rows.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Isolation, Row};
use crate::{suggest, yaml};

const GROUP_PLUGIN: &str = "cordis:group";

/// One patch file.
pub struct Layer {
    /// Its path, or the bundle's name.
    pub name: String,
    pub text: String,
}

/// The context of an error in a patch.
#[derive(Debug)]
pub struct Place {
    pub layer: String,
    /// From 1.
    pub line: usize,
}

impl std::fmt::Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.layer, self.line)
    }
}

#[derive(Default)]
pub struct Composition {
    pub rows: Vec<Row>,
    /// Items that were skipped, each with its file and line.
    pub warnings: Vec<String>,
}

/// A patch item or a new row: both have the same fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping such as `id: tool-bash`")]
struct Item {
    id: Option<String>,
    insert: Option<Vec<Item>>,
    name: Option<String>,
    #[serde(default, deserialize_with = "present")]
    config: Option<Value>,
    group: Option<bool>,
    disabled: Option<Value>,
    inject: Option<Vec<String>>,
    isolate: Option<BTreeMap<String, Isolation>>,
}

/// Tells `config: null`, which clears the config, from no `config` at all.
fn present<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

pub fn compose(layers: &[Layer]) -> Result<Composition> {
    let mut composition = Composition::default();
    for layer in layers {
        let at = |line: Option<usize>| Place { layer: layer.name.clone(), line: line.unwrap_or(1) };
        let blame = |error: anyhow::Error| {
            let place = at(yaml::line_of_error(&error));
            error.context(place)
        };
        let items = match yaml::parse(&layer.text).map_err(blame)? {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            _ => return Err(blame(anyhow!("a patch is a YAML list; start each item with `- `"))),
        };
        for (index, mut item) in items.into_iter().enumerate() {
            let place = || at(yaml::line_of_item(&layer.text, index));
            resolve_here(&mut item, Path::new(&layer.name));
            let applied =
                read(&item).and_then(|item| apply(&mut composition.rows, item, &layer.name));
            if let Some(skipped) = applied.with_context(place)? {
                composition.warnings.push(format!("{}: skipped: {skipped}", place()));
            }
        }
    }
    Ok(composition)
}

/// Turns each `{$here: path}` into a path beside the patch file, which only composition knows.
fn resolve_here(value: &mut Value, file: &Path) {
    if let Some(path) = value.get("$here").and_then(Value::as_str) {
        let file = std::path::absolute(file).unwrap_or_default();
        *value = file.parent().unwrap_or(&file).join(path).to_string_lossy().into();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| resolve_here(item, file)),
        Value::Object(fields) => fields.values_mut().for_each(|field| resolve_here(field, file)),
        _ => {}
    }
}

fn read<T: serde::de::DeserializeOwned>(value: &Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| anyhow!("{error}"))
}

/// Returns why, if the item was skipped.
fn apply(rows: &mut Vec<Row>, mut item: Item, layer: &str) -> Result<Option<String>> {
    let inserted = item.insert.take();
    let siblings = match item.id.clone() {
        None if inserted.is_none() => return Ok(Some("an item needs `id` or `insert`".to_owned())),
        None => Some(&mut *rows),
        Some(id) => {
            let Some(row) = find(rows, &id) else {
                return Ok(Some(format!("no row has the id `{id}`{}", suggest(&id, ids(rows)))));
            };
            overwrite(row, item, layer)?;
            row.children.as_mut()
        }
    };
    match (siblings, inserted) {
        (Some(siblings), Some(items)) => siblings.extend(new_rows(items, layer)?),
        (None, Some(_)) => return Ok(Some("`insert` with an `id` needs a group".to_owned())),
        (_, None) => {}
    }
    let mut taken = ids(rows);
    name_anonymous_rows(rows, &mut taken);
    let mut all = ids(rows);
    all.sort_unstable();
    match all.windows(2).find(|pair| pair[0] == pair[1]) {
        Some([id, _]) => {
            bail!("two rows have the id `{id}`; to change a row, name its `id` outside `insert`")
        }
        _ => Ok(None),
    }
}

fn new_rows(items: Vec<Item>, layer: &str) -> Result<Vec<Row>> {
    let new_row = |item: Item| {
        ensure!(
            item.insert.is_none(),
            "a new row cannot have `insert`; a group lists its rows in `config`"
        );
        ensure!(
            item.name.is_some() || item.group == Some(true),
            "a new row needs the `name` of a plugin"
        );
        let id = item.id.clone().unwrap_or_default();
        let mut row = Row { id, name: GROUP_PLUGIN.to_owned(), ..Row::default() };
        overwrite(&mut row, item, layer)?;
        Ok(row)
    };
    items.into_iter().map(new_row).collect()
}

/// Each listed field replaces the old one whole.
fn overwrite(row: &mut Row, item: Item, layer: &str) -> Result<()> {
    if item.group == Some(true) {
        row.name = GROUP_PLUGIN.to_owned();
    } else if let Some(name) = item.name {
        row.name = name;
    }
    if row.name == GROUP_PLUGIN {
        row.config = Value::Null;
        let children = row.children.get_or_insert_default();
        if let Some(config) = item.config {
            *children = new_rows(read::<Option<_>>(&config)?.unwrap_or_default(), layer)?;
        }
    } else {
        row.children = None;
        row.config = item.config.unwrap_or(row.config.take());
    }
    row.disabled = item.disabled.unwrap_or(row.disabled.take());
    row.inject = item.inject.unwrap_or(std::mem::take(&mut row.inject));
    row.isolate = item.isolate.unwrap_or(std::mem::take(&mut row.isolate));
    ensure!(
        row.children.is_none() || row.inject.is_empty(),
        "a group cannot have `inject`; put it on the rows inside"
    );
    if row.layers.last().is_none_or(|last| last != layer) {
        row.layers.push(layer.to_owned());
    }
    Ok(())
}

/// A row without an id takes its plugin's name, numbered if that is taken.
fn name_anonymous_rows(rows: &mut [Row], taken: &mut Vec<String>) {
    for row in rows {
        if row.id.is_empty() {
            let numbered = (2..).map(|number| format!("{}-{number}", row.name));
            let free =
                std::iter::once(row.name.clone()).chain(numbered).find(|id| !taken.contains(id));
            row.id = free.unwrap_or_default();
            taken.push(row.id.clone());
        }
        name_anonymous_rows(row.children.as_deref_mut().unwrap_or_default(), taken);
    }
}

fn find<'a>(rows: &'a mut [Row], id: &str) -> Option<&'a mut Row> {
    rows.iter_mut()
        .find_map(|row| if row.id == id { Some(row) } else { find(row.children.as_mut()?, id) })
}

fn ids(rows: &[Row]) -> Vec<String> {
    let family = |row: &Row| {
        [vec![row.id.clone()], ids(row.children.as_deref().unwrap_or_default())].concat()
    };
    rows.iter().flat_map(family).collect()
}
