//! Reads the bytes of a log, up to a torn tail or to damage.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::session::StoredSession;
use dsh_core::{Failure, fail};
use dsh_protocol::events::{LOG_VERSION, SessionEvent, SessionHeader};
use serde::Deserialize;

use super::store::Place;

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

pub(super) fn parse(place: &Place, bytes: &[u8]) -> Result<Parsed> {
    let mut lines = lines(bytes);
    let first = lines.next().unwrap_or_default();
    let header = parse_header(place, first)?;
    let (mut events, mut damage, mut offset) = (Vec::new(), None, first.len());
    for (line, number) in lines.zip(2..) {
        if !line.trim_ascii().is_empty() {
            let problem = match serde_json::from_slice::<SessionEvent>(line) {
                Ok(event) if event.seq == events.len() as u64 => {
                    events.push(Arc::new(event));
                    None
                }
                Ok(event) => Some(format!("it holds event {}", event.seq)),
                Err(_) if !line.ends_with(b"\n") => break,
                Err(error) => Some(format!("it is not valid at column {}", error.column())),
            };
            if let Some(problem) = problem {
                damage = Some(damaged(place, number, events.len(), &problem));
                break;
            }
        }
        offset += line.len();
    }
    let end = End { offset: offset as u64, has_line_break: bytes[..offset].ends_with(b"\n") };
    Ok(Parsed { stored: StoredSession { header, events, damage }, end })
}

/// Each with its line break.
fn lines(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = memchr::memchr(b'\n', rest).map_or(rest.len(), |index| index + 1);
        rest.split_off(..length).filter(|line| !line.is_empty())
    })
}

pub(super) fn parse_header(place: &Place, line: &[u8]) -> Result<SessionHeader> {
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
