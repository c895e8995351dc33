//! State that is the newest event of one type, and so survives a restart and follows a rewind.

use std::marker::PhantomData;
use std::sync::Arc;

use dsh_core::compaction::CompactionSummary;
use dsh_core::session::{Projection, Session};
use dsh_protocol::events::{EventData, SessionEvent, SurfaceOp};

/// The newest `E` that no rewind went back over.
pub(super) fn current<E: EventData + 'static>(session: &Session) -> Option<E> {
    current_event::<E>(session)?.parse()
}

/// Like [`current`], but only once a summary may have taken it out of the model's sight.
pub(super) fn compacted<E: EventData + 'static>(session: &Session) -> Option<E> {
    let event = current_event::<E>(session)?;
    (current_event::<CompactionSummary>(session)?.seq > event.seq).then(|| event.parse())?
}

fn current_event<E: EventData + 'static>(session: &Session) -> Option<Arc<SessionEvent>> {
    // A session that never had one is not folded at all.
    session.newest_event::<E>()?;
    session.project(|states: &States<E>| states.before(u64::MAX))
}

struct States<E> {
    /// From which seq on each event, or none, was the current one.
    since: Vec<(u64, Option<Arc<SessionEvent>>)>,
    kind: PhantomData<fn() -> E>,
}

impl<E> Default for States<E> {
    fn default() -> Self {
        Self { since: Vec::new(), kind: PhantomData }
    }
}

impl<E> States<E> {
    fn before(&self, seq: u64) -> Option<Arc<SessionEvent>> {
        self.since.iter().rfind(|(since, _)| *since < seq)?.1.clone()
    }
}

impl<E: EventData + 'static> Projection for States<E> {
    fn apply(&mut self, event: &SessionEvent) {
        if event.is::<E>() {
            self.since.push((event.seq, Some(Arc::new(event.clone()))));
        } else if let Some(SurfaceOp::Restore { before }) = event.surface_op {
            self.since.push((event.seq, self.before(before)));
        }
    }
}
