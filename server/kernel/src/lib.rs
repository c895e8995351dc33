//! The plugin kernel. It knows nothing of agents.
//!
//! A [`Plugin`] starts once the services it needs exist, and gets a [`Context`]. Whatever it
//! registers through that context is an effect, undone newest first when the plugin stops.
//! [`compose`] turns bundles and patches into rows, and a [`Tree`] mounts them.

pub mod compose;
pub mod config_file;
mod context;
mod effects;
mod event;
mod fiber;
mod plugin;
mod problems;
mod registry;
mod service;
mod tree;
pub mod yaml;

pub use context::{Context, Link, Scope};
pub use event::{Emit, Event, Next, Parallel, Serial, Waterfall};
pub use fiber::{Fiber, FiberState};
pub use plugin::{Catalog, NoConfig, Plugin, PluginEntry};
pub use problems::RowError;
pub use registry::Registry;
pub use service::Service;
pub use tree::Tree;

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{0}` has stopped, so nothing can be registered through it")]
    InactiveEffect(String),
    #[error("the service `{key}` is already provided by `{provider}`; disable one of the two rows")]
    SecondProvider { key: &'static str, provider: String },
    #[error("`{owner}` uses the service `{key}` without listing it in NEEDS")]
    Undeclared { key: &'static str, owner: String },
    #[error("no row provides the service `{0}`; see `dsh --dump-config`")]
    MissingService(&'static str),
    #[error("{what} is already registered by `{owner}`")]
    Duplicate { what: String, owner: String },
}

/// Runs plugin code, turning a panic into an error.
pub async fn contain<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(anyhow::anyhow!("a plugin panicked: {text}"))
    })
}

/// A "did you mean" clause for the candidate nearest to `name`, or nothing if none is near.
pub fn suggest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> String {
    let scored =
        candidates.into_iter().map(|each| (strsim::jaro_winkler(name, each.as_ref()), each));
    let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map(|(_, each)| format!(" (did you mean `{}`?)", each.as_ref())).unwrap_or_default()
}
