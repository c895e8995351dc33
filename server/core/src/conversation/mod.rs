//! `ctx.conversation`: folds session events into the keyed nodes that every client draws.

mod markdown;
mod nodes;
mod view;

pub use markdown::to_markdown;
pub use nodes::Nodes;
pub use view::{View, is_streaming};

use std::sync::Arc;

use anyhow::Result;
use dsh_kernel::{Context, Registry};
use dsh_protocol::events::{SessionEvent, SessionTitle};
use dsh_protocol::view::{Renderer, SessionState};

use crate::agent::Agent;

/// A node definition. Each view has an instance of its own, which sees the events in order,
/// from the first or from the start of some step.
pub trait Fold: Send + 'static {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes);
}

type Definition = Arc<dyn Fn() -> Box<dyn Fold> + Send + Sync>;
type Describer = Arc<dyn Fn(&Agent, &mut SessionState) + Send + Sync>;

#[derive(Default)]
pub struct Conversation {
    definitions: Registry<Definition>,
    describers: Registry<Describer>,
    /// By node kind.
    pub renderers: Registry<Renderer>,
}
crate::plain_registry!(Conversation, "conversation", "conversation");

impl Conversation {
    pub fn define<F: Fold>(
        &self,
        ctx: &Context,
        name: &str,
        new: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<()> {
        Ok(self.definitions.insert(ctx, name, Arc::new(move || Box::new(new())))?)
    }

    /// Adds to the state around the conversation. It runs after most events, so it must be cheap.
    pub fn describe(
        &self,
        ctx: &Context,
        name: &str,
        describer: impl Fn(&Agent, &mut SessionState) + Send + Sync + 'static,
    ) -> Result<()> {
        Ok(self.describers.insert(ctx, name, Arc::new(describer))?)
    }

    /// A view of `events`, which start at seq 0. Of a long log it holds only the end, until
    /// [`View::complete`].
    pub fn view(&self, ctx: &Context, events: &[Arc<SessionEvent>]) -> View {
        View::recent(self.definitions.values(ctx), events)
    }

    pub fn view_of(&self, agent: &Agent) -> View {
        agent.session.with_events(|events| self.view(&agent.ctx, events))
    }

    pub fn state(&self, agent: &Agent) -> SessionState {
        let title = agent.session.newest::<SessionTitle>().map(|event| event.title);
        let mut state = SessionState { title, queue: agent.queued(), ..SessionState::default() };
        self.describers.values(&agent.ctx).iter().for_each(|describe| describe(agent, &mut state));
        state
    }
}
