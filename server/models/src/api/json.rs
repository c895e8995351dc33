//! Builds a request's body from pieces of JSON that were encoded earlier.

use std::borrow::Cow;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

/// The values, with commas between them.
pub(super) fn items(values: impl IntoIterator<Item = Value>) -> Bytes {
    let mut list = serde_json::to_vec(&Value::from_iter(values)).expect("a value is valid JSON");
    list.shrink_to_fit();
    let end = list.len() - 1;
    Bytes::from(list).slice(1..end)
}

/// The inside of a JSON array.
#[derive(Default)]
pub(super) struct List {
    pieces: Vec<Bytes>,
}

impl List {
    /// Adds any number of [`items`].
    pub(super) fn push(&mut self, items: Bytes) {
        if !items.is_empty() {
            self.pieces.extend((!self.is_empty()).then_some(Bytes::from_static(b",")));
            self.pieces.push(items);
        }
    }

    /// Adds one item that holds `inner` between `open` and `close`.
    pub(super) fn push_around(&mut self, open: &'static str, inner: List, close: &'static str) {
        if !inner.is_empty() {
            self.push(open.into());
            self.pieces.extend(inner.pieces);
            self.pieces.push(close.into());
        }
    }

    /// Adds `field`, which starts with a comma, to the last item. That must be an object.
    pub(super) fn extend_last(&mut self, field: &'static str) {
        if let Some(last) = self.pieces.last_mut() {
            let close = last.split_off(last.len() - 1);
            self.pieces.extend([field.into(), close]);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// The list with other items. This parses and encodes them all again.
    pub(super) fn rewritten(self, rewrite: impl FnOnce(Vec<Value>) -> Vec<Value>) -> Self {
        let array = [b"[", &*self.pieces.concat(), b"]"].concat();
        let values = serde_json::from_slice(&array).expect("the pieces are JSON");
        let mut list = Self::default();
        list.push(items(rewrite(values)));
        list
    }

    /// An object of the `fields` that are not null, and of this list as `name`.
    pub(super) fn into_body(self, name: &str, mut fields: Map<String, Value>) -> Vec<u8> {
        fields.retain(|key, value| !value.is_null() && key != name);
        fields.insert(name.to_owned(), Value::Array(Vec::new()));
        let head = Value::Object(fields).to_string();
        let (open, close) = head.as_bytes().split_at(head.len() - "]}".len());
        let pieces = self.pieces.iter().map(Bytes::as_ref);
        [open].into_iter().chain(pieces).chain([close]).collect::<Vec<_>>().concat()
    }
}

/// A call's arguments as they are sent back: servers refuse a history with anything but an object.
pub(super) fn arguments(written: &str) -> &str {
    let is_object = written.trim_start().starts_with('{')
        && serde_json::from_str::<IgnoredAny>(written).is_ok();
    if is_object { written } else { "{}" }
}

/// A call's id or name in at most 64 characters of `[A-Za-z0-9_-]`, whichever model wrote it.
pub(super) fn identifier(written: &str) -> Cow<'_, str> {
    let is_plain =
        |character: &char| character.is_ascii_alphanumeric() || "_-".contains(*character);
    if (1..=64).contains(&written.len()) && written.chars().all(|each| is_plain(&each)) {
        return written.into();
    }
    let stem: String = written.chars().filter(is_plain).take(40).collect();
    format!("{stem}_{}", &blake3::hash(written.as_bytes()).to_hex()[..16]).into()
}
