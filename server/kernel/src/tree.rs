//! Mounts composed rows, and follows their changes.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;
use serde_json::Value;

use crate::compose::{Isolation, Row, Substitutions};
use crate::context::unique_id;
use crate::problems::{RowError, problems};
use crate::{Catalog, Context, Fiber, FiberState, PluginEntry, suggest};

pub struct Tree {
    ctx: Context,
    catalog: Catalog,
    substitutions: Substitutions,
    /// Keeps this tree's private realms apart from another's.
    id: u64,
    mounted: Vec<(Planned, Arc<Fiber>)>,
}

/// An enabled row, with all that decides whether a running instance can stay.
#[derive(Clone)]
struct Planned {
    id: String,
    plugin: PluginEntry,
    config: Value,
    inject: Vec<String>,
    parent: Context,
}

impl PartialEq for Planned {
    fn eq(&self, other: &Self) -> bool {
        (&self.id, self.plugin.name, &self.config) == (&other.id, other.plugin.name, &other.config)
            && (&self.inject, &self.parent.0.realms) == (&other.inject, &other.parent.0.realms)
    }
}

impl Tree {
    /// Mounts every enabled row under `parent` and waits until all are active. If one cannot be,
    /// unmounts them all and names each culprit.
    pub async fn boot(
        parent: &Context,
        catalog: &Catalog,
        rows: &[Row],
        substitutions: &Substitutions,
    ) -> Result<Self> {
        let (ctx, catalog, substitutions) =
            (parent.child("the plugin tree")?, catalog.clone(), substitutions.clone());
        let mut tree = Self { ctx, catalog, substitutions, id: unique_id(), mounted: Vec::new() };
        if let Err(error) = tree.update(rows).await {
            tree.dispose().await;
            return Err(error);
        }
        Ok(tree)
    }

    /// Checks `rows`, and returns the id and plugin of each that an update would stop or start.
    pub fn changes(&self, rows: &[Row]) -> Result<Vec<(String, &'static str)>> {
        let (old, new) = (self.current(), self.plan(&self.ctx, rows)?);
        let stopped = old.iter().filter(|row| !new.contains(row));
        let started = new.iter().filter(|row| !old.contains(row));
        Ok(stopped.chain(started).map(|row| (row.id.clone(), row.plugin.name)).collect())
    }

    /// Restarts only the rows that differ, and their dependents. On failure the old rows return.
    pub async fn update(&mut self, rows: &[Row]) -> Result<()> {
        let (last_good, wanted) = (self.current(), self.plan(&self.ctx, rows)?);
        self.switch_to(wanted).await?;
        let states = self.settled().await;
        let Some(error) = problems(&self.fibers(), states, &self.catalog) else { return Ok(()) };
        self.switch_to(last_good).await?;
        self.settled().await;
        Err(error.into())
    }

    pub fn fibers(&self) -> Vec<Arc<Fiber>> {
        self.mounted.iter().map(|(_, fiber)| fiber.clone()).collect()
    }

    /// Rows stop side by side, each once its dependents have.
    pub async fn dispose(&self) {
        join_all(self.mounted.iter().rev().map(|(_, fiber)| fiber.dispose())).await;
        self.ctx.dispose().await;
    }

    /// Waits until no row is starting or stopping, and returns each row's state.
    pub async fn settled(&self) -> Vec<FiberState> {
        let kernel = &self.ctx.0.kernel;
        let settled = || {
            let slots = kernel.slots.lock();
            let states = self.mounted.iter().rev().map(|(_, fiber)| fiber.state_given(&slots));
            let busy =
                |state: &FiberState| matches!(state, FiberState::Loading | FiberState::Unloading);
            states.map(|state| (!busy(&state)).then_some(state)).collect::<Option<Vec<_>>>()
        };
        kernel.until(settled).await.into_iter().rev().collect()
    }

    fn current(&self) -> Vec<Planned> {
        self.mounted.iter().map(|(row, _)| row.clone()).collect()
    }

    /// The old stop before the new start, so that two providers of one service never meet.
    async fn switch_to(&mut self, wanted: Vec<Planned>) -> Result<()> {
        let (kept, stale): (Vec<_>, Vec<_>) =
            self.mounted.drain(..).partition(|(row, _)| wanted.contains(row));
        join_all(stale.iter().map(|(_, fiber)| fiber.dispose())).await;
        for row in wanted {
            let fiber = match kept.iter().find(|(old, _)| old.id == row.id) {
                Some((_, fiber)) => fiber.clone(),
                None => row.parent.mount(&row.id, row.plugin, row.config.clone(), &row.inject)?,
            };
            self.mounted.push((row, fiber));
        }
        Ok(())
    }

    fn plan(&self, parent: &Context, rows: &[Row]) -> Result<Vec<Planned>, RowError> {
        let mut planned = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            let blame = |cause: anyhow::Error| RowError {
                id: row.id.clone(),
                message: format!("row `{}` ({}): {cause:#}", row.id, row.origin()),
            };
            if self
                .substitutions
                .flag(&row.disabled)
                .map_err(|error| blame(error.context("`disabled`")))?
            {
                continue;
            }
            let mut ctx =
                parent.with(|place| place.position = [&*place.position, &[index]].concat().into());
            for (key, isolation) in &row.isolate {
                ctx = match isolation {
                    Isolation::Private(false) => ctx,
                    Isolation::Private(true) => {
                        ctx.isolate(key, &format!("{} of tree {}", row.id, self.id))
                    }
                    Isolation::Shared(label) => ctx.isolate(key, label),
                };
            }
            match &row.children {
                Some(children) => planned.extend(self.plan(&ctx, children)?),
                None => planned.push(self.plan_row(ctx, row).map_err(blame)?),
            }
        }
        Ok(planned)
    }

    /// The config is validated here, so that a bad one never stops a running instance.
    fn plan_row(&self, parent: Context, row: &Row) -> Result<Planned> {
        let Some(plugin) = self.catalog.get(&row.name).copied() else {
            let hint = suggest(&row.name, self.catalog.entries().map(|entry| entry.name));
            anyhow::bail!(
                "unknown plugin `{}`{hint}; correct its `name`, or set `disabled: true`",
                row.name
            );
        };
        let config = self.substitutions.apply(&row.config)?;
        drop((plugin.prepare)(parent.clone(), &config)?);
        Ok(Planned { id: row.id.clone(), plugin, config, inject: row.inject.clone(), parent })
    }
}
