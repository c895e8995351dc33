//! Fuzzy completion of `@` mentions.

use std::cmp::Reverse;
use std::path::MAIN_SEPARATOR;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::events::AgentCreated;
use dsh_core::commands::Complete;
use dsh_core::files::{documents_of, secrets_of, shown_path};
use dsh_kernel::Context;
use dsh_protocol::session::{Completion, CompletionKind};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use tokio::task::spawn_blocking;

use super::mention::{DIAGNOSTICS, spell, unfinished};
use super::names::{Index, Names};

const OFFERED: usize = 50;

pub(super) fn register(ctx: &Context) -> Result<()> {
    let index = Arc::new(Index::default());
    let shared = index.clone();
    ctx.on_parallel(move |created: Arc<AgentCreated>| {
        let (index, agent) = (shared.clone(), created.agent.clone());
        // If it fails, the first completion says why.
        let prepare = async move { index.prepare(&agent).await.or(Ok(())) };
        std::future::ready(created.agent.ctx.spawn(prepare).map_err(Into::into))
    })?;
    Ok(ctx.on_serial(move |event: Arc<Complete>| complete(index.clone(), event))?)
}

async fn complete(index: Arc<Index>, event: Arc<Complete>) -> Result<Option<Vec<Completion>>> {
    let Complete { agent, typed } = &*event;
    let Some((at, query)) = unfinished(typed) else { return Ok(None) };
    let names = index.names(agent, query.is_empty()).await?;
    let owned = query.trim_start_matches("./").to_owned();
    let mut best = spawn_blocking(move || rank(&names, &owned)).await?;
    let documents = documents_of(agent);
    if let Some((path, _)) =
        documents.as_ref().filter(|_| query.is_empty()).and_then(|all| all.active())
    {
        let active = shown_path(agent, &path);
        best.retain(|name| *name != active);
        best.insert(0, active);
    }
    let is_secret = secrets_of(agent);
    best.retain(|name| !is_secret(&agent.session.cwd().join(name)));

    let start = typed[..at].encode_utf16().count();
    let item = |label: &str, kind, detail: &str| Completion {
        insert_text: spell(label),
        label: label.to_owned(),
        detail: detail.to_owned(),
        kind,
        start,
    };
    let file = |name: &String| match name.ends_with(MAIN_SEPARATOR) {
        true => item(name, CompletionKind::Folder, ""),
        false => item(name, CompletionKind::File, ""),
    };
    let mut items: Vec<_> = best.iter().map(file).collect();
    if DIAGNOSTICS.starts_with(query) {
        let place = if query.len() > 2 { 0 } else { items.len() };
        items.insert(
            place,
            item(DIAGNOSTICS, CompletionKind::Mention, "The editor's errors and warnings"),
        );
    }
    Ok(Some(items))
}

/// The best matches first: a match in the last part of a name counts twice, then shorter wins.
fn rank(names: &Names, query: &str) -> Vec<String> {
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut chars) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let mut score = |text: &str| pattern.score(Utf32Str::new(text, &mut chars), &mut matcher);
    let mut ranked = Vec::new();
    for name in names.iter() {
        let Some(whole) = score(name) else { continue };
        let last = name.trim_end_matches(MAIN_SEPARATOR).rsplit(MAIN_SEPARATOR).next();
        ranked.push((Reverse(whole + last.and_then(&mut score).unwrap_or(0)), name.len(), name));
    }
    if ranked.len() > OFFERED {
        ranked.select_nth_unstable(OFFERED);
        ranked.truncate(OFFERED);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., name)| name.to_owned()).collect()
}
