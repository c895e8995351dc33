//! Fuzzy completion of `@` mentions.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{MAIN_SEPARATOR, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::commands::Complete;
use dsh_core::files::{Actor, Disk, Fs, GlobQuery, Walk, documents_of, shown_path};
use dsh_kernel::Context;
use dsh_protocol::session::{Completion, CompletionKind};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::mention::{DIAGNOSTICS, spell, unfinished};
use super::secrets;

const OFFERED: usize = 50;
/// A workspace of fewer files is listed afresh for each request.
const QUICK_FILES: usize = 2000;
const MAX_FILES: usize = 1_000_000;
/// A larger one is listed again in the background, if asked for after this long.
const MAX_AGE: Duration = Duration::from_secs(10);

/// Files and folders as the prompt spells them. Folders end in a separator.
type Names = Arc<Vec<String>>;

/// The names in one large workspace.
struct Index {
    /// Whether the disk is local, and the roots on it.
    workspace: (bool, Vec<PathBuf>),
    listed: Instant,
    names: Arc<OnceCell<Names>>,
    /// Serves while `names` is being filled.
    older: Option<Names>,
}

pub(super) fn register(ctx: &Context) -> Result<()> {
    let index = Arc::new(Mutex::new(None));
    Ok(ctx.on_serial(move |event: Arc<Complete>| complete(index.clone(), event))?)
}

async fn complete(
    index: Arc<Mutex<Option<Index>>>,
    event: Arc<Complete>,
) -> Result<Option<Vec<Completion>>> {
    let Complete { agent, typed } = &*event;
    let Some((at, query)) = unfinished(typed) else { return Ok(None) };
    let names = names(&index, agent, query.is_empty()).await?;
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
    let is_secret = secrets(agent);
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

/// With `any_will_do`, a large workspace's first listing is not waited for.
async fn names(
    index: &Mutex<Option<Index>>,
    agent: &Arc<Agent>,
    any_will_do: bool,
) -> Result<Names> {
    let workspace = (agent.ctx.require::<dyn Disk>()?.is_local(), agent.roots());
    let is_known = index.lock().as_ref().is_some_and(|index| index.workspace == workspace);
    let mut some = None;
    if !is_known {
        let (names, files) = list(agent, QUICK_FILES).await?;
        if files < QUICK_FILES {
            return Ok(names);
        }
        some = Some(names);
    }
    let (cell, ready) = {
        let mut slot = index.lock();
        let known = slot.take().filter(|index| index.workspace == workspace);
        let index = slot.insert(match known {
            Some(index) if index.listed.elapsed() < MAX_AGE => index,
            known => {
                let (names, agent) = (Arc::new(OnceCell::new()), agent.clone());
                let (cell, ctx) = (names.clone(), agent.ctx.clone());
                ctx.spawn(async move { fill(&cell, &agent).await.map(drop) })?;
                let older = known.and_then(|index| index.names.get().cloned().or(index.older));
                Index { workspace, listed: Instant::now(), names, older }
            }
        });
        if index.names.initialized() {
            index.older = None;
        }
        (index.names.clone(), index.older.clone())
    };
    match ready.or(some.filter(|_| any_will_do)) {
        Some(names) => Ok(names),
        None => fill(&cell, agent).await,
    }
}

async fn fill(cell: &OnceCell<Names>, agent: &Arc<Agent>) -> Result<Names> {
    cell.get_or_try_init(|| async { Ok(list(agent, MAX_FILES).await?.0) }).await.cloned()
}

/// The names, and how many of them are files.
async fn list(agent: &Arc<Agent>, limit: usize) -> Result<(Names, usize)> {
    let walk = Walk { roots: agent.roots(), ..Walk::default() };
    let (actor, query) =
        (Actor::Context(agent.clone()), GlobQuery { walk, limit, newest_first: false });
    let paths = agent.ctx.require::<dyn Fs>()?.glob(&actor, query).await?.paths;
    let (agent, files) = (agent.clone(), paths.len());
    let name_all = move || {
        let (roots, mut folders) = (agent.roots(), HashSet::new());
        let mut names: Vec<_> = paths.iter().map(|path| shown_path(&agent, path)).collect();
        for path in &paths {
            let above =
                path.ancestors().skip(1).take_while(|folder| folders.insert(folder.as_os_str()));
            let inside = above.filter(|folder| {
                *folder != agent.session.cwd() && roots.iter().any(|root| folder.starts_with(root))
            });
            names.extend(
                inside.map(|folder| format!("{}{MAIN_SEPARATOR}", shown_path(&agent, folder))),
            );
        }
        Arc::new(names)
    };
    Ok((spawn_blocking(name_all).await?, files))
}

/// The best matches first: a match in the last part of a name counts twice, then shorter wins.
fn rank(names: &[String], query: &str) -> Vec<String> {
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut chars) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let mut score = |text: &str| pattern.score(Utf32Str::new(text, &mut chars), &mut matcher);
    let mut ranked = Vec::new();
    for name in names {
        let Some(whole) = score(name) else { continue };
        let last = name.trim_end_matches(MAIN_SEPARATOR).rsplit(MAIN_SEPARATOR).next();
        ranked.push((Reverse(whole + last.and_then(&mut score).unwrap_or(0)), name.len(), name));
    }
    if ranked.len() > OFFERED {
        ranked.select_nth_unstable(OFFERED);
        ranked.truncate(OFFERED);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., name)| name.clone()).collect()
}
