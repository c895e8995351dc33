//! Lets a reload happen between turns.

use tokio::sync::watch;

/// How many turns run, or `None` while none may start.
#[derive(Clone)]
pub(super) struct Gate(watch::Sender<Option<usize>>);

/// Dropping it ends the turn's passage, or opens the gate again.
pub struct Pass(Gate);

impl Gate {
    pub(super) fn new() -> Self {
        Self(watch::Sender::new(Some(0)))
    }

    pub(super) async fn enter(&self) -> Pass {
        self.change(|turns| turns.map(|turns| Some(turns + 1))).await
    }

    /// Turns keep starting until a moment when none runs: a parent may be waiting for a child's.
    pub(super) async fn close(&self) -> Pass {
        self.change(|turns| (turns == Some(0)).then_some(None)).await
    }

    async fn change(&self, next: impl Fn(Option<usize>) -> Option<Option<usize>>) -> Pass {
        let mut changes = self.0.subscribe();
        while !self.0.send_if_modified(|turns| next(*turns).map(|next| *turns = next).is_some()) {
            changes.changed().await.ok();
        }
        Pass(self.clone())
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.0.0.send_modify(|turns| *turns = Some(turns.map_or(0, |turns| turns - 1)));
    }
}
