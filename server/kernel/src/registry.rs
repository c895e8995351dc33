use std::borrow::Borrow;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::RwLock;

use crate::{Context, Error, Scope};

/// Keyed entries, layered by scope: the nearest wins. Each goes with the context that added it.
pub struct Registry<V, K = String> {
    layers: Arc<RwLock<HashMap<Scope, Layer<K, V>>>>,
}

/// Each value with the name of its owner.
type Layer<K, V> = BTreeMap<K, (V, String)>;

impl<V, K> Default for Registry<V, K> {
    fn default() -> Self {
        Self { layers: Arc::default() }
    }
}

impl<V, K> Registry<V, K>
where
    V: Clone + Send + Sync + 'static,
    K: Clone + Debug + Ord + Send + Sync + 'static,
{
    pub fn insert(&self, ctx: &Context, key: impl Into<K>, value: V) -> Result<(), Error> {
        let (layers, scope, key) = (self.layers.clone(), ctx.scope(), key.into());
        ctx.0.effects.add(|_| {
            match self.layers.write().entry(scope).or_default().entry(key.clone()) {
                Entry::Vacant(entry) => entry.insert((value, ctx.owner().to_owned())),
                Entry::Occupied(entry) => {
                    return Err(Error::Duplicate {
                        what: format!("{key:?}"),
                        owner: entry.get().1.clone(),
                    });
                }
            };
            Ok(async move {
                // Declared first so that it drops after the lock: its destructor is plugin code.
                let _removed;
                let mut layers = layers.write();
                _removed = layers.get_mut(&scope).and_then(|layer| layer.remove(&key));
                if layers.get(&scope).is_some_and(BTreeMap::is_empty) {
                    layers.remove(&scope);
                }
            }
            .boxed())
        })
    }

    pub fn get<Q: Ord + ?Sized>(&self, ctx: &Context, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let layers = self.layers.read();
        ctx.visible_scopes().iter().find_map(|scope| Some(layers.get(scope)?.get(key)?.0.clone()))
    }

    /// What `ctx` sees, in key order.
    pub fn values(&self, ctx: &Context) -> Vec<V> {
        let layers = self.layers.read();
        let scopes = ctx.visible_scopes();
        let outermost_first = scopes.iter().rev().filter_map(|scope| layers.get(scope));
        let seen: BTreeMap<_, _> = outermost_first.flatten().collect();
        seen.into_values().map(|(value, _)| value.clone()).collect()
    }

    /// How many entries there are in all scopes.
    pub fn count(&self) -> usize {
        self.layers.read().values().map(BTreeMap::len).sum()
    }
}
