//! Reads a log, up to a torn tail or to damage.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::session::{StoredSession, expect_allocations, in_parts};
use dsh_core::{Failure, fail};
use dsh_protocol::events::{LOG_VERSION, SessionEvent, SessionHeader};
use memchr::{memchr_iter, memrchr};
use serde::Deserialize;

use super::store::Place;

const BYTES_PER_THREAD: usize = 512 << 10;
/// Small enough to be parsed while it is in the cache.
const BLOCK_BYTES: u64 = 256 << 10;

pub(super) struct Parsed {
    pub(super) stored: StoredSession,
    pub(super) end: End,
}

/// Where the last whole entry ends.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) offset: u64,
    pub(super) has_line_break: bool,
}

struct Line {
    length: u64,
    has_line_break: bool,
    entry: Entry,
}

enum Entry {
    /// With its seq at hand, since each look into an event is a cache miss.
    Event(u64, Arc<SessionEvent>),
    Blank,
    Invalid {
        column: usize,
    },
}

pub(super) fn read(place: &Place) -> Result<Parsed> {
    let (header, mut end, length) = read_header(place)?;
    let body = end.offset as usize;
    let parts = in_parts((length as usize).saturating_sub(body), BYTES_PER_THREAD, |part| {
        read_lines(place, (body + part.start) as u64..(body + part.end) as u64)
    });
    let parts = parts.into_iter().collect::<io::Result<Vec<_>>>();
    let parts = parts.map_err(|error| place.cannot_open("read", error))?;
    let (mut events, mut damage) = (Vec::new(), None);
    for (Line { length, has_line_break, entry }, number) in parts.into_iter().flatten().zip(2..) {
        let problem = match entry {
            Entry::Blank => None,
            Entry::Event(seq, event) if seq == events.len() as u64 => {
                events.push(event);
                None
            }
            Entry::Event(seq, _) => Some(format!("it holds event {seq}")),
            Entry::Invalid { .. } if !has_line_break => break,
            Entry::Invalid { column } => Some(format!("it is not valid at column {column}")),
        };
        if let Some(problem) = problem {
            damage = Some(damaged(place, number, events.len(), &problem));
            break;
        }
        end = End { offset: end.offset + length, has_line_break };
    }
    Ok(Parsed { stored: StoredSession { header, events, damage }, end })
}

/// The header, where it ends, and the length of the file.
pub(super) fn read_header(place: &Place) -> Result<(SessionHeader, End, u64)> {
    let mut line = Vec::new();
    let length = File::open(&place.log).and_then(|file| {
        BufReader::with_capacity(512, &file).read_until(b'\n', &mut line)?;
        Ok(file.metadata()?.len())
    });
    let length = length.map_err(|error| place.cannot_open("read", error))?;
    let end = End { offset: line.len() as u64, has_line_break: line.ends_with(b"\n") };
    Ok((parse_header(place, &line)?, end, length))
}

/// The lines that begin within `bytes`, which start somewhere after the header.
fn read_lines(place: &Place, bytes: Range<u64>) -> io::Result<Vec<Line>> {
    let mut reader = BufReader::new(File::open(&place.log)?);
    let mut offset = reader.seek(SeekFrom::Start(bytes.start - 1))?;
    offset += reader.skip_until(b'\n')? as u64;
    expect_allocations((bytes.end - bytes.start) as usize);
    let mut lines = Vec::new();
    while offset < bytes.end {
        let block = read_block(&mut reader, BLOCK_BYTES.min(bytes.end - offset))?;
        if block.is_empty() {
            break;
        }
        offset += block.len() as u64;
        split(block, &mut lines);
    }
    Ok(lines)
}

/// The whole lines that begin within the next `length` bytes.
fn read_block(reader: &mut impl BufRead, length: u64) -> io::Result<Vec<u8>> {
    let mut block = Vec::with_capacity(length as usize);
    #[cfg(target_os = "linux")]
    map_at_once(&mut block);
    reader.take(length).read_to_end(&mut block)?;
    if !block.ends_with(b"\n") {
        let mut rest = Vec::new();
        reader.read_until(b'\n', &mut rest)?;
        block.reserve_exact(rest.len());
        block.append(&mut rest);
    }
    Ok(block)
}

/// One call costs half as much as a fault for each page. Kernels before 5.14 refuse it.
#[cfg(target_os = "linux")]
fn map_at_once(block: &mut Vec<u8>) {
    use rustix::mm::{Advice, madvise};
    let (room, page) = (block.spare_capacity_mut(), rustix::param::page_size());
    let skipped = room.as_ptr().align_offset(page).min(room.len());
    let pages = &mut room[skipped..];
    let length = pages.len() / page * page;
    // SAFETY: the pages lie within the block's own allocation, and this advice changes no byte.
    unsafe { madvise(pages.as_mut_ptr().cast(), length, Advice::LinuxPopulateWrite) }.ok();
}

/// Stops after a line that is not UTF-8, as nothing after it counts.
fn split(block: Vec<u8>, lines: &mut Vec<Line>) {
    let block = match String::from_utf8(block) {
        Ok(block) => Arc::new(block),
        Err(error) => {
            let (flaw, mut whole) = (error.utf8_error().valid_up_to(), error.into_bytes());
            let start = memrchr(b'\n', &whole[..flaw]).map_or(0, |end| end + 1);
            let rest = whole.split_off(start);
            if !whole.is_empty() {
                split(whole, lines);
            }
            let entry = Entry::Invalid { column: flaw - start + 1 };
            let (length, has_line_break) = (rest.len() as u64, rest.contains(&b'\n'));
            return lines.push(Line { length, has_line_break, entry });
        }
    };
    let mut start = 0;
    let ends = memchr_iter(b'\n', block.as_bytes()).map(|index| index + 1);
    for end in ends.chain((!block.ends_with('\n')).then_some(block.len())) {
        let (length, has_line_break) = ((end - start) as u64, block[..end].ends_with('\n'));
        let entry = match SessionEvent::from_line(&block, start..end) {
            Ok(event) => Entry::Event(event.seq, Arc::new(event)),
            Err(_) if block[start..end].trim_ascii().is_empty() => Entry::Blank,
            Err(error) => Entry::Invalid { column: error.column() },
        };
        lines.push(Line { length, has_line_break, entry });
        start = end;
    }
}

fn parse_header(place: &Place, line: &[u8]) -> Result<SessionHeader> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let (line, path) = (line.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(line), place.log.display());
    let invalid = |error| {
        fail!(
            "SESSION_DAMAGED",
            "line 1 of {path} is not a session header ({error}); mend that line, or delete the session"
        )
    };
    let Versioned { version } = serde_json::from_slice(line).map_err(invalid)?;
    if version != LOG_VERSION {
        return Err(fail!(
            "UNSUPPORTED_VERSION",
            "{path} has format version {version}, and this dsh reads version {LOG_VERSION}; upgrade dsh"
        ));
    }
    // The file's name is the id, so that a copied or renamed log is a session of its own.
    Ok(SessionHeader { id: place.id.clone(), ..serde_json::from_slice(line).map_err(invalid)? })
}

fn damaged(place: &Place, line: usize, seq: usize, problem: &str) -> Failure {
    let message = format!(
        "line {line} of {} should hold event {seq}, but {problem}. The file is left as it is; `dsh sessions fork {}` copies the turns before that line into a new session",
        place.log.display(),
        place.id
    );
    Failure::new("SESSION_DAMAGED", message)
}
