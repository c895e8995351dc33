//! What a route's server has told of its models, in lists and in refusals.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::config::ModelSpec;

#[derive(Default)]
pub(super) struct Catalog {
    listed: BTreeMap<String, ModelSpec>,
    /// The windows that refusals have named, by model.
    pub(super) stated_windows: HashMap<String, u64>,
    /// The models whose templates have refused roles that do not alternate.
    pub(super) alternating: HashSet<String>,
    /// The models that were looked up before a request, and those looked up after one.
    pub(super) asked_before: HashSet<String>,
    pub(super) asked_after: HashSet<String>,
}

impl Catalog {
    pub(super) fn ids(&self) -> Vec<String> {
        self.listed.keys().cloned().collect()
    }

    /// Ollama lists `name` as `name:latest`, and llama.cpp serves its one model under any name.
    pub(super) fn spec(&self, model: &str) -> Option<&ModelSpec> {
        let named = self.listed.get(model).or_else(|| self.listed.get(&format!("{model}:latest")));
        named.or(self.listed.values().next().filter(|_| self.listed.len() == 1))
    }

    /// A model that is no longer loaded keeps the window that it had.
    pub(super) fn relist(&mut self, mut models: BTreeMap<String, ModelSpec>) {
        for (id, spec) in &mut models {
            spec.context_window =
                spec.context_window.or_else(|| self.listed.get(id)?.context_window);
        }
        self.listed = models;
    }
}
