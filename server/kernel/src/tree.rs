//! Mounts composed rows, and explains those that cannot start.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};

use crate::compose::{Isolation, Row, Substitutions};
use crate::{Catalog, Context, Fiber, FiberState, suggest};

pub struct Tree {
    ctx: Context,
    fibers: Vec<Arc<Fiber>>,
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
        let mut tree = Self { ctx: parent.child("the plugin tree")?, fibers: Vec::new() };
        let mounted = tree.mount(&tree.ctx.clone(), catalog, rows, substitutions);
        let problems = match mounted {
            Ok(()) => tree.problems(catalog).await,
            Err(error) => vec![format!("{error:#}")],
        };
        if !problems.is_empty() {
            tree.dispose().await;
            bail!("{}", problems.join("\n"));
        }
        Ok(tree)
    }

    pub fn fibers(&self) -> &[Arc<Fiber>] {
        &self.fibers
    }

    pub async fn dispose(&self) {
        self.ctx.dispose().await;
    }

    fn mount(
        &mut self,
        parent: &Context,
        catalog: &Catalog,
        rows: &[Row],
        substitutions: &Substitutions,
    ) -> Result<()> {
        for (index, row) in rows.iter().enumerate() {
            let culprit = || format!("row `{}` ({})", row.id, row.origin());
            if substitutions
                .flag(&row.disabled)
                .with_context(|| format!("{}: `disabled`", culprit()))?
            {
                continue;
            }
            let mut ctx =
                parent.with(|place| place.position = [&*place.position, &[index]].concat().into());
            for (key, isolation) in &row.isolate {
                ctx = match isolation {
                    Isolation::Private(false) => ctx,
                    Isolation::Private(true) => ctx.isolate(key, None),
                    Isolation::Shared(label) => ctx.isolate(key, Some(label)),
                };
            }
            if let Some(children) = &row.children {
                self.mount(&ctx, catalog, children, substitutions)?;
                continue;
            }
            let Some(plugin) = catalog.get(&row.name) else {
                let hint = suggest(&row.name, catalog.entries().map(|entry| entry.name));
                bail!(
                    "{} names the unknown plugin `{}`{hint}; correct its `name`, or set `disabled: true`",
                    culprit(),
                    row.name
                );
            };
            let config = substitutions.apply(&row.config).with_context(culprit)?;
            self.fibers.push(ctx.mount(&row.id, *plugin, config, &row.inject)?);
        }
        Ok(())
    }

    /// Waits until no row is starting or stopping, and returns each row's state.
    pub async fn settled(&self) -> Vec<FiberState> {
        let kernel = &self.ctx.0.kernel;
        let settled = || {
            let slots = kernel.slots.lock();
            let states = self.fibers.iter().map(|fiber| fiber.state_given(&slots));
            let busy =
                |state: &FiberState| matches!(state, FiberState::Loading | FiberState::Unloading);
            states.map(|state| (!busy(&state)).then_some(state)).collect()
        };
        kernel.until(settled).await
    }

    /// Root causes only: a row that merely waits for a broken one is not listed.
    async fn problems(&self, catalog: &Catalog) -> Vec<String> {
        let mut problems = Vec::new();
        let mut waiting = Vec::new();
        for (fiber, state) in self.fibers.iter().zip(self.settled().await) {
            match state {
                FiberState::Failed(error) => {
                    problems.push(format!("row `{}` failed: {error}", fiber.id()))
                }
                FiberState::Pending(missing) => waiting.push((fiber, missing)),
                _ => {}
            }
        }
        let stuck = |fiber: &&Arc<Fiber>| fiber.state() != FiberState::Active;
        let blocker = |key: &str| {
            self.fibers.iter().filter(stuck).find(|fiber| fiber.plugin.provides.contains(&key))
        };
        let mut cycle = Vec::new();
        for (fiber, missing) in waiting {
            for key in missing {
                let id = fiber.id();
                match blocker(&key) {
                    Some(other) => {
                        cycle.push(format!("`{id}` waits for `{key}` from `{}`", other.id()))
                    }
                    None => {
                        let provider =
                            catalog.entries().find(|entry| entry.provides.contains(&&*key));
                        let remedy = provider
                            .map_or("add a row that provides it".to_owned(), |entry| {
                                format!("enable or add a row for `{}`", entry.name)
                            });
                        problems.push(format!(
                            "row `{id}` needs the service `{key}`, which no row provides; {remedy}, or disable `{id}`"
                        ));
                    }
                }
            }
        }
        if problems.is_empty() && !cycle.is_empty() {
            problems.push(format!("rows depend on one another in a cycle: {}", cycle.join("; ")));
        }
        problems
    }
}
