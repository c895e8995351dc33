//! `ctx.fs`: the disk of an agent's world, with the editor's buffers laid over it if it is local.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Instant;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::files::{
    Actor, Change, Changed, Disk, Excerpt, Expect, FileChanged, FileObserved, FileText, Fs,
    FsAccess, FsIntent, GlobQuery, Globbed, GrepQuery, Grepped, MAX_EDIT_BYTES, Plan, RawFile,
    WHOLE_READ_BYTES, Walk, Window, WriteOptions, secrets_of, shown_path,
};
use dsh_core::{fail, failure_of};
use dsh_kernel::{Context, Plugin};
use encoding_rs::{Encoding, UTF_8};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::OwnedMutexGuard;

use super::around_commands;
use super::change::Draft;
use super::codec::is_binary;
use super::documents::Buffers;
use super::sight::{Place, Sight, Standing};
use super::window::excerpt_of;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// The encoding of files that have no BOM, such as `gbk` or `windows-1252`. Default: UTF-8.
    encoding: Option<String>,
}

/// Reads, changes and searches files as the user sees them.
pub(super) struct Files {
    encoding: &'static Encoding,
    locks: Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>,
}

impl Plugin for Files {
    const NAME: &'static str = "fs";
    const PROVIDES: &'static [&'static str] = &["fs"];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let label = config.encoding.as_deref().unwrap_or("utf-8");
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).with_context(|| {
            format!(
                "`{label}` is not an encoding; use a label such as gbk, shift_jis or windows-1252"
            )
        })?;
        let files = Arc::new(Self { encoding, locks: Mutex::default() });
        around_commands::register(ctx, files.clone())?;
        Ok(ctx.provide::<dyn Fs>(files)?)
    }
}

impl Files {
    pub(super) fn place<'a>(&self, agent: &'a Agent, path: &'a Path) -> Result<Place<'a>> {
        let (disk, buffers) = (agent.ctx.require()?, buffers_of(agent));
        Ok(Place { agent, path, disk, buffers, encoding: self.encoding })
    }

