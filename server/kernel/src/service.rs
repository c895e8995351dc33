//! Typed services, one provider for each key and realm.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::context::{Context, unique_id};

/// Implemented for a struct or a `dyn Trait`. Configuration knows the service by its key.
pub trait Service: Send + Sync + 'static {
    const KEY: &'static str;
}

/// A label; the empty one is the realm that all share.
pub(crate) type Realm = String;

pub(crate) type Slots = HashMap<(String, Realm), Arc<Slot>>;

pub(crate) struct Slot {
    pub(crate) id: u64,
    /// An `Arc<S>`.
    value: Box<dyn Any + Send + Sync>,
    pub(crate) provision: Arc<Provision>,
    /// Fires when the provider starts to stop, or takes the service back.
    pub(crate) withdrawn: CancellationToken,
}

/// One run of a plugin, as its dependents see it.
pub(crate) struct Provision {
    owner: String,
    /// Changes only under the lock of the slots, so that `dependents` cannot rise once it is off.
    pub(crate) visible: AtomicBool,
    pub(crate) dependents: watch::Sender<usize>,
    pub(crate) stopping: CancellationToken,
}

impl Provision {
    pub(crate) fn new(owner: &str, visible: bool) -> Arc<Self> {
        let (dependents, stopping) = Default::default();
        Arc::new(Self { owner: owner.to_owned(), visible: visible.into(), dependents, stopping })
    }
}

impl Slot {
    pub(crate) fn is_visible(&self) -> bool {
        self.provision.visible.load(Ordering::SeqCst)
    }

    fn value<S: Service + ?Sized>(&self) -> Option<Arc<S>> {
        self.value.downcast_ref::<Arc<S>>().cloned()
    }
}

impl Context {
    pub(crate) fn slot_key(&self, key: &str) -> (String, Realm) {
        let linked = || self.0.link.target()?.0.realms.get(key).cloned();
        (key.to_owned(), self.0.realms.get(key).cloned().or_else(linked).unwrap_or_default())
    }

    /// The same owner, whose provider of `key` is that of all who isolate it under `label`.
    pub fn isolate(&self, key: &str, label: &str) -> Self {
        self.with(|place| {
            _ = Arc::make_mut(&mut place.realms).insert(key.into(), format!(":{label}"))
        })
    }

    /// Offers a service. Others see it while the providing plugin is active.
    pub fn provide<S: Service + ?Sized>(&self, service: Arc<S>) -> Result<(), Error> {
        let (kernel, key) = (self.0.kernel.clone(), self.slot_key(S::KEY));
        self.0.effects.add(|_| {
            let mut slots = self.0.kernel.slots.lock();
            if let Some(first) = slots.get(&key) {
                let provider = first.provision.owner.clone();
                return Err(Error::SecondProvider { key: S::KEY, provider });
            }
            let provision = self.0.provision.clone();
            let withdrawn = provision.stopping.child_token();
            let slot = Slot { id: unique_id(), value: Box::new(service), provision, withdrawn };
            slots.insert(key.clone(), Arc::new(slot));
            Ok(async move {
                let slot = kernel.slots.lock().remove(&key);
                slot.inspect(|slot| slot.withdrawn.cancel());
                kernel.announce();
            }
            .boxed())
        })?;
        if self.0.provision.visible.load(Ordering::SeqCst) {
            self.0.kernel.announce();
        }
        Ok(())
    }

    /// A service from the plugin's `NEEDS`. It stays valid until the plugin has stopped.
    pub fn get<S: Service + ?Sized>(&self) -> Result<Arc<S>, Error> {
        let slot = self.0.declared.get(&self.slot_key(S::KEY));
        slot.and_then(|slot| slot.value())
            .ok_or_else(|| Error::Undeclared { key: S::KEY, owner: self.owner().to_owned() })
    }

    /// Whichever provider is active now. Look up at each use; this never causes a restart.
    pub fn lookup<S: Service + ?Sized>(&self) -> Option<Arc<S>> {
        let slots = self.0.kernel.slots.lock();
        slots.get(&self.slot_key(S::KEY)).filter(|slot| slot.is_visible())?.value()
    }

    /// Like [`Self::lookup`], for a service that the caller cannot do without.
    pub fn require<S: Service + ?Sized>(&self) -> Result<Arc<S>, Error> {
        self.lookup().ok_or(Error::MissingService(S::KEY))
    }
}
