//! JSON that stays as it was written.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::ser::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// The text of one JSON value.
#[derive(Clone)]
pub struct RawJson(Text);

#[derive(Clone)]
enum Text {
    Own(Box<RawValue>),
    /// A stored log is read in blocks, which its events share.
    Part(Arc<String>, Range<usize>),
}

impl RawJson {
    pub fn of(value: &impl Serialize) -> serde_json::Result<Self> {
        serde_json::value::to_raw_value(value).map(|raw| Self(Text::Own(raw)))
    }

    /// The caller has checked that `range` of `block` is one value.
    pub(crate) fn within(block: &Arc<String>, range: Range<usize>) -> Self {
        Self(Text::Part(block.clone(), range))
    }

    /// With jiter, which passes over long text much faster than serde_json.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, jiter::serde::Error> {
        jiter::serde::from_str(self.get())
    }

    pub fn get(&self) -> &str {
        match &self.0 {
            Text::Own(raw) => raw.get(),
            Text::Part(block, range) => &block[range.clone()],
        }
    }
}

impl fmt::Debug for RawJson {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.get())
    }
}

impl Serialize for RawJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = match &self.0 {
            Text::Own(raw) => raw,
            Text::Part(..) => serde_json::from_str(self.get()).map_err(S::Error::custom)?,
        };
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(deserializer).map(|raw| Self(Text::Own(raw)))
    }
}
