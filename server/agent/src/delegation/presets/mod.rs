//! Provides `ctx.presets`, and `/preset`.

mod command;
mod definition;
mod limits;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use dsh_core::agent::{Agent, Agents};
use dsh_core::commands::Commands;
use dsh_core::conversation::Conversation;
use dsh_core::launch::Home;
use dsh_core::presets::{DEFAULT, Mounted, PresetSelected, Presets, preset_of};
use dsh_core::{fail, new_id};
use dsh_kernel::compose::{Isolation, Row, Substitutions};
use dsh_kernel::{Catalog, Context, Plugin, Service, Tree};
use dsh_protocol::events::TurnStart;
use schemars::JsonSchema;
use serde::Deserialize;

use definition::Library;

pub(super) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![AgentPresets, limits::ToolMask, limits::PermissionLimit]
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// The preset of a new session that names none. Default: `default`.
    default: Option<String>,
}

/// The rows of a preset's newest version, and their mount while an agent uses it.
type Generation = (Vec<Row>, Weak<Mounted>);

struct AgentPresets {
    config: Config,
    agents: Arc<Agents>,
    catalog: Arc<Catalog>,
    library: Library,
    substitutions: Substitutions,
    newest: tokio::sync::Mutex<HashMap<String, Generation>>,
}

impl Plugin for AgentPresets {
    const NAME: &'static str = "presets";
    const NEEDS: &'static [&'static str] =
        &[Agents::KEY, Catalog::KEY, Commands::KEY, Conversation::KEY, Home::KEY];
    const PROVIDES: &'static [&'static str] = &[<dyn Presets>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let home = ctx.get::<Home>()?.config.clone();
        let presets = Arc::new(Self {
            config,
            agents: ctx.get()?,
            catalog: ctx.get()?,
            library: Library { folder: home.join("presets") },
            substitutions: Substitutions { home },
            newest: Default::default(),
        });
        command::register(ctx, &presets)?;
        Ok(ctx.provide::<dyn Presets>(presets)?)
    }
}

#[async_trait]
impl Presets for AgentPresets {
    async fn select(&self, agent: &Agent, name: Option<&str>) -> Result<()> {
        let (session, logged) = (&agent.session, preset_of(&agent.session));
        let is_new = is_blank(agent) && session.newest_event::<PresetSelected>().is_none();
        let name = name.or(self.config.default.as_deref().filter(|_| is_new)).unwrap_or(&logged);
        agent.join(match name {
            DEFAULT => None,
            name => Some(self.mount(name).await?),
        });
        if name != logged {
            session.append(&PresetSelected { name: name.to_owned() });
        }
        Ok(())
    }
}

fn is_blank(agent: &Agent) -> bool {
    agent.session.newest_event::<TurnStart>().is_none()
}

impl AgentPresets {
    /// The files are read each time, so an edit needs neither a watcher nor a restart.
    async fn mount(&self, name: &str) -> Result<Arc<Mounted>> {
        self.library.ensure_known(name)?;
        let mounted = async {
            let rows = self.library.read(name)?.rows;
            let mut newest = self.newest.lock().await;
            let unchanged = newest.get(name).filter(|(known, _)| *known == rows);
            if let Some(mounted) = unchanged.and_then(|(_, mounted)| mounted.upgrade()) {
                return Ok(mounted);
            }
            let (mounted, mut tree, inner) = self.prepare(name, rows.clone()).await?;
            tree.update(&inner).await?;
            newest.insert(name.to_owned(), (rows, Arc::downgrade(&mounted)));
            anyhow::Ok(mounted)
        };
        mounted.await.map_err(|error| {
            fail!(
                "BROKEN_PRESET",
                "the preset `{name}` cannot be used until it is mended: {error:#}"
            )
        })
    }

    /// Finds what is wrong with a preset's rows, short of starting them.
    async fn check(&self, name: &str, rows: Vec<Row>) -> Result<()> {
        let (_mounted, tree, inner) = self.prepare(name, rows).await?;
        tree.changes(&inner).map(drop)
    }

    /// An empty tree, and the rows for it. The realms of the outermost rows become those of the
    /// whole preset, which is how its agents come to see them.
    async fn prepare(
        &self,
        name: &str,
        mut rows: Vec<Row>,
    ) -> Result<(Arc<Mounted>, Tree, Vec<Row>)> {
        self.ensure_isolated(&rows, &[])?;
        let mut realms = Vec::new();
        for row in &mut rows {
            if !self.substitutions.flag(&row.disabled)? {
                realms.extend(std::mem::take(&mut row.isolate));
            }
        }
        let (mut ctx, private) = (self.agents.preset_scope(name)?, new_id());
        for (key, isolation) in realms {
            ctx = match isolation {
                Isolation::Private(false) => ctx,
                Isolation::Private(true) => ctx.isolate(&key, &private),
                Isolation::Shared(label) => ctx.isolate(&key, &label),
            };
        }
        let mounted = Mounted::new(ctx)?;
        let tree = Tree::boot(mounted.ctx(), &self.catalog, &[], &self.substitutions).await?;
        Ok((mounted, tree, rows))
    }

    /// A service outside a realm would reach every session.
    fn ensure_isolated(&self, rows: &[Row], outer: &[&str]) -> Result<()> {
        for row in rows {
            let is_disabled = self.substitutions.flag(&row.disabled);
            if is_disabled.with_context(|| format!("row `{}`: `disabled`", row.id))? {
                continue;
            }
            let own = row.isolate.iter().filter(|(_, how)| **how != Isolation::Private(false));
            let isolated: Vec<_> =
                own.map(|(key, _)| &**key).chain(outer.iter().copied()).collect();
            let provided = self.catalog.get(&row.name).map_or(&[][..], |plugin| plugin.provides);
            if let Some(key) = provided.iter().find(|key| !isolated.contains(key)) {
                anyhow::bail!(
                    "row `{}` provides the service `{key}`; give it or its group `isolate: {{{key}: true}}`",
                    row.id
                );
            }
            self.ensure_isolated(row.children.as_deref().unwrap_or_default(), &isolated)?;
        }
        Ok(())
    }
}
