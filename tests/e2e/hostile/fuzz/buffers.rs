//! Positions, against a text held as UTF-16 units.

use dsh_core::files::{DocumentEvent, Documents, minimal_splices, position_at};
use dsh_protocol::editor::{Position, Range};
use ropey::Rope;

use super::{Mutator, cases};
use crate::support::*;

/// As LSP says: past the end of a line is that end. Inside a surrogate pair is before it.
fn offset_of(units: &[u16], position: Position) -> usize {
    let [return_, feed] = [b'\r', b'\n'].map(u16::from);
    let line_end = |from: usize| {
        (from..units.len()).find(|at| [return_, feed].contains(&units[*at])).unwrap_or(units.len())
    };
    let mut start = 0;
    for _ in 0..position.line {
        start = line_end(start);
        if start == units.len() {
            return start;
        }
        start += if units[start..].starts_with(&[return_, feed]) { 2 } else { 1 };
    }
    let at = line_end(start).min(start + position.character as usize);
    at - usize::from(units.get(at).is_some_and(|unit| (0xDC00..0xE000).contains(unit)))
}

fn replace(units: &mut Vec<u16>, range: Range, text: &str) {
    let (start, end) = (offset_of(units, range.start), offset_of(units, range.end));
    units.splice(start..end.max(start), text.encode_utf16());
}

/// Now and then long enough to span several of a rope's pieces.
fn text(mutator: &mut Mutator) -> String {
    let length = mutator.pick(&[4, 4, 40, 2000]);
    (0..mutator.usize(..length))
        .map(|_| mutator.pick(&['a', 'é', '🙂', '\r', '\n', '\u{2028}']))
        .collect()
}

fn position(mutator: &mut Mutator) -> Position {
    let [line, character] =
        [mutator.pick(&[3, 3, 20, 500, u32::MAX]), mutator.pick(&[3, 9, u32::MAX])];
    Position { line: mutator.u32(..=line), character: mutator.u32(..=character) }
}

#[tokio::test]
async fn any_range_from_an_editor_changes_the_buffer_as_lsp_says() -> Result<()> {
    let scene = Scene::new([]).await?;
    let (app, _) = scene.boot("", Vec::new()).await?;
    let (documents, uri) = (app.ctx.require::<dyn Documents>()?, scene.uri("a.txt"));
    for mut mutator in cases(200) {
        let opened = text(&mut mutator);
        let mut units: Vec<_> = opened.encode_utf16().collect();
        documents.sync(&uri, DocumentEvent::Opened { version: 0, text: opened });
        for version in 1..10 {
            let range = Range { start: position(&mut mutator), end: position(&mut mutator) };
            let typed = text(&mut mutator);
            replace(&mut units, range, &typed);

            let changes = vec![(Some(range), typed)];
            documents.sync(&uri, DocumentEvent::Changed { version, changes });

            let buffer = documents.buffer(&scene.path("a.txt")).context("no buffer")?;
            assert_eq!(buffer.text.to_string(), String::from_utf16(&units)?, "{range:?}");
        }
    }
    app.stop().await;
    Ok(())
}

#[test]
fn the_ranges_sent_to_an_editor_give_the_new_text() -> Result<()> {
    for mut mutator in cases(300) {
        let old = text(&mut mutator);
        let (new, rope) = (mutator.damage_text(&old), Rope::from_str(&old));
        let before: Vec<_> = old.encode_utf16().collect();
        let mut units = before.clone();
        for splice in minimal_splices(&old, &new).iter().rev() {
            let [start, end] = [splice.range.start, splice.range.end]
                .map(|byte| offset_of(&before, position_at(&rope, byte)));
            units.splice(start..end, splice.text.encode_utf16());
        }
        assert_eq!(String::from_utf16(&units)?, new);
    }
    Ok(())
}
