//! Reads configuration files. The only module that calls serde_yaml, whose gaps it closes:
//! byte order marks, merge keys and alias bombs.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use serde::de::{self, DeserializeSeed, IgnoredAny, Visitor};
use serde_json::Value;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// What a file may grow to once aliases are expanded, counting 16 bytes for each node.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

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
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed && !text.contains('\0'), "{name} is not UTF-8 text; save it as UTF-8");
    Ok(Some(text.into_owned()))
}

/// An empty or comment-only document is null. Errors name the line and column.
pub fn parse(text: &str) -> Result<Value> {
    if text.contains('*') {
        Budget(&Cell::new(MAX_EXPANDED_BYTES))
            .deserialize(serde_yaml::Deserializer::from_str(text))?;
    }
    let mut document: serde_yaml::Value = serde_yaml::from_str(text)?;
    document.apply_merge()?;
    to_json(document)
}

pub fn to_string(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_yaml::to_string(value)?)
}

/// The line, from 1, at which [`parse`] gave up.
pub fn line_of_error(error: &anyhow::Error) -> Option<usize> {
    Some(error.downcast_ref::<serde_yaml::Error>()?.location()?.line())
}

/// The line, from 1, on which an item of the top-level list starts.
pub fn line_of_item(text: &str, index: usize) -> Option<usize> {
    // The parser reveals positions only in errors, so provoke one at that item.
    let stopped =
        de::Deserializer::deserialize_seq(serde_yaml::Deserializer::from_str(text), StopAt(index));
    Some(stopped.err()?.location()?.line())
}

fn to_json(value: serde_yaml::Value) -> Result<Value> {
    use serde_yaml::Value as Yaml;
    Ok(match value {
        Yaml::Tagged(tagged) => bail!("the tag `{}` is not supported; remove it", tagged.tag),
        Yaml::Sequence(items) => items.into_iter().map(to_json).collect::<Result<_>>()?,
        Yaml::Mapping(fields) => {
            let key_of = |key| {
                to_json(key).map(|key| key.as_str().map_or_else(|| key.to_string(), str::to_owned))
            };
            fields
                .into_iter()
                .map(|(key, value)| Ok((key_of(key)?, to_json(value)?)))
                .collect::<Result<_>>()?
        }
        scalar => serde_json::to_value(scalar)?,
    })
}

struct StopAt(usize);

impl<'de> Visitor<'de> for StopAt {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        for _ in 0..self.0 {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element::<[(); 0]>().map(drop)
    }
}

/// Walks a document with its aliases expanded, keeping nothing, until the budget is spent.
#[derive(Clone, Copy)]
struct Budget<'a>(&'a Cell<usize>);

impl Budget<'_> {
    fn spend<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        let left = self.0.get().checked_sub(bytes);
        self.0.set(left.ok_or_else(|| E::custom("aliases expand to over the limit of 16 MiB"))?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Budget<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, node: D) -> Result<(), D::Error> {
        self.spend(16)?;
        node.deserialize_any(self)
    }
}

macro_rules! free_scalars {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E: de::Error>(self $(, _: $scalar)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Budget<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("plain YAML without tags")
    }

    free_scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.spend(text.len())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while fields.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }
}
