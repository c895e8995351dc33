use std::sync::Arc;

use dsh_protocol::events::{AssistantChunk, SessionEvent, StepEnd, SurfaceOp, ToolProgress};
use dsh_protocol::view::ViewOp;

use super::{Definition, Fold, Nodes};
use crate::session::{Session, timeline};

/// One reader's conversation, with its own cursor into the log.
pub struct View {
    definitions: Vec<Definition>,
    folds: Vec<Box<dyn Fold>>,
    nodes: Nodes,
    next_seq: u64,
}

impl View {
    pub(super) fn new(definitions: Vec<Definition>, events: &[Arc<SessionEvent>]) -> Self {
        let folds = definitions.iter().map(|new| new()).collect();
        let mut view =
            Self { definitions, folds, nodes: Nodes::default(), next_seq: events.len() as u64 };
        // Once a step has ended, its message and results say all that its streaming did.
        let settled =
            events.iter().rfind(|event| event.is::<StepEnd>()).map_or(0, |event| event.seq);
        for event in timeline(events) {
            if event.seq > settled || !is_streaming(&event) {
                view.fold(&event);
            }
        }
        view.nodes.changes = Some(Vec::new());
        view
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
            self.next_seq = event.seq + 1;
            if let Some(SurfaceOp::Restore { .. }) = event.surface_op {
                let restored =
                    Self::new(self.definitions.clone(), &session.events(0, self.next_seq as usize));
                self.folds = restored.folds;
                self.nodes.become_like(restored.nodes);
            } else {
                self.fold(event);
            }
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
