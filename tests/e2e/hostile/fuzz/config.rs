//! Patches, substitutions and JSON with comments.

use std::collections::HashSet;

use dsh_kernel::compose::{Layer, Place, Row, Substitutions, compose, dump};
use dsh_kernel::config_file::parse_json;

use super::{Mutator, cases};
use crate::support::*;

const PATCH: &str = r#"- insert:
    - id: shell
      name: bash
      config: &a { limit: 1, text: "a b" }
    - id: world
      group: true
      isolate: { fs: true }
      config:
        - name: disk
        - { name: disk, inject: [fs] }
- id: disk-2
  disabled: { $platform: windows }
  config:
    <<: *a
    key: { $env: DSH_NEVER_SET, default: { $home: x } }
    note: |
      Two
      lines
- {"id": "world", "insert": [{"name": "bash", "config": {"list": [1, "two", {"$home": "x"}]}}]}
- {"id": "shell", "name": "other", "config": {"text": "a", "more": {"$env": "DSH_NEVER_SET"}}}
"#;

fn rows_of(text: &str) -> Result<Vec<Row>> {
    Ok(compose(&[Layer { name: "mine.yml".into(), text: text.into() }])?.rows)
}

/// Every row, parents first.
fn flat(rows: &[Row]) -> Vec<&Row> {
    rows.iter()
        .flat_map(|row| [vec![row], flat(row.children.as_deref().unwrap_or(&[]))].concat())
        .collect()
}

#[test]
fn a_damaged_patch_names_its_line_or_gives_rows_that_a_dump_rebuilds() -> Result<()> {
    for mut mutator in cases(500) {
        let text = mutator.damage_text(PATCH);
        let rows = match rows_of(&text) {
            Ok(rows) => rows,
            Err(error) => {
                let place = error.downcast_ref::<Place>().context("no place")?;
                let breaks = text.matches(['\n', '\r', '\u{85}', '\u{2028}']).count();
                assert!((1..=breaks + 2).contains(&place.line), "{text:?} gave {error:#}");
                continue;
            }
        };
        let mut ids = HashSet::new();
        for row in flat(&rows) {
            assert!(!row.id.is_empty() && ids.insert(&row.id), "{text:?}");
            if let Ok(config) = Substitutions::default().apply(&row.config) {
                assert_lacks(config.to_string(), r#""$env":"#);
                assert_lacks(config.to_string(), r#""$home":"#);
            }
        }
        let dumped = dump(&rows)?;
        assert_eq!(rows_of(&dumped).with_context(|| dumped.clone())?, rows, "{text:?}");
    }
    Ok(())
}

/// Rows as a flat list, where a group holds the rows that name it as their parent.
#[derive(Default)]
struct Model(Vec<ModelRow>);

struct ModelRow {
    id: String,
    parent: String,
    name: String,
}

impl Model {
    const GROUP: &str = "cordis:group";

    fn has(&self, id: &str) -> bool {
        self.0.iter().any(|row| row.id == id)
    }

    /// `None` if the item is refused.
    fn apply(&mut self, item: &Value) -> Option<()> {
        let id = item["id"].as_str().unwrap_or_default();
        match self.0.iter_mut().find(|row| row.id == id) {
            None if id.is_empty() => {}
            None => return Some(()),
            Some(row) if item["insert"].is_array() && row.name != Self::GROUP => return Some(()),
            Some(row) => {
                row.name = item["name"].as_str().unwrap_or(&row.name).to_owned();
                if row.name != Self::GROUP || item["config"].is_array() {
                    self.empty(id);
                }
            }
        }
        let is_group = self.0.iter().all(|row| row.id != id || row.name == Self::GROUP);
        let added = item["insert"].as_array().or(item["config"].as_array()).filter(|_| is_group);
        let first = self.0.len();
        for new in added.into_iter().flatten() {
            let [own, name] = ["id", "name"].map(|key| new[key].as_str().unwrap_or("").to_owned());
            (own.is_empty() || !self.has(&own)).then_some(())?;
            self.0.push(ModelRow { id: own, parent: id.to_owned(), name });
        }
        for index in first..self.0.len() {
            let name = self.0[index].name.clone();
            let mut ids = [name.clone()].into_iter().chain((2..).map(|it| format!("{name}-{it}")));
            if self.0[index].id.is_empty() {
                self.0[index].id = ids.find(|id| !self.has(id))?;
            }
        }
        Some(())
    }

    fn empty(&mut self, group: &str) {
        let children: Vec<_> = self.0.extract_if(.., |row| row.parent == group).collect();
        children.iter().for_each(|child| self.empty(&child.id));
    }

    fn below(&self, parent: &str) -> Vec<(&str, &str)> {
        let children = self.0.iter().filter(|row| row.parent == parent);
        children
            .flat_map(|row| [vec![(&*row.id, &*row.name)], self.below(&row.id)].concat())
            .collect()
    }
}

fn item(mutator: &mut Mutator) -> Value {
    const IDS: &[&str] = &["a", "b", "c", "x", "x-2", "x-3", Model::GROUP];
    const NAMES: &[&str] = &["x", "x", Model::GROUP];
    let mut row = || match mutator.u8(..4) {
        0 => json!({"id": mutator.pick(IDS), "name": mutator.pick(NAMES)}),
        _ => json!({"name": mutator.pick(NAMES)}),
    };
    let (rows, id) = ([row(), row()], mutator.pick(IDS));
    match mutator.u8(..4) {
        0 => json!({"insert": rows}),
        1 => json!({"id": id, "insert": rows}),
        2 => json!({"id": id, "config": rows}),
        _ => json!({"id": id, "name": mutator.pick(NAMES)}),
    }
}

#[test]
fn patches_agree_with_a_flat_list_of_rows() {
    for mut mutator in cases(500) {
        let items: Vec<_> = (0..mutator.usize(1..12)).map(|_| item(&mut mutator)).collect();
        let (text, mut model) = (json!(items).to_string(), Model::default());

        let (rows, applied) = (rows_of(&text), items.iter().try_for_each(|item| model.apply(item)));

        let listed = rows.as_ref().ok().map(|rows| flat(rows).into_iter());
        let listed = listed.map(|rows| rows.map(|row| (&*row.id, &*row.name)).collect::<Vec<_>>());
        assert_eq!(listed, applied.map(|()| model.below("")), "{text}");
    }
}

#[test]
fn json_with_comments_agrees_with_plain_json() -> Result<()> {
    for mut mutator in cases(500) {
        let value = json!({"a": [1, 0.5, {"b": mutator.words(8)}], "c": {mutator.words(4): null}});
        let remark = mutator.words(6).replace(['\n', '\r', '\u{2028}', '*'], "");
        let commented =
            format!("/* {remark} */{value:#}").replace("\n}", &format!(", //{remark}\n}}"));
        assert_eq!(parse_json(&commented)?, value);

        let text = mutator.damage_text(&value.to_string());
        match (parse_json(&text), serde_json::from_str::<Value>(&text)) {
            (Ok(ours), Ok(plain)) => assert_eq!(ours, plain),
            (Ok(_), Err(_)) => {}
            (Err(error), plain) => {
                let error = format!("{error:#}");
                let is_named = ["duplicate", "limit of 128"].iter().any(|it| error.contains(it));
                assert!(is_named || plain.is_err() && error.contains("line"), "{text:?}: {error}");
            }
        }
    }
    Ok(())
}
