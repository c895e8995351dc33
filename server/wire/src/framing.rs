//! Cuts a byte stream into messages.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio_util::codec::{Decoder, Encoder};

pub const MAX_FRAME_BYTES: usize = 64 << 20;
const MAX_HEADER_BYTES: usize = 8 << 10;
const LENGTH_HEADER: &str = "content-length:";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// `Content-Length`, as in LSP.
    #[default]
    Headers,
    Lines,
}

#[derive(Debug, PartialEq)]
pub enum Frame {
    Message(Bytes),
    /// Bytes were skipped, for this reason; reading goes on.
    Malformed(&'static str),
}

#[derive(Default)]
pub(crate) struct Codec {
    framing: Framing,
    /// How much of the buffer is known to hold no line break.
    scanned: usize,
    declared_length: Option<usize>,
    in_body: bool,
    /// One complaint covers everything up to the next good header.
    lost: bool,
}

impl Codec {
    pub(crate) fn new(framing: Framing) -> Self {
        Self { framing, ..Self::default() }
    }

    /// The next line, if its break is within `limit` bytes.
    fn line(&mut self, buffer: &mut BytesMut, limit: usize) -> Option<Bytes> {
        let end = buffer.len().min(limit + 1);
        let Some(offset) = memchr::memchr(b'\n', &buffer[self.scanned..end]) else {
            self.scanned = end;
            return None;
        };
        Some(buffer.split_to(std::mem::take(&mut self.scanned) + offset + 1).freeze())
    }

    fn decode_lines(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        while let Some(line) = self.line(buffer, MAX_FRAME_BYTES) {
            if !line.trim_ascii().is_empty() {
                return Ok(Some(line_frame(line)));
            }
        }
        within_limit(buffer.len()).map(|_| None)
    }

    fn decode_headers(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        while !self.in_body {
            let problem = match self.line(buffer, MAX_HEADER_BYTES) {
                Some(line) => self.header(&String::from_utf8_lossy(&line))?,
                None if buffer.len() <= MAX_HEADER_BYTES => return Ok(None),
                None => {
                    // The tail may be the start of a good header.
                    buffer.advance(MAX_HEADER_BYTES - 64);
                    self.scanned = 0;
                    Some("a header line is over the limit of 8 KiB")
                }
            };
            if let Some(problem) = problem.filter(|_| !self.lost) {
                self.lost = true;
                return Ok(Some(Frame::Malformed(problem)));
            }
        }
        let Some(length) = self.declared_length.filter(|length| buffer.len() >= *length) else {
            return Ok(None);
        };
        *self = Self::new(self.framing);
        Ok(Some(Frame::Message(buffer.split_to(length).freeze())))
    }

    /// Takes in one header line, and returns what is wrong with it.
    fn header(&mut self, line: &str) -> io::Result<Option<&'static str>> {
        let line = line.trim().to_ascii_lowercase();
        // Anywhere in the line: after a wrong length, the rest of a body runs into the next header.
        if let Some((_, digits)) = line.rsplit_once(LENGTH_HEADER) {
            let digits = digits.trim();
            if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
                return Ok(Some("Content-Length must be a whole number of bytes"));
            }
            self.declared_length = Some(within_limit(digits.parse().unwrap_or(usize::MAX))?);
            return Ok(None);
        }
        if line.starts_with(['{', '[']) {
            return Ok(Some(
                "a message came without a Content-Length header; add one, or start with `--framing lines`",
            ));
        }
        self.in_body = line.is_empty() && self.declared_length.is_some();
        let is_header = line.is_empty() || line.contains(':');
        Ok((!is_header).then_some("expected a header line such as `Content-Length: 52`"))
    }
}

/// PowerShell starts what it pipes with a byte order mark.
fn line_frame(line: Bytes) -> Frame {
    Frame::Message(line.slice_ref(line.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&line)))
}

fn within_limit(length: usize) -> io::Result<usize> {
    if length > MAX_FRAME_BYTES {
        let message = "a frame is over the limit of 64 MiB; send less at once";
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    Ok(length)
}

impl Decoder for Codec {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        match self.framing {
            Framing::Headers => self.decode_headers(buffer),
            Framing::Lines => self.decode_lines(buffer),
        }
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        if let Some(frame) = self.decode(buffer)? {
            return Ok(Some(frame));
        }
        self.scanned = 0;
        let rest = buffer.split().freeze();
        Ok((!rest.trim_ascii().is_empty()).then(|| match self.framing {
            Framing::Headers => {
                Frame::Malformed("the input ended inside a frame; check Content-Length")
            }
            Framing::Lines => line_frame(rest),
        }))
    }
}

impl Encoder<Bytes> for Codec {
    type Error = io::Error;

    fn encode(&mut self, message: Bytes, buffer: &mut BytesMut) -> io::Result<()> {
        if self.framing == Framing::Headers {
            buffer
                .extend_from_slice(format!("Content-Length: {}\r\n\r\n", message.len()).as_bytes());
        }
        buffer.extend_from_slice(&message);
        if self.framing == Framing::Lines {
            buffer.extend_from_slice(b"\n");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn decode(framing: Framing, input: &[u8], read_size: usize) -> io::Result<Vec<Frame>> {
        let (mut codec, mut buffer, mut frames) =
            (Codec::new(framing), BytesMut::new(), Vec::new());
        for read in input.chunks(read_size) {
            buffer.extend_from_slice(read);
            while let Some(frame) = codec.decode(&mut buffer)? {
                frames.push(frame);
            }
        }
        frames.extend(codec.decode_eof(&mut buffer)?);
        Ok(frames)
    }

    #[test]
    fn reading_goes_on_after_a_bad_header() {
        let input =
            b"Content-Length: many\r\n\r\n{\"a\":1}content-length:2\r\nContent-Type: x\r\n\r\n{}";
        let frames = decode(Framing::Headers, input, 7).unwrap();
        assert!(matches!(&frames[..], [Frame::Malformed(_), Frame::Message(body)] if body == "{}"));
    }

    #[test]
    fn a_huge_length_is_refused_before_its_body() {
        let error = decode(Framing::Headers, b"Content-Length: 99999999999999999999999\r\n", 99);
        assert!(error.unwrap_err().to_string().contains("64 MiB"));
    }

    #[test]
    fn an_overlong_header_reads_the_same_whole_and_in_pieces() {
        let input = format!("Content-Length: 2{}\r\n\r\n{{}}", " ".repeat(9000));
        let [whole, pieces] = [input.len(), 100]
            .map(|size| decode(Framing::Headers, input.as_bytes(), size).unwrap());
        assert_eq!(whole, pieces);
    }

    #[test]
    fn a_line_may_start_with_a_byte_order_mark() {
        let frames = decode(Framing::Lines, "\u{feff}{}".as_bytes(), 1).unwrap();
        assert_eq!(frames, [Frame::Message("{}".into())]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn messages_survive_any_split(texts in prop::collection::vec("[a猫🙂]{1,40}", 0..6), read_size in 1..9usize) {
            for framing in [Framing::Headers, Framing::Lines] {
                let mut stream = BytesMut::new();
                for text in &texts {
                    Codec::new(framing).encode(text.clone().into(), &mut stream).unwrap();
                }
                let received = decode(framing, &stream, read_size).unwrap().into_iter().map(|frame| match frame {
                    Frame::Message(bytes) => String::from_utf8(bytes.trim_ascii().to_vec()).unwrap(),
                    Frame::Malformed(reason) => reason.to_owned(),
                });
                prop_assert_eq!(&received.collect::<Vec<_>>(), &texts);
            }
        }
    }
}
