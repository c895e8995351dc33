use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Context;

pub trait Plugin: 'static {
    const NAME: &'static str;
    /// Keys of the services that must be active first. Replacing one restarts the plugin.
    const NEEDS: &'static [&'static str] = &[];
    /// Keys of the services that it offers, so that a missing one can be explained.
    const PROVIDES: &'static [&'static str] = &[];
    type Config: DeserializeOwned + JsonSchema + Send;

    /// Registers what the plugin offers, and returns. Long work belongs in [`Context::spawn`].
    fn apply(ctx: &Context, config: Self::Config) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoConfig {}

/// A plugin with its types erased.
#[derive(Clone, Copy)]
pub struct PluginEntry {
    pub name: &'static str,
    pub needs: &'static [&'static str],
    pub provides: &'static [&'static str],
    pub config_schema: fn() -> schemars::Schema,
    /// Validates the configuration; the plugin starts when the future is awaited.
    pub(crate) prepare: fn(Context, &Value) -> Result<BoxFuture<'static, Result<()>>>,
}

impl PluginEntry {
    pub const fn of<P: Plugin>() -> Self {
        Self {
            name: P::NAME,
            needs: P::NEEDS,
            provides: P::PROVIDES,
            config_schema: || schemars::schema_for!(P::Config),
            prepare: |ctx, config| {
                let config = if config.is_null() { &json!({}) } else { config };
                let config = crate::config_file::typed(config)
                    .map_err(|error| anyhow!("its config is not valid: {error}"))?;
                Ok(async move { P::apply(&ctx, config).await }.boxed())
            },
        }
    }
}

/// The plugins that rows can name.
#[derive(Clone, Default)]
pub struct Catalog(BTreeMap<&'static str, PluginEntry>);

impl Catalog {
    pub fn get(&self, name: &str) -> Option<&PluginEntry> {
        self.0.get(name)
    }

    pub fn entries(&self) -> impl Iterator<Item = &PluginEntry> {
        self.0.values()
    }
}

impl Extend<PluginEntry> for Catalog {
    fn extend<I: IntoIterator<Item = PluginEntry>>(&mut self, entries: I) {
        self.0.extend(entries.into_iter().map(|entry| (entry.name, entry)));
    }
}

impl crate::Service for Catalog {
    const KEY: &'static str = "catalog";
}

/// A `Vec` of catalog entries for these plugin types.
#[macro_export]
macro_rules! plugins {
    ($($plugin:ty),* $(,)?) => {
        vec![$($crate::PluginEntry::of::<$plugin>()),*]
    };
}
