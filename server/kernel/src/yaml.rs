//! The only module that parses with serde_yaml, whose gaps it closes: merge keys, alias bombs, and
//! errors that do not name their cause.

use std::cell::Cell;
use std::fmt;

use anyhow::{Result, bail, ensure};
use serde::de::{self, DeserializeSeed, IgnoredAny, Visitor};
use serde_json::{Map, Value};

use crate::config_file::{FENCE, Slip, Symptom, TOO_DEEP, ensure_shallow};

/// What a file may grow to once aliases are expanded, counting 16 bytes for each node.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

const TAB: Symptom = ("a tab in its indentation, where YAML takes only spaces", |line| {
    line.trim_start_matches(' ').starts_with('\t')
});
const ODD_SPACE: Symptom =
    ("a no-break or wide space where YAML needs a plain one", has_odd_space_as_syntax);

/// An empty or comment-only document is null. Errors name the line and column.
pub fn parse(text: &str) -> Result<Value> {
    ensure_shallow(text)?;
    let slip = |last: usize| Slip::find(text, |line| line <= last, &[FENCE, TAB, ODD_SPACE]);
    match parse_plainly(text) {
        // Without a plain space after any colon, the whole file is one piece of text.
        Ok(value) if value.is_string() => slip(usize::MAX).map_or(Ok(value), |it| Err(it.into())),
        Ok(value) => Ok(value),
        Err(error) if error.to_string().starts_with("recursion limit") => {
            Err(error.context(TOO_DEEP))
        }
        Err(error) => Err(Slip::explain(slip(line_of_error(&error).unwrap_or(usize::MAX)), error)),
    }
}

fn parse_plainly(text: &str) -> Result<Value> {
    if text.contains('*') {
        Budget(&Cell::new(MAX_EXPANDED_BYTES))
            .deserialize(serde_yaml::Deserializer::from_str(text))?;
    }
    to_json(serde_yaml::from_str(text)?)
}

/// YAML takes such a space for a letter, so it would become part of a name.
fn has_odd_space_as_syntax(text: &str) -> bool {
    let is_odd = |character: char| character.is_whitespace() && !character.is_ascii();
    text.trim_start_matches([' ', '-']).starts_with(is_odd)
        || text.split(':').skip(1).any(|rest| rest.starts_with(is_odd))
}

pub fn to_string(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_yaml::to_string(value)?)
}

/// The line, from 1, at which [`parse`] gave up.
pub fn line_of_error(error: &anyhow::Error) -> Option<usize> {
    let parser = || Some(error.downcast_ref::<serde_yaml::Error>()?.location()?.line());
    error.downcast_ref::<Slip>().map(|slip| slip.line).or_else(parser)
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
        Yaml::Number(number) if !number.is_finite() => bail!("`{number}` is not a finite number"),
        Yaml::Sequence(items) => items.into_iter().map(to_json).collect::<Result<_>>()?,
        Yaml::Mapping(entries) => to_object(entries)?.into(),
        scalar => serde_json::to_value(scalar)?,
    })
}

/// Applies merge keys from the inside out: the library leaves those of a merged mapping in place.
fn to_object(entries: serde_yaml::Mapping) -> Result<Map<String, Value>> {
    let mut fields = Map::new();
    for (key, value) in entries {
        let key = to_json(key)?;
        let key = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
        ensure!(!has_odd_space_as_syntax(&key), "a name has a space that is not a plain one");
        fields.insert(key, to_json(value)?);
    }
    let bases = match fields.shift_remove("<<") {
        Some(Value::Array(bases)) => bases,
        base => Vec::from_iter(base),
    };
    for base in bases {
        let Value::Object(base) = base else { bail!("`<<` takes a mapping, or a list of them") };
        base.into_iter().for_each(|(key, value)| _ = fields.entry(key).or_insert(value));
    }
    Ok(fields)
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
