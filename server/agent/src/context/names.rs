//! The names of a workspace's files and folders, kept at hand where listing them takes long.

use std::collections::HashSet;
use std::path::{MAIN_SEPARATOR, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::files::{Actor, Disk, Fs, GlobQuery, Globbed, Walk, shown_path};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

/// A workspace of fewer files is listed afresh for each request.
const QUICK_FILES: usize = 2000;
const MAX_FILES: usize = 1_000_000;
/// A larger one is listed again in the background, if asked for after this long.
const MAX_AGE: Duration = Duration::from_secs(10);

/// Files and folders as the prompt spells them, each followed by a NUL. Folders end in a separator.
#[derive(Clone)]
pub(super) struct Names(Arc<str>);

impl Names {
    pub(super) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator('\0')
    }
}

#[derive(Clone, Copy)]
enum Source {
    /// With the buffers that were never saved.
    Fs,
    /// For a listing that nobody has asked for, which must wake no policy and no editor.
    Disk,
}

/// Remembers the large workspace that was last asked for.
#[derive(Default)]
pub(super) struct Index(Mutex<Option<Listing>>);

struct Listing {
    /// Whether the disk is local, and the roots on it.
    workspace: (bool, Vec<PathBuf>),
    listed: Instant,
    names: Arc<OnceCell<Names>>,
    /// Serves while `names` is being filled.
    older: Option<Names>,
}

impl Index {
    /// Starts the listing when a person joins the session, so that their first `@` need not wait.
    /// A home folder is too much to go through unasked.
    pub(super) async fn prepare(&self, agent: &Arc<Agent>) -> Result<()> {
        agent.audience().wait_for(|people| *people > 0).await?;
        let home = std::env::home_dir().unwrap_or_default();
        let is_home = agent.roots().iter().any(|root| home.starts_with(root));
        let workspace = (agent.ctx.require::<dyn Disk>()?.is_local(), agent.roots());
        let is_listed = self.0.lock().as_ref().is_some_and(|known| known.workspace == workspace);
        if workspace.0
            && !is_home
            && !is_listed
            && list(agent, QUICK_FILES, Source::Disk).await?.1 >= QUICK_FILES
        {
            self.refreshed(agent, workspace, Source::Disk)?;
        }
        Ok(())
    }

    /// With `any_will_do`, a large workspace's first listing is not waited for.
    pub(super) async fn names(&self, agent: &Arc<Agent>, any_will_do: bool) -> Result<Names> {
        let workspace = (agent.ctx.require::<dyn Disk>()?.is_local(), agent.roots());
        let is_listed = self.0.lock().as_ref().is_some_and(|known| {
            known.workspace == workspace && (known.names.initialized() || known.older.is_some())
        });
        let mut some = None;
        if !is_listed {
            let (names, files) = list(agent, QUICK_FILES, Source::Fs).await?;
            if files < QUICK_FILES {
                return Ok(names);
            }
            some = Some(names).filter(|_| any_will_do);
        }
        let (cell, older) = self.refreshed(agent, workspace, Source::Fs)?;
        match cell.get().cloned().or(older).or(some) {
            Some(names) => Ok(names),
            None => fill(&cell, agent, Source::Fs).await,
        }
    }

    /// The newest listing, begun now if it is due, and the one before it.
    fn refreshed(
        &self,
        agent: &Arc<Agent>,
        workspace: (bool, Vec<PathBuf>),
        source: Source,
    ) -> Result<(Arc<OnceCell<Names>>, Option<Names>)> {
        let mut slot = self.0.lock();
        let known = slot.take().filter(|known| known.workspace == workspace);
        let listing = slot.insert(match known {
            Some(known) if known.listed.elapsed() < MAX_AGE => known,
            known => {
                let (names, agent) = (Arc::new(OnceCell::new()), agent.clone());
                let (cell, ctx) = (names.clone(), agent.ctx.clone());
                ctx.spawn(async move { fill(&cell, &agent, source).await.map(drop) })?;
                let older = known.and_then(|known| known.names.get().cloned().or(known.older));
                Listing { workspace, listed: Instant::now(), names, older }
            }
        });
        listing.older.take_if(|_| listing.names.initialized());
        Ok((listing.names.clone(), listing.older.clone()))
    }
}

async fn fill(cell: &OnceCell<Names>, agent: &Arc<Agent>, source: Source) -> Result<Names> {
    cell.get_or_try_init(|| async { Ok(list(agent, MAX_FILES, source).await?.0) }).await.cloned()
}

/// The names, and how many of them are files.
async fn list(agent: &Arc<Agent>, limit: usize, source: Source) -> Result<(Names, usize)> {
    let walk = Walk { roots: agent.roots(), workspace: agent.roots(), ..Walk::default() };
    let query = GlobQuery { walk, limit, newest_first: false };
    let Globbed { paths, .. } = match source {
        Source::Fs => {
            agent.ctx.require::<dyn Fs>()?.glob(&Actor::Context(agent.clone()), query).await?
        }
        Source::Disk => agent.ctx.require::<dyn Disk>()?.glob(query).await?,
    };
    let (agent, files) = (agent.clone(), paths.len());
    let name_all = move || {
        let (roots, mut folders) = (agent.roots(), HashSet::new());
        let mut names = String::new();
        for path in &paths {
            names.extend([&*shown_path(&agent, path), "\0"]);
            let above =
                path.ancestors().skip(1).take_while(|folder| folders.insert(folder.as_os_str()));
            let inside = above.filter(|folder| {
                *folder != agent.session.cwd() && roots.iter().any(|root| folder.starts_with(root))
            });
            names.extend(
                inside.map(|folder| format!("{}{MAIN_SEPARATOR}\0", shown_path(&agent, folder))),
            );
        }
        Names(names.into())
    };
    Ok((spawn_blocking(name_all).await?, files))
}
