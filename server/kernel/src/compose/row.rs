use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::yaml;

/// One plugin instance, or a group of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub id: String,
    pub name: String,
    /// With substitutions unevaluated.
    pub config: Value,
    /// A group's rows, written as its `config`.
    pub children: Option<Vec<Row>>,
    /// A boolean or a substitution.
    pub disabled: Value,
    pub inject: Vec<String>,
    pub isolate: BTreeMap<String, Isolation>,
    /// The layer that inserted the row, then those that changed it.
    pub layers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, or a label to share the realm under")]
pub enum Isolation {
    Private(bool),
    Shared(String),
}

impl Row {
    pub fn find<'a>(rows: &'a [Row], id: &str) -> Option<&'a Row> {
        rows.iter().find_map(|row| {
            if row.id == id { Some(row) } else { Self::find(row.children.as_ref()?, id) }
        })
    }

    pub fn origin(&self) -> String {
        format!("from {}", self.layers.join(", changed by "))
    }
}

/// The rows as a patch file that rebuilds them, each under a comment that names its layers.
pub fn dump(rows: &[Row]) -> Result<String> {
    let mut text = "- insert:\n".to_owned();
    dump_rows(rows, "    ", &mut text)?;
    Ok(text)
}

fn dump_rows(rows: &[Row], indent: &str, text: &mut String) -> Result<()> {
    for row in rows {
        let fields = [
            ("id", json!(row.id)),
            ("name", json!(row.children.is_none().then_some(&row.name))),
            ("group", json!(row.children.is_some().then_some(true))),
            ("disabled", row.disabled.clone()),
            ("inject", json!((!row.inject.is_empty()).then_some(&row.inject))),
            ("isolate", json!((!row.isolate.is_empty()).then_some(&row.isolate))),
            ("config", row.config.clone()),
        ];
        let fields: Value = fields.into_iter().filter(|(_, value)| !value.is_null()).collect();
        writeln!(text, "{indent}# {}", row.origin().replace(['\n', '\r'], " "))?;
        for line in yaml::to_string(&[fields])?.lines() {
            writeln!(text, "{indent}{line}")?;
        }
        if let Some(children) = &row.children {
            writeln!(text, "{indent}  config:")?;
            dump_rows(children, &format!("{indent}    "), text)?;
        }
    }
    Ok(())
}
