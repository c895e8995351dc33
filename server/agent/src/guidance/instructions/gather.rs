//! Turns the instruction files of some folders into one message.

use std::collections::{HashSet, VecDeque};

use dsh_core::agent::Agent;
use dsh_core::llm::Llm;
use dsh_core::text::{code_span, shorten};

use crate::guidance::shelf::{Place, Shelf};
use crate::guidance::tagged;

/// With imports, for one message.
const MAX_FILES: usize = 200;

/// The files among `candidates`, which go from broad to specific, and those that they import.
/// Past `max_bytes` the broadest give way.
pub(super) async fn gather(
    shelf: &Shelf<'_>,
    candidates: Vec<Place>,
    max_bytes: usize,
) -> Option<String> {
    let files = read_all(shelf, candidates).await;
    if files.is_empty() {
        return None;
    }
    // A byte for each token is about a quarter of the window.
    let budget = context_window(shelf.agent).map_or(max_bytes, |tokens| tokens.min(max_bytes));
    let (mut parts, mut room) = (Vec::new(), budget);
    for (place, text) in files.iter().rev() {
        let name = shelf.shown(place);
        if text.len() > room {
            shelf.agent.warn_once(&format!(
                "The instructions are over their limit of {budget} bytes, so {} is cut short.",
                code_span(&name)
            ));
        }
        let rest =
            if text.len() > room { "\n[Cut short. Read the file for the rest.]" } else { "" };
        parts.push(tagged(
            "instructions",
            "file",
            &name,
            &format!("{}{rest}", shorten(text, room)),
        ));
        room = room.saturating_sub(text.len());
    }
    parts.reverse();
    Some(parts.join("\n\n"))
}

fn context_window(agent: &Agent) -> Option<usize> {
    let llm = agent.ctx.lookup::<Llm>()?;
    llm.info(&agent.ctx, &llm.config_for(agent).ok()?).context_window?.try_into().ok()
}

async fn read_all(shelf: &Shelf<'_>, candidates: Vec<Place>) -> Vec<(Place, String)> {
    let mut waiting = VecDeque::from(shelf.existing(candidates).await);
    let (mut files, mut seen) = (Vec::<(Place, String)>::new(), HashSet::new());
    while let Some((place, _)) = waiting.pop_front().filter(|_| seen.len() < MAX_FILES) {
        if !seen.insert(place.clone()) {
            continue;
        }
        let text = match shelf.read(&place).await {
            Ok(text) => text.trim().to_owned(),
            Err(error) => {
                shelf.agent.warn_once(&shelf.skipped(&place, &error));
                continue;
            }
        };
        if text.is_empty() || files.iter().any(|(_, earlier)| *earlier == text) {
            continue;
        }
        let imports = text.lines().filter_map(|line| line.trim_end().strip_prefix('@'));
        let imports = imports.filter(|name| name.ends_with(".md")).take(MAX_FILES);
        let imports = imports.map(|name| place.folder().join(&name.replace('\\', "/"))).collect();
        shelf.existing(imports).await.into_iter().rev().for_each(|found| waiting.push_front(found));
        files.push((place, text));
    }
    files
}
