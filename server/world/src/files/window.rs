//! Picking lines out of text that arrives in pieces, in bounded memory.

use std::fmt::Write;

use anyhow::Result;
use dsh_core::files::{Excerpt, LINE_CHARS, Window, count_line_ends, lines_of, without_line_end};

use super::codec::is_binary;
use super::sight::{Place, undecodable};

const PIECE_BYTES: u64 = 256 << 10;

struct Picker {
    window: Window,
    excerpt: Excerpt,
    /// The number of the line being read, and as much of it as is kept.
    number: u64,
    line: String,
    line_chars: usize,
    bytes: usize,
    after_return: bool,
}

impl Picker {
    fn new(window: Window) -> Self {
        let (excerpt, line, line_chars, bytes, after_return) = Default::default();
        Self { window, excerpt, number: 1, line, line_chars, bytes, after_return }
    }

    fn feed(&mut self, piece: &str) {
        let text = piece.strip_prefix('\n').filter(|_| self.after_return).unwrap_or(piece);
        self.after_return = piece.ends_with('\r');
        let ends = count_line_ends(text) as u64;
        if self.number + ends < self.window.first {
            self.number += ends;
            if !text.is_empty() {
                self.line_chars = usize::from(!text.ends_with(['\n', '\r']));
            }
            return;
        }
        for part in lines_of(text) {
            self.excerpt.more |= self.excerpt.lines.len() == self.window.lines;
            if self.excerpt.more {
                return;
            }
            let content = without_line_end(part);
            if self.number >= self.window.first {
                self.line.extend(content.chars().take(LINE_CHARS.saturating_sub(self.line_chars)));
            }
            self.line_chars += content.chars().count();
            if content.len() < part.len() {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let (mut line, chars) =
            (std::mem::take(&mut self.line), std::mem::take(&mut self.line_chars));
        if self.number >= self.window.first {
            if chars > LINE_CHARS {
                write!(line, "… [{} more characters]", chars - LINE_CHARS).ok();
            }
            self.bytes += line.len() + 1;
            self.excerpt.more = self.bytes > self.window.bytes && !self.excerpt.lines.is_empty();
            if !self.excerpt.more {
                if chars > LINE_CHARS {
                    self.excerpt.first_cut.get_or_insert(self.excerpt.lines.len());
                }
                self.excerpt.lines.push(line);
            }
        }
        self.number += 1;
    }

    fn finish(mut self) -> Excerpt {
        if !self.excerpt.more && self.line_chars > 0 {
            self.end_line();
        }
        Excerpt { total: (!self.excerpt.more).then_some(self.number - 1), ..self.excerpt }
    }
}

pub(super) fn excerpt_of(text: &str, window: Window) -> Excerpt {
    let mut picker = Picker::new(window);
    picker.feed(text);
    let unended = !text.is_empty() && !text.ends_with(['\n', '\r']);
    Excerpt { total: Some(count_line_ends(text) as u64 + u64::from(unended)), ..picker.finish() }
}

impl Place<'_> {
    /// Reads the disk no further than the window's end.
    pub(super) async fn stream_excerpt(&self, window: Window) -> Result<Excerpt> {
        let (mut picker, mut decoder) = (Picker::new(window), self.encoding.new_decoder());
        let (mut offset, mut text, mut lossy) = (0, String::new(), false);
        loop {
            let bytes = self.disk.read(self.path, offset, PIECE_BYTES).await?;
            let is_last = (bytes.len() as u64) < PIECE_BYTES;
            text.clear();
            text.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
            lossy |= decoder.decode_to_string(&bytes, &mut text, is_last).2;
            if offset == 0 && is_binary(&text) {
                return Err(self.binary());
            }
            picker.feed(&text);
            if is_last || picker.excerpt.more {
                let notes = lossy.then(|| undecodable(decoder.encoding())).into_iter().collect();
                return Ok(Excerpt { notes, ..picker.finish() });
            }
            offset += PIECE_BYTES;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn where_pieces_end_makes_no_difference(
            pieces in prop::collection::vec("[aé\r\n]{1,4}", 0..8),
            first in 1..8u64,
            lines in 1..4usize,
        ) {
            let mut picker = Picker::new(Window { first, lines, bytes: 100 });
            pieces.iter().for_each(|piece| picker.feed(piece));
            let (excerpt, text) = (picker.finish(), pieces.concat());
            let all: Vec<_> = lines_of(&text).map(without_line_end).collect();
            let expected: Vec<_> = all.iter().skip(first as usize - 1).take(lines).copied().collect();
            prop_assert_eq!(excerpt.lines, expected);
            prop_assert_eq!(excerpt.more, all.len() >= first as usize + lines);
            prop_assert_eq!(excerpt.total, (!excerpt.more).then_some(all.len() as u64));
        }
    }
}
