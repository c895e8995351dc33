//! One mounted plugin, started and stopped as the services that it needs come and go.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::select_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::effects::Effects;
use crate::service::{Provision, Slots};
use crate::{Context, Error, PluginEntry, contain};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FiberState {
    /// Waits for these services.
    Pending(Vec<String>),
    Loading,
    Active,
    Unloading,
    /// Tries again when one of its providers changes.
    Failed(String),
    Disposed,
}

pub struct Fiber {
    pub plugin: PluginEntry,
    config: Value,
    needs: Vec<String>,
    /// Owns the fiber itself. Each run of the plugin gets effects of its own.
    mount: Context,
    /// The phase, and the providers that the latest run started with.
    state: Mutex<(FiberState, Vec<u64>)>,
    stop: CancellationToken,
}

impl Context {
    /// Mounts a plugin under this context. `inject` names further services that it must wait for.
    pub fn mount(
        &self,
        id: &str,
        plugin: PluginEntry,
        config: Value,
        inject: &[String],
    ) -> Result<Arc<Fiber>, Error> {
        let needs = plugin.needs.iter().map(|key| (*key).to_owned()).chain(inject.iter().cloned());
        let fiber = Arc::new(Fiber {
            plugin,
            config,
            needs: needs.collect(),
            mount: self.child(id)?,
            state: Mutex::new((FiberState::Pending(Vec::new()), Vec::new())),
            stop: CancellationToken::new(),
        });
        fiber.mount.0.effects.add(|_| {
            let (stop, driver) = (fiber.stop.clone(), tokio::spawn(fiber.clone().drive()));
            Ok(Box::pin(async move {
                stop.cancel();
                driver.await.ok();
            }))
        })?;
        Ok(fiber)
    }
}

impl Fiber {
    pub fn id(&self) -> &str {
        self.mount.owner()
    }

    /// Reports the state that the fiber is heading for as soon as its providers change, so that
    /// a caller never takes a state that is about to end for a settled one.
    pub fn state(&self) -> FiberState {
        self.state_given(&self.mount.0.kernel.slots.lock())
    }

    pub(crate) fn state_given(&self, slots: &Slots) -> FiberState {
        let (state, started_with) = self.state.lock().clone();
        let providers = self.providers(slots).map(|found| identify(&found));
        match (state, providers) {
            (FiberState::Pending(_) | FiberState::Failed(_), Err(missing)) => {
                FiberState::Pending(missing)
            }
            (FiberState::Pending(_), Ok(_)) => FiberState::Loading,
            (FiberState::Failed(_), Ok(now)) if now != started_with => FiberState::Loading,
            (FiberState::Active, now) if now.as_ref() != Ok(&started_with) => FiberState::Unloading,
            (state, _) => state,
        }
    }

    pub async fn dispose(&self) {
        self.mount.dispose().await;
    }

    async fn drive(self: Arc<Self>) {
        let kernel = &self.mount.0.kernel;
        while let Some(providers) =
            self.stop.run_until_cancelled(kernel.until(|| self.claim())).await
        {
            let outcome = self.run(&providers).await;
            providers
                .values()
                .for_each(|slot| slot.provision.dependents.send_modify(|count| *count -= 1));
            self.enter(match outcome {
                Ok(()) => FiberState::Pending(Vec::new()),
                Err(error) => FiberState::Failed(format!("{error:#}")),
            });
        }
        self.enter(FiberState::Disposed);
    }

    /// If the plugin can start, counts it among its providers' dependents.
    fn claim(&self) -> Option<Slots> {
        let slots = self.mount.0.kernel.slots.lock();
        if self.stop.is_cancelled() || self.state_given(&slots) != FiberState::Loading {
            return None;
        }
        let providers = self.providers(&slots).ok()?;
        providers
            .values()
            .for_each(|slot| slot.provision.dependents.send_modify(|count| *count += 1));
        *self.state.lock() = (FiberState::Loading, identify(&providers));
        Some(providers)
    }

    /// One run: start, serve until the providers change or the fiber is disposed, then unwind.
    async fn run(&self, providers: &Slots) -> anyhow::Result<()> {
        let kernel = &self.mount.0.kernel;
        let provision = Provision::new(self.id(), false);
        let ctx = self.mount.with(|place| {
            place.effects = Effects::new(self.id().to_owned());
            place.provision = provision.clone();
            Arc::make_mut(&mut place.declared).extend(providers.clone());
        });
        let show = |visible, state| {
            let slots = kernel.slots.lock();
            provision.visible.store(visible, SeqCst);
            self.state.lock().0 = state;
            drop(slots);
            kernel.announce();
        };
        let started =
            contain(async { (self.plugin.prepare)(ctx.clone(), &self.config)?.await }).await;
        if started.is_ok() {
            show(true, FiberState::Active);
            let ends = providers.values().map(|slot| &slot.withdrawn).chain([&self.stop]);
            select_all(ends.map(|end| Box::pin(end.cancelled()))).await;
        }
        show(false, FiberState::Unloading);
        provision.stopping.cancel();
        provision.dependents.subscribe().wait_for(|count| *count == 0).await.ok();
        ctx.dispose().await;
        started
    }

    fn enter(&self, state: FiberState) {
        self.state.lock().0 = state;
        self.mount.0.kernel.announce();
    }

    /// The active provider of each need, or else the keys that have none.
    fn providers(&self, slots: &Slots) -> Result<Slots, Vec<String>> {
        let (mut found, mut missing) = (Slots::new(), Vec::new());
        for need in &self.needs {
            let key = self.mount.slot_key(need);
            match slots.get(&key).filter(|slot| slot.is_visible()) {
                Some(slot) => _ = found.insert(key, slot.clone()),
                None => missing.push(key.0),
            }
        }
        if missing.is_empty() { Ok(found) } else { Err(missing) }
    }
}

fn identify(providers: &Slots) -> Vec<u64> {
    let mut ids: Vec<_> = providers.values().map(|slot| slot.id).collect();
    ids.sort_unstable();
    ids
}
