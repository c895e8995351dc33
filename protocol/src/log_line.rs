//! Turns one line of a log into an event.

use std::ops::Range;
use std::sync::Arc;

use jiter::{Jiter, NumberInt};

use crate::RawJson;
use crate::events::{SessionEvent, SurfaceOp, built_in_type};

impl SessionEvent {
    /// The event may hold on to `block`, of which `line` is a part.
    pub fn from_line(block: &Arc<String>, line: Range<usize>) -> serde_json::Result<Self> {
        let text = block[line.clone()].trim_end();
        let quick = as_written(block, line.start..line.start + text.len());
        quick.map_or_else(|| serde_json::from_str(text), Ok)
    }
}

/// Reads a line whose fields are in the order that dsh writes them, twice as fast as serde
/// does: it checks `data` with SIMD, and copies nothing. serde judges every other line.
fn as_written(block: &Arc<String>, line: Range<usize>) -> Option<SessionEvent> {
    let mut json = Jiter::new(block[line.clone()].as_bytes());
    let number = |json: &mut Jiter| match json.next_int().ok()? {
        NumberInt::Int(number) => u64::try_from(number).ok(),
        NumberInt::BigInt(_) => None,
    };
    let expect = |json: &mut Jiter, key| (json.next_key().ok()? == Some(key)).then_some(());
    let span = |json: &mut Jiter| {
        let first = json.peek().ok()?;
        let start = json.current_index();
        json.known_skip(first).ok()?;
        Some(line.start + start..line.start + json.current_index())
    };

    (json.next_object().ok()? == Some("seq")).then_some(())?;
    let seq = number(&mut json)?;
    expect(&mut json, "time")?;
    let time = number(&mut json)?;
    expect(&mut json, "type")?;
    let kind = json.next_str().ok()?;
    let kind = built_in_type(kind).map_or_else(|| kind.to_owned().into(), Into::into);
    expect(&mut json, "data")?;
    let data = RawJson::within(block, span(&mut json)?);
    let (mut ignorable, mut surface_op) = (false, None);
    while let Some(key) = json.next_key().ok()? {
        match key {
            "ignorable" if !ignorable => ignorable = json.next_bool().ok().filter(|is| *is)?,
            "surfaceOp" if surface_op.is_none() => {
                surface_op = Some(match &block[span(&mut json)?] {
                    r#"{"op":"append"}"# => SurfaceOp::Append,
                    other => serde_json::from_str(other).ok()?,
                });
            }
            _ => return None,
        }
    }
    json.finish().ok()?;
    Some(SessionEvent { seq, time, kind, data, ignorable, surface_op })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LINES: [&str; 3] = [
        r#"{"seq":7,"time":18,"type":"turn/start","data":{"turn":1}}"#,
        r#"{"seq":0,"time":0,"type":"user/message","data":["é\n\u00e9\ud83d\ude00",-1.5e3,null],"surfaceOp":{"op":"append"}}"#,
        r#"{"seq":1,"time":2,"type":"a/b","data": "" ,"ignorable":true,"surfaceOp":{"op":"replace","start":1,"end":2}}"#,
    ];

    fn both_readings(line: &str) -> (Option<String>, Option<String>) {
        let block = Arc::new(format!("é\n{line}\n"));
        let written = |event: SessionEvent| serde_json::to_string(&event).unwrap();
        let quick = as_written(&block, 3..3 + line.len());
        (quick.map(written), serde_json::from_str(line).ok().map(written))
    }

    #[test]
    fn what_dsh_writes_is_read_the_quick_way() {
        for line in LINES {
            let (_, written) = both_readings(line);
            assert_eq!(both_readings(written.as_ref().unwrap()).0, written);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_quick_way_accepts_nothing_that_serde_reads_otherwise(
            line in prop::sample::select(&LINES[..]),
            at: prop::sample::Index,
            removed in 0..3_usize,
            inserted in r#"[\]\[{}",:\\u0-9eE.+ \t\x01xN-]{0,2}"#,
        ) {
            let mut line: Vec<_> = line.chars().collect();
            let at = at.index(line.len());
            line.splice(at..(at + removed).min(line.len()), inserted.chars());
            let (quick, plain) = both_readings(&String::from_iter(line));
            prop_assert!(quick.is_none() || quick == plain, "{quick:?} {plain:?}");
        }
    }
}
