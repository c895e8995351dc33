use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use tokio::sync::watch;

use crate::effects::Effects;
use crate::event::Listeners;
use crate::service::{Provision, Realm, Slots};
use crate::{Error, contain};

/// A plugin's handle on the kernel. It owns all that is registered through it.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Place>);

/// Where in the tree a context stands.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) effects: Arc<Effects>,
    /// The plugin instance that services provided here belong to.
    pub(crate) provision: Arc<Provision>,
    /// The services that this plugin or an ancestor declared, as they were at its start.
    pub(crate) declared: Arc<Slots>,
    pub(crate) realms: Arc<HashMap<String, Realm>>,
    /// This scope, then its ancestors, ending in the global one.
    pub(crate) scopes: Arc<[Scope]>,
    pub(crate) link: Link,
    /// Row indices from the root down, which order listeners of equal priority.
    pub(crate) position: Arc<[usize]>,
    pub(crate) priority: i32,
}

pub(crate) struct Kernel {
    pub(crate) slots: parking_lot::Mutex<Slots>,
    pub(crate) listeners: Listeners,
    /// Ticks whenever a service or a plugin changes state.
    pub(crate) changed: watch::Sender<()>,
}

/// Chooses which registrations of a shared registry or event are seen. Not a security boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scope(u64);

/// Lets a context that is already in use see the scopes and realms of another, behind its own.
#[derive(Clone, Default)]
pub struct Link(Arc<parking_lot::RwLock<Option<Context>>>);

impl Link {
    pub fn set(&self, target: Option<Context>) {
        *self.0.write() = target;
    }

    pub(crate) fn target(&self) -> Option<Context> {
        self.0.read().clone()
    }
}

pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Context {
    /// A new kernel with nothing mounted.
    pub fn root() -> Self {
        let changed = watch::Sender::new(());
        Self(Arc::new(Place {
            kernel: Arc::new(Kernel {
                slots: Default::default(),
                listeners: Default::default(),
                changed,
            }),
            effects: Effects::new("root".to_owned()),
            provision: Provision::new("root", true),
            declared: Arc::default(),
            realms: Arc::default(),
            scopes: Arc::new([Scope(0)]),
            link: Link::default(),
            position: Arc::new([]),
            priority: 0,
        }))
    }

    pub(crate) fn with(&self, change: impl FnOnce(&mut Place)) -> Self {
        let mut place = Place::clone(&self.0);
        change(&mut place);
        Self(Arc::new(place))
    }

    /// The row, or other owner, that this context belongs to.
    pub fn owner(&self) -> &str {
        &self.0.effects.owner
    }

    pub fn scope(&self) -> Scope {
        self.0.scopes[0]
    }

    /// The same context, whose listeners run earlier (negative) or later than the default of 0.
    pub fn with_priority(&self, priority: i32) -> Self {
        self.with(|place| place.priority = priority)
    }

    /// The same owner, in a new scope under this one.
    pub fn scoped(&self) -> Self {
        let scopes = [&[Scope(unique_id())], &*self.0.scopes].concat();
        self.with(|place| place.scopes = scopes.into())
    }

    /// The same context, which also sees whatever `link` is set to at the time.
    pub fn linked(&self, link: &Link) -> Self {
        self.with(|place| place.link = link.clone())
    }

    /// Nearest first.
    pub(crate) fn visible_scopes(&self) -> Arc<[Scope]> {
        let Some(target) = self.0.link.target() else { return self.0.scopes.clone() };
        let own = self.0.scopes.iter().filter(|scope| !target.0.scopes.contains(scope));
        own.chain(&*target.0.scopes).copied().collect()
    }

    /// The same owner, seeing the services and registrations that `other` sees.
    pub fn beside(&self, other: &Context) -> Self {
        self.with(|place| {
            place.scopes = other.0.scopes.clone();
            place.realms = other.0.realms.clone();
            place.link = other.0.link.clone();
        })
    }

    /// A context that can be disposed early, and otherwise goes with this one.
    pub fn child(&self, owner: impl Into<String>) -> Result<Self, Error> {
        let effects = Effects::new(owner.into());
        let parent = Arc::downgrade(&self.0.effects);
        self.0.effects.add(|id| {
            let unlink =
                async move { parent.upgrade().into_iter().for_each(|parent| parent.forget(id)) };
            effects.add(|_| Ok(unlink.boxed()))?;
            let effects = effects.clone();
            Ok(async move { effects.unwind().await }.boxed())
        })?;
        Ok(self.with(|place| place.effects = effects))
    }

    /// Awaits `undo` when this context is disposed.
    pub fn defer(&self, undo: impl Future<Output = ()> + Send + 'static) -> Result<(), Error> {
        self.0.effects.add(|_| Ok(undo.boxed()))
    }

    /// Runs a task until it ends or this context is disposed. An error or a panic is logged.
    pub fn spawn(
        &self,
        task: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) -> Result<(), Error> {
        let effects = self.0.effects.clone();
        self.0.effects.add(|id| {
            let handle = tokio::spawn(async move {
                if let Err(error) = contain(task).await {
                    tracing::error!("a task of `{}` failed: {error:#}", effects.owner);
                }
                effects.forget(id);
            });
            Ok(async move {
                handle.abort();
                handle.await.ok();
            }
            .boxed())
        })
    }

    /// Undoes this context's effects, newest first, and returns when their work has stopped.
    pub async fn dispose(&self) {
        self.0.effects.unwind().await;
    }

    /// Resolves when disposal begins.
    pub async fn disposing(&self) {
        self.0.effects.closing.cancelled().await;
    }

    /// How many services and listeners the whole kernel holds.
    pub fn registrations(&self) -> usize {
        self.0.kernel.slots.lock().len() + self.0.kernel.listeners.len()
    }
}

impl Kernel {
    pub(crate) fn announce(&self) {
        self.changed.send_replace(());
    }

    /// Waits until `check` yields a value, trying again at each change.
    pub(crate) async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        let mut changes = self.changed.subscribe();
        loop {
            if let Some(value) = check() {
                return value;
            }
            changes.changed().await.ok();
        }
    }
}
