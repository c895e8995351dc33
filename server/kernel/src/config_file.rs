//! Reads the files that users write: their text, their JSON, and the slips of a paste.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, ensure};
use jsonc_parser::ParseOptions;
use serde::de::DeserializeOwned;
use serde_json::Value;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_DEPTH: usize = 128;
pub(crate) const TOO_DEEP: &str = "it is nested deeper than the limit of 128";

/// The text of a configuration file of any syntax, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Ok(None);
    }
    let name = path.display();
    read.with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "{name} is over the limit of 1 MiB for a configuration file"
    );
    decode(&bytes, name).map(Some)
}

/// UTF-8, or what a byte order mark names. A NUL betrays another encoding.
pub fn decode(bytes: &[u8], name: impl fmt::Display) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!malformed && !text.contains('\0'), "{name} is not UTF-8 text; save it as UTF-8");
    Ok(text.into_owned())
}

/// `None` if there is no such file, or it holds nothing.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = read_text(path)?.unwrap_or_default();
    let read = parse_json(&text).and_then(|value| typed(&value));
    read.with_context(|| format!("{} is not valid", path.display()))
}

/// JSON as editors allow it in settings, with comments and trailing commas. No text is null.
pub fn parse_json(text: &str) -> Result<Value> {
    ensure_shallow(text)?;
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    // YAML's value refuses a repeated key, where JSON's would drop the first.
    let parsed = jsonc_parser::parse_to_serde_value::<serde_yaml::Value>(text, &options);
    Ok(serde_json::to_value(parsed.map_err(|error| {
        let line = error.line_display();
        let slip = Slip::find(text, |number| number == line, &[FENCE, CURLY_QUOTES]);
        Slip::explain(slip, anyhow!("{error}"))
    })?)?)
}

/// An error names the field.
pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| anyhow!("{error}"))
}

/// Before parsing, since the YAML scanner takes time for each open bracket at every token.
pub(crate) fn ensure_shallow(text: &str) -> Result<()> {
    let mut depth = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        ensure!(depth <= MAX_DEPTH, TOO_DEEP);
    }
    Ok(())
}

/// A likely cause of a syntax error that the eye misses. It quotes nothing from the file.
#[derive(Debug, thiserror::Error)]
#[error("line {line} has {what}")]
pub struct Slip {
    pub line: usize,
    what: &'static str,
}

/// What a line has, and how to tell.
pub(crate) type Symptom = (&'static str, fn(&str) -> bool);

pub(crate) const FENCE: Symptom =
    ("a Markdown code fence, which is no part of the file", |line| line.starts_with("```"));
const CURLY_QUOTES: Symptom =
    ("curly quotes where straight ones belong", |line| line.contains(['“', '”']));

impl Slip {
    /// The first, on the lines whose number is `suspected`.
    pub(crate) fn find(
        text: &str,
        suspected: impl Fn(usize) -> bool,
        symptoms: &[Symptom],
    ) -> Option<Self> {
        text.lines().zip(1..).filter(|(_, line)| suspected(*line)).find_map(|(text, line)| {
            let (what, _) = symptoms.iter().find(|(_, shows)| shows(text))?;
            Some(Self { line, what })
        })
    }

    pub(crate) fn explain(slip: Option<Self>, error: anyhow::Error) -> anyhow::Error {
        slip.into_iter().fold(error, anyhow::Error::context)
    }
}
