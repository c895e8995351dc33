//! Between a file's bytes and its text. A BOM decides the encoding, else the setting does.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::files::Splice;
use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub(super) const NAME_THE_ENCODING: &str =
    "The user can name its encoding with the `encoding` setting of `fs`.";

pub(super) struct Decoded {
    pub(super) bytes: Vec<u8>,
    pub(super) text: Arc<str>,
    pub(super) encoding: &'static Encoding,
    pub(super) lossy: bool,
}

/// As git judges it: by a NUL near the start.
pub(super) fn is_binary(text: &str) -> bool {
    text.as_bytes()[..text.len().min(8000)].contains(&0)
}

impl Decoded {
    pub(super) fn new(bytes: Vec<u8>, default: &'static Encoding) -> Self {
        let (text, encoding, lossy) = default.decode(&bytes);
        Self { text: text.into(), bytes, encoding, lossy }
    }

    /// Whether any editor saves this file as it loaded it. Editors differ over other encodings,
    /// make line ends uniform, and may add a final one.
    pub(super) fn survives_saving(&self) -> bool {
        let is_unicode = [UTF_8, UTF_16LE, UTF_16BE].contains(&self.encoding);
        is_unicode && !self.lossy && has_regular_lines(&self.text)
    }

    /// The bytes of `text` in this file's encoding.
    pub(super) fn encode<'a>(&self, text: &'a str) -> Result<Cow<'a, [u8]>> {
        let name = self.encoding.name();
        if self.lossy && !text.is_ascii() {
            return Err(fail!(
                "FS_ENCODING",
                "the file is not valid {name}, so only ASCII can safely be put in it. Nothing changed. {NAME_THE_ENCODING}"
            ));
        }
        let units = text.encode_utf16();
        if self.encoding == UTF_16LE {
            return Ok(units.flat_map(u16::to_le_bytes).collect());
        } else if self.encoding == UTF_16BE {
            return Ok(units.flat_map(u16::to_be_bytes).collect());
        }
        match self.encoding.encode(text) {
            (bytes, _, false) => Ok(bytes),
            _ => Err(fail!(
                "FS_ENCODING",
                "the new text has characters that {name}, the file's encoding, cannot hold. Nothing changed; write them as escapes."
            )),
        }
    }

    /// The file's bytes with `splices` made, which must give the text `after`. No other byte changes.
    pub(super) fn splice(&self, splices: &[Splice], after: &str) -> Result<Vec<u8>> {
        let refusal = || {
            fail!(
                "FS_ENCODING",
                "the change touches bytes that are not plain {}, and would damage them. Nothing changed. {NAME_THE_ENCODING}",
                self.encoding.name()
            )
        };
        let bom = Encoding::for_bom(&self.bytes).map_or(0, |(_, length)| length);
        let is_plain = self.encoding == UTF_8 && !self.lossy;
        let mut offsets = ByteOffsets::new(self.encoding, &self.bytes, bom);
        let mut byte_at = |offset| if is_plain { bom + offset } else { offsets.find(offset) };
        let (mut bytes, mut done) = (Vec::with_capacity(bom + after.len()), 0);
        for Splice { range, text } in splices {
            if self.lossy && self.text[range.clone()].contains(char::REPLACEMENT_CHARACTER) {
                return Err(refusal());
            }
            bytes.extend(self.bytes.get(done..byte_at(range.start)).ok_or_else(refusal)?);
            bytes.extend(&*self.encode(text)?);
            done = byte_at(range.end);
        }
        bytes.extend(&self.bytes[done..]);
        match is_plain || self.encoding.decode_without_bom_handling(&bytes[bom..]).0 == after {
            true => Ok(bytes),
            false => Err(refusal()),
        }
    }
}

/// Whether every line ends, and all in the same way.
pub(super) fn has_regular_lines(text: &str) -> bool {
    let count = |byte| memchr::memchr_iter(byte, text.as_bytes()).count();
    let pairs = memchr::memmem::find_iter(text.as_bytes(), b"\r\n").count();
    let is_uniform = count(b'\r') == pairs && (pairs == 0 || count(b'\n') == pairs);
    text.is_empty() || is_uniform && text.ends_with('\n')
}

/// Finds where rising offsets of the decoded text lie in the bytes, by decoding up to them.
struct ByteOffsets<'a> {
    decoder: Decoder,
    bytes: &'a [u8],
    consumed: usize,
    produced: usize,
    scratch: [u8; 4096],
}

impl<'a> ByteOffsets<'a> {
    fn new(encoding: &'static Encoding, bytes: &'a [u8], bom: usize) -> Self {
        let decoder = encoding.new_decoder_without_bom_handling();
        Self { decoder, bytes, consumed: bom, produced: 0, scratch: [0; 4096] }
    }

    fn find(&mut self, offset: usize) -> usize {
        while self.produced < offset && self.consumed < self.bytes.len() {
            // A byte decodes to at most three, so only a single one can pass the offset.
            let step = ((offset - self.produced) / 8).max(1);
            let source = &self.bytes[self.consumed..self.bytes.len().min(self.consumed + step)];
            let (_, read, written, _) =
                self.decoder.decode_to_utf8(source, &mut self.scratch, false);
            self.consumed += read;
            self.produced += written;
        }
        // A bad sequence comes out only together with the ASCII byte that ends it.
        self.consumed.saturating_sub(self.produced.saturating_sub(offset))
    }
}
