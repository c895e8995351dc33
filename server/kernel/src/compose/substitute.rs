//! The declarative substitutions that `config` and `disabled` may hold.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value};

use crate::suggest;

/// Evaluates `{$env: NAME, default?: value}`, `{$home: path}` and `{$platform: name}`.
#[derive(Clone, Default)]
pub struct Substitutions {
    pub home: PathBuf,
}

impl Substitutions {
    pub fn apply(&self, value: &Value) -> Result<Value> {
        match value {
            Value::Array(items) => items.iter().map(|item| self.apply(item)).collect(),
            Value::Object(fields) => match self.evaluate(fields)? {
                Some(value) => Ok(value),
                None => fields
                    .iter()
                    .map(|(key, value)| Ok((key.clone(), self.apply(value)?)))
                    .collect(),
            },
            scalar => Ok(scalar.clone()),
        }
    }

    /// Anything but a boolean is refused, so that a typo never reads as true.
    pub fn flag(&self, value: &Value) -> Result<bool> {
        match self.apply(value)? {
            Value::Null => Ok(false),
            Value::Bool(flag) => Ok(flag),
            other => bail!("expected true or false, found {other}"),
        }
    }

    fn evaluate(&self, fields: &Map<String, Value>) -> Result<Option<Value>> {
        let is_kind = |key: &str| matches!(key, "$env" | "$home" | "$platform");
        let Some((kind, argument)) = fields.iter().find(|(key, _)| is_kind(key)) else {
            return Ok(None);
        };
        let Value::String(text) = argument else {
            bail!("`{kind}` takes a string, not {argument}")
        };
        let belongs = |key: &String| key == kind || kind == "$env" && key == "default";
        if let Some(stray) = fields.keys().find(|key| !belongs(key)) {
            bail!("`{stray}` cannot stand beside `{kind}`{}", suggest(stray, ["default"]));
        }
        Ok(Some(match (kind.as_str(), text.as_str()) {
            ("$env", name) => {
                from_environment(name, self.apply(fields.get("default").unwrap_or(&Value::Null))?)?
            }
            ("$home", path) => self.home.join(path).to_string_lossy().into(),
            (_, name @ ("linux" | "macos" | "windows")) => (name == std::env::consts::OS).into(),
            (_, other) => bail!("`$platform` is linux, macos or windows, not `{other}`"),
        }))
    }
}

/// The default's type decides how the variable is read.
fn from_environment(name: &str, default: Value) -> Result<Value> {
    let Some(text) = std::env::var(name).ok().filter(|text| !text.is_empty()) else {
        return Ok(default);
    };
    match (default, text.trim()) {
        (Value::Bool(_), "1" | "true") => Ok(true.into()),
        (Value::Bool(_), "0" | "false") => Ok(false.into()),
        (Value::Bool(_), _) => bail!("${name} must be true, false, 1 or 0"),
        (Value::Number(_), number) => {
            number.parse().map(Value::Number).map_err(|_| anyhow!("${name} must be a number"))
        }
        _ => Ok(text.into()),
    }
}
