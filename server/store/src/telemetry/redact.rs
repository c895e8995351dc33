//! Decides which parts of a record may leave, and masks the secrets in those.

use std::path::Path;

use anyhow::{Context, Result};
use dsh_core::credentials::Credentials;
use dsh_core::text::shorten;
use regex::Regex;
use serde_json::Value;

const MASK: &str = "[redacted]";
const MAX_TEXT_BYTES: usize = 8192;

/// The fields that describe a run and say nothing of its subject. A number or flag always may go.
const METADATA: &[&str] = &[
    "callId",
    "code",
    "config",
    "error",
    "failure",
    "header",
    "kind",
    "message",
    "meta",
    "model",
    "name",
    "outcome",
    "provider",
    "reason",
    "reasoningEffort",
    "role",
    "source",
    "usage",
];

/// Fields that hold image bytes, a provider's opaque state, or the text that review keeps of files.
const OPAQUE: &[&str] = &["data", "entries", "replayState"];

const SECRETS: &[&str] = &[
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$)",
    r"(?:sk|pk|rk)[-_][A-Za-z0-9_-]{20,}",
    r"(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|hf_|AIza)[A-Za-z0-9_-]{16,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
    r"(?i)(?:bearer|basic) [A-Za-z0-9._~+/=-]{12,}",
    r"[^\s/:@]+:[^\s/@]+@",
    // `name = value`, also within the JSON text of a tool call.
    r#"(?i)(?:passw(?:or)?d|secret|token|api[_-]?key|access[_-]?key|private[_-]?key)[a-z_]*[\\"']*\s*[:=]\s*(?:\\?"[^"]*"|'[^']*'|\S+)"#,
];

pub(super) struct Redactor {
    sends_content: bool,
    rules: Vec<Regex>,
}

impl Redactor {
    pub(super) fn new(sends_content: bool, own_rules: &[String]) -> Result<Self> {
        let patterns = own_rules.iter().map(String::as_str).chain(SECRETS.iter().copied());
        let compile = |pattern| Regex::new(pattern).context("a rule in `redact` is not valid");
        Ok(Self { sends_content, rules: patterns.map(compile).collect::<Result<_>>()? })
    }

    /// Drops the fields that may not leave.
    pub(super) fn narrow(&self, body: &mut Value) {
        match body {
            Value::Array(items) => items.iter_mut().for_each(|item| self.narrow(item)),
            Value::Object(fields) => fields.retain(|key, value| {
                self.narrow(value);
                match self.sends_content {
                    true => !OPAQUE.contains(&key.as_str()),
                    false => is_metadata(key, value),
                }
            }),
            Value::String(_) | Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Masks first and shortens afterwards, so that no secret escapes its rule by being cut.
    pub(super) fn mask(&self, body: &mut Value, credentials: Option<&dyn Credentials>) {
        match body {
            Value::String(text) => {
                let known = credentials.map_or_else(|| text.clone(), |keys| keys.redact(text));
                let masked = self
                    .rules
                    .iter()
                    .fold(known, |text, rule| rule.replace_all(&text, MASK).into_owned());
                *text = shorten(&masked, MAX_TEXT_BYTES).into_owned();
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(item, credentials)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|value| self.mask(value, credentials))
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// `message`, `reason` and `error` hold a structure or a code in one event, and prose in another.
fn is_metadata(key: &str, value: &Value) -> bool {
    match value {
        Value::Number(_) | Value::Bool(_) => true,
        Value::String(text) => {
            let is_word = text.len() <= 128 && text.bytes().all(|byte| byte.is_ascii_graphic());
            // A replayed log or a local model's file is a model too.
            is_word
                && !Path::new(text).is_absolute()
                && METADATA.contains(&key)
                && !["message", "error", "reason"].contains(&key)
        }
        Value::Object(_) => METADATA.contains(&key),
        Value::Array(_) | Value::Null => false,
    }
}
