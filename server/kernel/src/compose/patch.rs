//! Applies patch files, item by item, to an empty list of rows.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::ids::Ids;
use super::{Isolation, Row};
use crate::config_file::typed;
use crate::yaml;

const GROUP_PLUGIN: &str = "cordis:group";
/// Finding the line of each warning parses its file again.
const MAX_WARNINGS: usize = 10;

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
#[derive(Default, PartialEq, Deserialize)]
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
    let (mut composition, mut ids, mut skipped) = (Composition::default(), Ids::default(), 0);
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
            let mut patcher = Patcher { layer: &layer.name, ids: &mut ids };
            let applied = typed(&item).and_then(|item| patcher.apply(&mut composition.rows, item));
            let Some(skip) = applied.with_context(place)? else { continue };
            skipped += 1;
            if skipped <= MAX_WARNINGS {
                composition.warnings.push(format!("{}: skipped: {}", place(), skip.reason(&ids)));
            }
        }
    }
    if skipped > MAX_WARNINGS {
        composition.warnings.push(format!("{} more items are skipped", skipped - MAX_WARNINGS));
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

/// Why an item changes nothing.
enum Skip {
    NoTarget,
    UnknownId(String),
    NoGroup,
}

impl Skip {
    fn reason(&self, ids: &Ids) -> String {
        match self {
            Self::NoTarget => "an item needs `id` or `insert`".to_owned(),
            Self::UnknownId(id) => format!("no row has the id `{id}`{}", ids.suggest(id)),
            Self::NoGroup => "`insert` with an `id` needs a group".to_owned(),
        }
    }
}

struct Patcher<'a> {
    layer: &'a str,
    ids: &'a mut Ids,
}

impl Patcher<'_> {
    fn apply(&mut self, rows: &mut Vec<Row>, mut item: Item) -> Result<Option<Skip>> {
        let inserted = item.insert.take();
        let Some(id) = item.id.take() else {
            let Some(items) = inserted else { return Ok(Some(Skip::NoTarget)) };
            ensure!(
                item == Item::default(),
                "a field stands beside `insert`; indent it under its row, or give the item an `id`"
            );
            let mut added = self.new_rows(items)?;
            self.ids.name_anonymous(&mut added);
            rows.extend(added);
            return Ok(None);
        };
        let Some(row) = find(rows, &id) else { return Ok(Some(Skip::UnknownId(id))) };
        if inserted.is_some() && item.plugin().unwrap_or(&row.name) != GROUP_PLUGIN {
            return Ok(Some(Skip::NoGroup));
        }
        self.overwrite(row, item)?;
        if let Some(children) = &mut row.children {
            children.extend(self.new_rows(inserted.unwrap_or_default())?);
            self.ids.name_anonymous(children);
        }
        Ok(None)
    }

    fn new_rows(&mut self, items: Vec<Item>) -> Result<Vec<Row>> {
        let new_row = |mut item: Item| {
            ensure!(
                item.insert.is_none(),
                "a new row cannot have `insert`; a group lists its rows in `config`"
            );
            ensure!(item.plugin().is_some(), "a new row needs the `name` of a plugin");
            let mut row = Row { id: item.id.take().unwrap_or_default(), ..Row::default() };
            self.ids.claim(&row.id)?;
            self.overwrite(&mut row, item)?;
            Ok(row)
        };
        items.into_iter().map(new_row).collect()
    }

    /// Each listed field replaces the old one whole.
    fn overwrite(&mut self, row: &mut Row, item: Item) -> Result<()> {
        if let Some(name) = item.plugin() {
            name.clone_into(&mut row.name);
        }
        let is_group = row.name == GROUP_PLUGIN;
        if let Some(dropped) = row.children.take_if(|_| !is_group || item.config.is_some()) {
            self.ids.release(&dropped);
        }
        if is_group {
            let listed = typed::<Option<_>>(&item.config.unwrap_or_default())?;
            row.children.get_or_insert_default().extend(self.new_rows(listed.unwrap_or_default())?);
            row.config = Value::Null;
        } else {
            row.config = item.config.unwrap_or(row.config.take());
        }
        row.disabled = item.disabled.unwrap_or(row.disabled.take());
        row.inject = item.inject.unwrap_or(std::mem::take(&mut row.inject));
        row.isolate = item.isolate.unwrap_or(std::mem::take(&mut row.isolate));
        ensure!(
            !is_group || row.inject.is_empty(),
            "a group cannot have `inject`; put it on the rows inside"
        );
        if row.layers.last().is_none_or(|last| last != self.layer) {
            row.layers.push(self.layer.to_owned());
        }
        Ok(())
    }
}

impl Item {
    fn plugin(&self) -> Option<&str> {
        let name = self.name.as_deref().filter(|name| !name.is_empty());
        if self.group == Some(true) { Some(GROUP_PLUGIN) } else { name }
    }
}

fn find<'a>(rows: &'a mut [Row], id: &str) -> Option<&'a mut Row> {
    rows.iter_mut()
        .find_map(|row| if row.id == id { Some(row) } else { find(row.children.as_mut()?, id) })
}
