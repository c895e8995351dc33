//! The one cleanup mechanism: a stack of undo steps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{Error, contain};

const UNDO_DEADLINE: Duration = Duration::from_secs(5);

/// Lazy: nothing happens until it is awaited.
pub(crate) type Undo = BoxFuture<'static, ()>;

pub(crate) struct Effects {
    pub(crate) owner: String,
    stack: Mutex<Stack>,
    pub(crate) closing: CancellationToken,
    unwound: CancellationToken,
}

#[derive(Default)]
struct Stack {
    steps: BTreeMap<u64, Undo>,
    next_id: u64,
    closed: bool,
}

impl Effects {
    pub(crate) fn new(owner: String) -> Arc<Self> {
        let (closing, unwound) = Default::default();
        Arc::new(Self { owner, stack: Mutex::default(), closing, unwound })
    }

    /// Runs `setup` and keeps its undo, atomically with respect to unwinding.
    pub(crate) fn add(&self, setup: impl FnOnce(u64) -> Result<Undo, Error>) -> Result<(), Error> {
        let mut stack = self.stack.lock();
        if stack.closed {
            return Err(Error::InactiveEffect(self.owner.clone()));
        }
        let id = stack.next_id;
        stack.next_id += 1;
        let undo = setup(id)?;
        stack.steps.insert(id, undo);
        Ok(())
    }

    /// Drops the undo of an effect that ended by itself.
    pub(crate) fn forget(&self, id: u64) {
        let step = self.stack.lock().steps.remove(&id);
        drop(step);
    }

    /// Undoes everything once; every caller waits for the same completion.
    pub(crate) async fn unwind(self: &Arc<Self>) {
        if !std::mem::replace(&mut self.stack.lock().closed, true) {
            self.closing.cancel();
            // In a task of its own, since the caller may be cancelled, or be one of the effects.
            tokio::spawn(self.clone().run_steps());
        }
        self.unwound.cancelled().await;
    }

    async fn run_steps(self: Arc<Self>) {
        let steps = std::mem::take(&mut self.stack.lock().steps);
        for undo in steps.into_values().rev() {
            let step = async { Ok(tokio::time::timeout(UNDO_DEADLINE, undo).await?) };
            if let Err(error) = contain(step).await {
                tracing::error!("`{}` did not stop cleanly: {error}", self.owner);
            }
        }
        self.unwound.cancel();
    }
}
