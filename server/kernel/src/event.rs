//! Typed events. An event's type fixes its mode.
//!
//! Dispatching through a context reaches the listeners of its scope and of that scope's ancestors,
//! ordered by priority, then row position, then registration.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::RwLock;

use crate::context::unique_id;
use crate::{Context, Error, Registry, contain};

pub trait Event: Send + Sync + 'static {
    const NAME: &'static str;
}

/// An announcement: listeners run in order and cannot wait, answer or fail the sender.
pub trait Emit: Event {}

/// All listeners start at once, and the sender waits for all.
pub trait Parallel: Event {}

/// Listeners are awaited in order until one gives an answer.
pub trait Serial: Event {
    type Output: Send;
}

/// Listeners wrap one another around a default; the first is outermost.
pub trait Waterfall: Event {
    type Output: Send;
}

type Order = (i32, Arc<[usize]>, u64);
type AnyListener = Arc<dyn Any + Send + Sync>;
type Pending<T> = BoxFuture<'static, Result<T>>;
type Observer<E> = Arc<dyn Fn(&E) + Send + Sync>;
type Awaited<E, T> = Arc<dyn Fn(Arc<E>) -> Pending<T> + Send + Sync>;
type Wrapper<E> = Arc<dyn Fn(E, Next<E>) -> Pending<<E as Waterfall>::Output> + Send + Sync>;

/// Keyed by the listener's type, which names both the event and the mode.
#[derive(Default)]
pub(crate) struct Listeners(RwLock<HashMap<TypeId, Registry<AnyListener, Order>>>);

impl Listeners {
    pub(crate) fn len(&self) -> usize {
        self.0.read().values().map(Registry::count).sum()
    }
}

/// The rest of a waterfall. Running it consumes it, so nothing continues twice.
pub struct Next<E: Waterfall> {
    rest: std::vec::IntoIter<Wrapper<E>>,
    default: Box<dyn FnOnce(E) -> Pending<E::Output> + Send>,
}

impl<E: Waterfall> Next<E> {
    pub fn run(mut self, event: E) -> Pending<E::Output> {
        match self.rest.next() {
            Some(listener) => listener(event, self),
            None => (self.default)(event),
        }
    }
}

impl Context {
    fn listen<L: Send + Sync + 'static>(&self, listener: L) -> Result<(), Error> {
        let order = (self.0.priority, self.0.position.clone(), unique_id());
        let mut listeners = self.0.kernel.listeners.0.write();
        listeners.entry(TypeId::of::<L>()).or_default().insert(self, order, Arc::new(listener))
    }

    /// A snapshot, so that no lock is held while listeners run.
    fn listeners<L: Clone + 'static>(&self) -> Vec<L> {
        let listeners = self.0.kernel.listeners.0.read();
        let seen =
            listeners.get(&TypeId::of::<L>()).map(|all| all.values(self)).unwrap_or_default();
        seen.iter().filter_map(|listener| listener.downcast_ref().cloned()).collect()
    }

    pub fn on<E: Emit>(&self, listener: impl Fn(&E) + Send + Sync + 'static) -> Result<(), Error> {
        self.listen::<Observer<E>>(Arc::new(listener))
    }

    pub fn emit<E: Emit>(&self, event: &E) {
        for listener in self.listeners::<Observer<E>>() {
            if catch_unwind(AssertUnwindSafe(|| listener(event))).is_err() {
                tracing::error!("a listener of `{}` panicked", E::NAME);
            }
        }
    }

    pub fn on_parallel<E: Parallel, F>(
        &self,
        listener: impl Fn(Arc<E>) -> F + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.listen::<Awaited<E, ()>>(Arc::new(move |event| listener(event).boxed()))
    }

    /// Fails afterwards, with every listener's error, if any failed.
    pub async fn parallel<E: Parallel>(&self, event: E) -> Result<()> {
        let event = &Arc::new(event);
        let runs = self.listeners::<Awaited<E, ()>>().into_iter();
        let results =
            join_all(runs.map(|run| contain(async move { run(event.clone()).await }))).await;
        let errors = results.into_iter().filter_map(Result::err);
        errors.reduce(|first, next| first.context(format!("{next:#}"))).map_or(Ok(()), Err)
    }

    pub fn on_serial<E: Serial, F>(
        &self,
        listener: impl Fn(Arc<E>) -> F + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<Option<E::Output>>> + Send + 'static,
    {
        self.listen::<Awaited<E, Option<E::Output>>>(Arc::new(move |event| listener(event).boxed()))
    }

    pub async fn serial<E: Serial>(&self, event: E) -> Result<Option<E::Output>> {
        let event = Arc::new(event);
        for listener in self.listeners::<Awaited<E, Option<E::Output>>>() {
            if let Some(answer) = contain(async { listener(event.clone()).await }).await? {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    pub fn wrap<E: Waterfall, F>(
        &self,
        listener: impl Fn(E, Next<E>) -> F + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<E::Output>> + Send + 'static,
    {
        self.listen::<Wrapper<E>>(Arc::new(move |event, next| listener(event, next).boxed()))
    }

    pub async fn waterfall<E: Waterfall, F>(
        &self,
        event: E,
        default: impl FnOnce(E) -> F + Send + 'static,
    ) -> Result<E::Output>
    where
        F: Future<Output = Result<E::Output>> + Send + 'static,
    {
        let rest = self.listeners::<Wrapper<E>>().into_iter();
        let next = Next { rest, default: Box::new(|event| default(event).boxed()) };
        contain(async { next.run(event).await }).await
    }
}

/// Names an event type and fixes its mode: `event!(PreStep, "agent/pre-step", Waterfall -> Entry)`.
#[macro_export]
macro_rules! event {
    ($event:ty, $name:literal, $mode:ident $(-> $output:ty)?) => {
        impl $crate::Event for $event {
            const NAME: &'static str = $name;
        }

        impl $crate::$mode for $event {
            $(type Output = $output;)?
        }
    };
}
