//! Damages valid input: in its bytes, its lines, or the JSON inside a line.

use std::ops::{Deref, DerefMut, Range};

use fastrand::Rng;
use serde_json::{Value, json};

/// What means something to one of the parsers.
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "\n", "\r", "\r\n", "\n\n", " ", "  ", "\t", "\0", "\u{a0}", "\u{85}", "\u{2028}", "\u{feff}",
    "é", "猫", "🙂", "\"", "'", "\\", "\\u", "\\ud83d", "\\ude42", "{", "}", "[", "]", ",", ":", ": ",
    "- ", "#", "//", "/*", "*/", "&a ", "*a", "<<: ", "!", "|", ">", "---", "@", "$", "$1", "null",
    "true", "0", "-1", "1e999", "4294967296", "18446744073709551616", "data: ", "Content-Length: ",
];

pub(super) struct Mutator(Rng);

impl Deref for Mutator {
    type Target = Rng;

    fn deref(&self) -> &Rng {
        &self.0
    }
}

impl DerefMut for Mutator {
    fn deref_mut(&mut self) -> &mut Rng {
        &mut self.0
    }
}

impl Mutator {
    pub(super) fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }

    /// Up to `most` tokens and letters.
    pub(super) fn words(&mut self, most: usize) -> String {
        let count = self.usize(..=most);
        (0..count).map(|_| if self.bool() { self.pick(TOKENS) } else { "a" }).collect()
    }

    /// Cuts input as reads might.
    pub(super) fn split(&mut self, mut bytes: &[u8]) -> Vec<Vec<u8>> {
        let longest = self.pick(&[1, 7, 100, 20_000]).max(bytes.len() / 200);
        let piece = || {
            let length = self.usize(1..=longest).min(bytes.len());
            bytes.split_off(..length).filter(|piece| !piece.is_empty()).map(Vec::from)
        };
        std::iter::from_fn(piece).collect()
    }

    /// One to three changes of any kind.
    pub(super) fn damage(&mut self, input: impl AsRef<[u8]>) -> Vec<u8> {
        let mut bytes = input.as_ref().to_vec();
        for _ in 0..self.usize(1..=3) {
            match self.u8(..4) {
                0 => self.change_bytes(&mut bytes),
                1 => self.change_lines(&mut bytes),
                _ => self.change_json(&mut bytes),
            }
        }
        bytes
    }

    pub(super) fn damage_text(&mut self, input: &str) -> String {
        String::from_utf8_lossy(&self.damage(input)).into_owned()
    }

    fn span(&mut self, length: usize, longest: usize) -> Range<usize> {
        let start = self.usize(..=length);
        start..length.min(start + self.usize(..=longest))
    }

    fn change_bytes(&mut self, bytes: &mut Vec<u8>) {
        let (span, other) = (self.span(bytes.len(), 8), self.span(bytes.len(), 40));
        let (span, new) = match self.u8(..20) {
            0 => (span.start..bytes.len(), Vec::new()),
            1 => (span, self.pick(TOKENS).repeat(self.pick(&[200, 9000])).into()),
            2..5 => (span, Vec::new()),
            5..7 => (span, vec![self.u8(..)]),
            7..10 => (span, bytes[other].to_vec()),
            10..13 => (span, self.pick(TOKENS).into()),
            _ => (span.start..span.start, self.pick(TOKENS).into()),
        };
        bytes.splice(span, new);
    }

    fn change_lines(&mut self, bytes: &mut Vec<u8>) {
        let mut lines = lines_of(bytes);
        let (one, other) = (self.usize(..lines.len()), self.usize(..lines.len()));
        match self.u8(..3) {
            0 => _ = lines.remove(one),
            1 => lines.insert(one, lines[other].clone()),
            _ => lines.swap(one, other),
        }
        *bytes = lines.join(&b'\n');
    }

    /// In a line that ends in a JSON object. Without one, it changes bytes.
    fn change_json(&mut self, bytes: &mut Vec<u8>) {
        let mut lines = lines_of(bytes);
        let first = self.usize(..lines.len());
        let found = (first..lines.len()).chain(0..first).find_map(|index| {
            let start = lines[index].iter().position(|byte| *byte == b'{')?;
            Some((index, start, serde_json::from_slice(&lines[index][start..]).ok()?))
        });
        let Some((index, start, mut value)) = found else { return self.change_bytes(bytes) };
        self.change_value(&mut value);
        lines[index].splice(start.., value.to_string().into_bytes());
        *bytes = lines.join(&b'\n');
    }

    /// Mostly keeps the type, so that the change gets past the first check.
    pub(super) fn change_value(&mut self, value: &mut Value) {
        let goes_in = self.u8(..10) > 0;
        match value {
            Value::Array(items) if !items.is_empty() => {
                let index = self.usize(..items.len());
                match (goes_in, self.bool()) {
                    (true, _) => self.change_value(&mut items[index]),
                    (false, true) => _ = items.remove(index),
                    (false, false) => items.push(items[index].clone()),
                }
            }
            Value::Object(fields) if !fields.is_empty() => {
                // Large fields are chosen more often, as they hold more that can go wrong.
                let weight = |field: &Value| field.to_string().len().min(200);
                let keys = fields.iter().flat_map(|(key, field)| vec![key.clone(); weight(field)]);
                let key = self.pick(&keys.collect::<Vec<_>>());
                match goes_in {
                    true => self.change_value(&mut fields[&key]),
                    false => _ = fields.shift_remove(&key),
                }
            }
            Value::Number(number) if goes_in => {
                let near = number.as_u64().unwrap_or(0) % 1000;
                let (most, small) = (u64::from(u32::MAX), self.u64(..60));
                *value =
                    self.pick(&[0, near + 1, near.saturating_sub(1), small, most, u64::MAX]).into();
            }
            Value::String(text) if goes_in => {
                let kept = text.floor_char_boundary(self.usize(..=text.len()));
                *value = (text[..kept].to_owned() + &self.words(3)).into();
            }
            Value::Bool(flag) if goes_in => *flag ^= true,
            _ => *value = self.pick(json!([null, true, -1, 0.5, "", [], {}]).as_array().unwrap()),
        }
    }
}

fn lines_of(bytes: &[u8]) -> Vec<Vec<u8>> {
    bytes.split(|byte| *byte == b'\n').map(Vec::from).collect()
}
