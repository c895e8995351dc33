use std::sync::Arc;

use dsh_protocol::events::{
    AssistantChunk, SessionEvent, StepEnd, StepStart, SurfaceOp, ToolProgress,
};
use dsh_protocol::session::NodePage;
use dsh_protocol::view::ViewOp;

use super::{Definition, Fold, Nodes};
use crate::session::{Session, timeline_backwards};

/// A recent view starts at the newest step that has at least this many settled events after it.
const RECENT_EVENTS: usize = 2000;

/// One reader's conversation, with its own cursor into the log.
pub struct View {
    definitions: Vec<Definition>,
    folds: Vec<Box<dyn Fold>>,
    nodes: Nodes,
    next_seq: u64,
    lacks_older: bool,
}

impl View {
    /// Folds only the end of a long log, so that opening it costs the same as a short one.
    pub(super) fn recent(definitions: Vec<Definition>, events: &[Arc<SessionEvent>]) -> Self {
        Self::of_newest(definitions, events, RECENT_EVENTS)
    }

    fn of_newest(definitions: Vec<Definition>, events: &[Arc<SessionEvent>], count: usize) -> Self {
        // Once a step has ended, its message and results say all that its streaming did.
        let settled =
            events.iter().rfind(|event| event.is::<StepEnd>()).map_or(0, |event| event.seq);
        let mut backwards =
            timeline_backwards(events).filter(|event| event.seq > settled || !is_streaming(event));
        let mut shown: Vec<_> = backwards.by_ref().take(count).collect();
        backwards.by_ref().inspect(|event| shown.push(event)).find(|event| event.is::<StepStart>());
        let lacks_older = backwards.next().is_some();

        let (folds, next_seq) =
            (definitions.iter().map(|new| new()).collect(), events.len() as u64);
        let mut view = Self { definitions, folds, nodes: Nodes::default(), next_seq, lacks_older };
        shown.iter().rev().for_each(|event| view.fold(event));
        view.nodes.changes = Some(Vec::new());
        view
    }

    /// Takes in the older part too. `events` start at seq 0.
    pub fn complete(&mut self, events: &[Arc<SessionEvent>]) {
        if self.lacks_older {
            *self = Self::of_newest(
                self.definitions.clone(),
                &events[..self.next_seq as usize],
                usize::MAX,
            );
        }
    }

    /// The newest nodes before the one with the id `before`; `None` if there is no such node.
    pub fn page(
        &mut self,
        session: &Session,
        before: Option<&str>,
        limit: usize,
    ) -> Option<NodePage> {
        if self.lacks_older && self.nodes.page(before, limit).is_none_or(|page| !page.has_more) {
            self.complete(&session.all_events());
        }
        self.nodes.page(before, limit)
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    /// Takes in those of `events` that are new to it, and returns the changes that they cause.
    pub fn advance(&mut self, session: &Session, events: &[Arc<SessionEvent>]) -> Vec<ViewOp> {
        for event in events {
            if event.seq < self.next_seq {
                continue;
            }
            if let Some(SurfaceOp::Restore { .. }) = event.surface_op {
                let (through, unsent) =
                    (session.events(0, event.seq as usize + 1), self.nodes.changes.take());
                self.complete(&through);
                self.nodes.changes = unsent;
                let restored = Self::of_newest(self.definitions.clone(), &through, usize::MAX);
                self.folds = restored.folds;
                self.nodes.become_like(restored.nodes);
            } else {
                self.fold(event);
            }
            self.next_seq = event.seq + 1;
        }
        self.nodes.changes.replace(Vec::new()).unwrap_or_default()
    }

    fn fold(&mut self, event: &SessionEvent) {
        self.folds.iter_mut().for_each(|fold| fold.fold(event, &mut self.nodes));
    }
}

/// Whether the event is a piece of output that a later event repeats whole.
pub fn is_streaming(event: &SessionEvent) -> bool {
    event.is::<AssistantChunk>() || event.is::<ToolProgress>()
}
