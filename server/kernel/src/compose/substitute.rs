//! The declarative substitutions that `config` and `disabled` may hold.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value};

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
        let text = |key| match fields.get(key) {
            Some(Value::String(text)) => Ok(Some(text)),
            Some(other) => Err(anyhow!("`{key}` takes a string, not {other}")),
            None => Ok(None),
        };
        if let Some(name) = text("$env")? {
            return from_environment(name, fields.get("default").unwrap_or(&Value::Null)).map(Some);
        }
        if let Some(path) = text("$home")? {
            return Ok(Some(self.home.join(path).to_string_lossy().into()));
        }
        match text("$platform")?.map(String::as_str) {
            Some(name @ ("linux" | "macos" | "windows")) => {
                Ok(Some((name == std::env::consts::OS).into()))
            }
            Some(other) => bail!("`$platform` is linux, macos or windows, not `{other}`"),
            None => Ok(None),
        }
    }
}

/// The default's type decides how the variable is read.
fn from_environment(name: &str, default: &Value) -> Result<Value> {
    let Some(text) = std::env::var(name).ok().filter(|text| !text.is_empty()) else {
        return Ok(default.clone());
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
