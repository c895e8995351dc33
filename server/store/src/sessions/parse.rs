//! Reads a log, up to a torn tail or to damage.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::session::{StoredSession, in_parts};
use dsh_core::{Failure, fail};
use dsh_protocol::events::{BUILT_IN_TYPES, LOG_VERSION, SessionEvent, SessionHeader};
use serde::Deserialize;

use super::store::Place;

const BYTES_PER_THREAD: usize = 512 << 10;
const BUFFER_BYTES: usize = 64 << 10;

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
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, File::open(&place.log)?);
    let mut offset = reader.seek(SeekFrom::Start(bytes.start - 1))?;
    offset += reader.skip_until(b'\n')? as u64;
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    while offset < bytes.end && reader.read_until(b'\n', &mut line)? > 0 {
        let (length, has_line_break) = (line.len() as u64, line.ends_with(b"\n"));
        lines.push(Line { length, has_line_break, entry: parse_entry(&line) });
        offset += length;
        line.clear();
    }
    Ok(lines)
}

fn parse_entry(line: &[u8]) -> Entry {
    match str::from_utf8(line).map(|line| serde_json::from_str::<SessionEvent>(line.trim_end())) {
        Ok(Ok(event)) => Entry::Event(event.seq, Arc::new(with_shared_type(event))),
        _ if line.trim_ascii().is_empty() => Entry::Blank,
        Ok(Err(error)) => Entry::Invalid { column: error.column() },
        Err(error) => Entry::Invalid { column: error.valid_up_to() + 1 },
    }
}

/// Every pass over a log compares types, which is much quicker if they are not scattered in memory.
fn with_shared_type(mut event: SessionEvent) -> SessionEvent {
    if let Some(known) = BUILT_IN_TYPES.iter().find(|known| **known == event.kind) {
        event.kind = (*known).into();
    }
    event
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
