//! A Markdown file with front matter, as people and other agents write them.

use std::collections::HashMap;

use anyhow::{Context as _, Result, ensure};
use dsh_kernel::yaml;
use serde_json::Value;

/// YAML can take quadratic time, and whoever wrote a repository chose its skills.
const MAX_YAML_BYTES: usize = 16 << 10;

pub(super) struct Document {
    fields: HashMap<String, String>,
    pub(super) body: String,
}

impl Document {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let lines: Vec<_> = text.trim_start().lines().collect();
        let is_fence = |line: &&str| line.trim_end() == "---";
        let (head, body) = match lines.split_first() {
            Some((first, rest)) if is_fence(first) => {
                let end = rest.iter().position(is_fence);
                let end = end.context("its front matter has no closing `---` line")?;
                (&rest[..end], &rest[end + 1..])
            }
            _ => (&lines[..0], &lines[..]),
        };
        let body = body.join("\n").trim().to_owned();
        ensure!(!body.is_empty(), "it has no instructions");
        let (mut fields, head) = (loose_fields(head), head.join("\n"));
        if head.len() <= MAX_YAML_BYTES
            && let Ok(Value::Object(strict)) = yaml::parse(&head)
        {
            fields.extend(strict.into_iter().filter_map(|(key, value)| match value {
                Value::String(text) => Some((key.to_lowercase(), text)),
                Value::Bool(flag) => Some((key.to_lowercase(), flag.to_string())),
                // A hint such as `[file]` is meant as text.
                _ => None,
            }));
        }
        Ok(Self { fields, body })
    }

    pub(super) fn field(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.field(key).map(|value| matches!(&*value.to_lowercase(), "true" | "yes" | "on"))
    }
}

/// `key: value` lines and their indented continuations, for front matter that is not valid YAML.
fn loose_fields(lines: &[&str]) -> HashMap<String, String> {
    let mut fields = Vec::<(&str, String)>::new();
    for line in lines {
        match (line.split_once(':'), fields.last_mut()) {
            (_, Some((_, value))) if line.starts_with(char::is_whitespace) => {
                value.extend([" ", line.trim()])
            }
            (Some((key, value)), _) => {
                let is_block = matches!(value.trim().trim_end_matches(['-', '+']), "|" | ">");
                fields.push((key.trim(), if is_block { "" } else { value.trim() }.to_owned()));
            }
            _ => {}
        }
    }
    let unquote = |value: &str| {
        let inside = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
        inside('"').or(inside('\'')).unwrap_or(value).to_owned()
    };
    fields.into_iter().map(|(key, value)| (key.to_lowercase(), unquote(&value))).collect()
}

/// Puts `input` in place of `$ARGUMENTS`, and its words in place of `$1`, `$2` and so on. Input that
/// the template does not ask for follows it.
pub(super) fn fill(template: &str, input: &str) -> String {
    let words = words_of(input);
    let mut pieces = template.split('$');
    let (mut text, mut words_used) = (pieces.next().unwrap_or_default().to_owned(), 0);
    for piece in pieces {
        let after_digits = piece.trim_start_matches(|character: char| character.is_ascii_digit());
        let number = piece[..piece.len() - after_digits.len()].parse::<usize>().unwrap_or(0);
        if let Some(rest) = piece.strip_prefix("ARGUMENTS") {
            text.extend([input, rest]);
            words_used = words.len();
        } else if (1..=words.len()).contains(&number) {
            text.extend([words[number - 1], after_digits]);
            words_used = words_used.max(number);
        } else {
            text.extend(["$", piece]);
        }
    }
    if words_used < words.len() {
        text.extend(["\n\n", input]);
    }
    text
}

/// Only double quotes group: prose has apostrophes, `#` and backslashes that a shell would eat.
fn words_of(input: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (index, part) in input.split('"').enumerate() {
        match index % 2 {
            0 => words.extend(part.split_whitespace()),
            _ => words.push(part),
        }
    }
    words
}