    pub(super) async fn lock(&self, path: &Path) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.locks.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(path).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(path.to_owned(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    async fn look(&self, place: &Place<'_>) -> Result<Sight> {
        let _lock = self.lock(place.path).await;
        place.look_at_text().await
    }

    /// Checks the roots of a search, and lays the unsaved buffers over them.
    async fn prepare(&self, actor: &Actor, walk: &mut Walk) -> Result<()> {
        let agent = actor.agent();
        let (disk, buffers) = (agent.ctx.require::<dyn Disk>()?, buffers_of(agent));
        for path in buffers.map(|buffers| buffers.paths()).unwrap_or_default() {
            let place = self.place(agent, &path)?;
            if walk.roots.iter().any(|root| path.starts_with(root))
                && place.open().is_some_and(|open| open.document.may_be_unsaved())
                && let Ok(sight) = self.look(&place).await
                && let Some(file) = sight.file.filter(|_| sight.standing != Standing::Saved)
            {
                walk.unsaved.push((path.clone(), file.text.to_string()));
            }
        }
        walk.workspace = agent.roots();
        for root in &walk.roots {
            ask_access(actor, root, None).await?;
        }
        if let [root] = &walk.roots[..]
            && walk.unsaved.is_empty()
            && disk.stat(root).await?.is_none()
        {
            return Err(fail!(
                "FS_NOT_FOUND",
                "there is no file or folder {}.",
                shown_path(agent, root)
            ));
        }
        Ok(())
    }
}

pub(super) fn buffers_of(agent: &Agent) -> Option<Arc<Buffers>> {
    agent.ctx.lookup::<dyn Disk>().filter(|disk| disk.is_local())?;
    agent.ctx.lookup()
}

async fn ask_access(actor: &Actor, path: &Path, diff: Option<String>) -> Result<()> {
    if matches!(actor, Actor::User(_)) {
        return Ok(());
    }
    let event = FsAccess { actor: actor.clone(), path: path.to_owned(), diff };
    actor.agent().ctx.waterfall(event, |_| async { Ok(()) }).await
}

async fn make_draft(
    actor: &Actor,
    path: &Path,
    sight: &Sight,
    plan: &mut Plan<'_>,
) -> Result<Draft> {
    let current = sight.file.as_ref().map(|file| file.text.clone());
    let planned = plan(sight.file.as_ref()).map(Arc::new);
    let change = planned.as_ref().map_or_else(|_| Arc::new(Change::Keep), Arc::clone);
    let intent =
        FsIntent { actor: actor.clone(), path: path.to_owned(), current: current.clone(), change };
    actor.agent().ctx.waterfall(intent, |_| async { Ok(()) }).await?;
    Draft::new(current, &*planned?)
}

#[async_trait]
impl Fs for Files {
    async fn resolve(&self, agent: &Agent, path: &str) -> Result<PathBuf> {
        if path.is_empty() || path.contains('\0') {
            return Err(fail!("INVALID_ARGS", "{path:?} is not a path."));
        }
        let path = Path::new(path);
        let path =
            if path.starts_with("~") { path.to_owned() } else { agent.session.cwd().join(path) };
        agent.ctx.require::<dyn Disk>()?.canonicalize(&path).await
    }

    async fn read_text(&self, actor: &Actor, path: &Path) -> Result<Option<String>> {
        Ok(self.load(actor, path).await?.map(|file| file.text.to_string()))
    }

    async fn read_bytes(&self, actor: &Actor, path: &Path, limit: u64) -> Result<Vec<u8>> {
        ask_access(actor, path, None).await?;
        let place = self.place(actor.agent(), path)?;
        place.bytes(place.stat().await?.ok_or_else(|| place.not_found())?, limit).await
    }

    async fn load(&self, actor: &Actor, path: &Path) -> Result<Option<FileText>> {
        ask_access(actor, path, None).await?;
        Ok(self.look(&self.place(actor.agent(), path)?).await?.file)
    }

    async fn read_lines(&self, actor: &Actor, path: &Path, window: Window) -> Result<Excerpt> {
        ask_access(actor, path, None).await?;
        let place = self.place(actor.agent(), path)?;
        let whole = if place.open().is_some() { MAX_EDIT_BYTES } else { WHOLE_READ_BYTES };
        let (excerpt, text) = match place.stat().await? {
            Some(stat) if stat.size > whole => (place.stream_excerpt(window).await?, None),
            _ => {
                let sight = self.look(&place).await?;
                let notes = sight.notes();
                let text = sight.file.ok_or_else(|| place.not_found())?.text;
                (Excerpt { notes, ..excerpt_of(&text, window) }, Some(text))
            }
        };
        let start = window.first.saturating_sub(1);
        let lines = start..start + excerpt.first_cut.unwrap_or(excerpt.lines.len()) as u64;
        place.agent.ctx.emit(&FileObserved {
            actor: actor.clone(),
            path: path.to_owned(),
            text,
            lines,
        });
        Ok(excerpt)
    }

    async fn change(&self, actor: &Actor, path: &Path, plan: &mut Plan<'_>) -> Result<Changed> {
        let place = self.place(actor.agent(), path)?;
        let (mut started, mut is_allowed) = (Instant::now(), matches!(actor, Actor::User(_)));
        loop {
            place.ensure_patience(started)?;
            let mut lock = self.lock(path).await;
            let sight = place.look_at_text().await?;
            let mut draft = match make_draft(actor, path, &sight, plan).await {
                Ok(draft) if draft.is_empty() => return Ok(draft.changed),
                Ok(draft) => draft,
                Err(error) => {
                    drop(lock);
                    // Any other error may quote the file.
                    if failure_of(&error).code != "FS_NOT_OBSERVED" {
                        ask_access(actor, path, None).await?;
                    }
                    return Err(error);
                }
            };
            if !is_allowed {
                // The user may take minutes over an approval, and work on the file meanwhile.
                drop(lock);
                ask_access(actor, path, Some(draft.changed.diff.clone())).await?;
                (started, is_allowed, lock) = (Instant::now(), true, self.lock(path).await);
                if !place.is_as_seen(&sight).await? {
                    continue;
                }
            }
            if matches!(actor, Actor::Tool(call) if call.cancel.is_cancelled()) {
                return Err(fail!(
                    "ABORTED",
                    "the turn was stopped before {} was changed.",
                    place.name()
                ));
            }
            if place.land(actor, &sight, &mut draft).await? {
                let (before, after) = (draft.changed.before.clone(), draft.changed.after.clone());
                let event =
                    FileChanged { actor: actor.clone(), path: path.to_owned(), before, after };
                if let Err(error) = place.agent.ctx.parallel(event).await {
                    tracing::error!("a listener of `fs/changed` failed: {error:#}");
                }
                drop(lock);
                return Ok(draft.changed);
            }
        }
    }

    async fn restore(
        &self,
        actor: &Actor,
        path: &Path,
        expect: &Expect<'_>,
        content: Option<RawFile>,
    ) -> Result<bool> {
        ask_access(actor, path, Some(String::new())).await?;
        let place = self.place(actor.agent(), path)?;
        let _lock = self.lock(path).await;
        let sight = place.look().await?;
        if sight.standing != Standing::Saved
            || !expect(sight.disk.as_ref().map(|disk| &*disk.bytes))
        {
            return Ok(false);
        }
        let is_done = match content {
            Some(RawFile { bytes, mode }) => {
                place.disk.write(path, bytes, WriteOptions { expected: sight.stat, mode }).await?
            }
            None => place.disk.remove(path).await.map(|()| true)?,
        };
        if is_done && sight.open.is_some() {
            place.look().await.ok();
        }
        Ok(is_done)
    }

    fn decode(&self, bytes: &[u8]) -> Option<FileText> {
        let (text, _, lossy) = self.encoding.decode(bytes);
        (!is_binary(&text)).then(|| FileText { text: text.into(), version: None, lossy })
    }

    async fn glob(&self, actor: &Actor, mut query: GlobQuery) -> Result<Globbed> {
        self.prepare(actor, &mut query.walk).await?;
        actor.agent().ctx.require::<dyn Disk>()?.glob(query).await
    }

    async fn grep(&self, actor: &Actor, mut query: GrepQuery) -> Result<Grepped> {
        let agent = actor.agent();
        self.prepare(actor, &mut query.walk).await?;
        query.encoding = (self.encoding != UTF_8).then(|| self.encoding.name().to_owned());
        let allowed = query.walk.roots.clone();
        let mut found = agent.ctx.require::<dyn Disk>()?.grep(query).await?;
        let is_secret = secrets_of(agent);
        found.files.retain(|file| allowed.contains(&file.path) || !is_secret(&file.path));
        Ok(found)
    }
}
