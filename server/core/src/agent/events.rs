//! The agent's extension points. Each is dispatched through the agent's own context.

use std::sync::Arc;

use dsh_kernel::event;
use dsh_protocol::Failure;
use dsh_protocol::message::Message;
use dsh_protocol::model::ModelConfig;

use super::{Agent, Turn, TurnOutcome};

/// Where in a turn an event happens.
#[derive(Clone)]
pub struct Step {
    pub agent: Arc<Agent>,
    pub turn: Arc<Turn>,
    /// From 1 in each turn.
    pub number: u32,
}

/// A new or resumed agent, known by its id but before any turn. An error rolls its creation back.
pub struct AgentCreated {
    pub agent: Arc<Agent>,
}
event!(AgentCreated, "agent/created", Parallel);

/// Decides which messages enter the step. The default enters `input` as it stands.
pub struct PreStep {
    pub step: Step,
    /// What was claimed from the inbox, and what outer listeners have added.
    pub input: Vec<Message>,
}
event!(PreStep, "agent/pre-step", Waterfall -> Entry);

pub enum Entry {
    Enter(Vec<Message>),
    /// Ends the turn as blocked, for this reason.
    Reject(String),
}

/// Chooses the model settings of a request. Messages, prompt and tools are out of its reach.
pub struct AgentRequest {
    pub step: Step,
    pub config: ModelConfig,
}
event!(AgentRequest, "agent/request", Waterfall -> ModelConfig);

/// Decides whether a failed request is made again. The default gives up.
pub struct RequestError {
    pub step: Step,
    pub config: ModelConfig,
    pub failure: Failure,
    /// The failures of this step's earlier attempts.
    pub earlier: Vec<Failure>,
}
event!(RequestError, "agent/request-error", Waterfall -> Recovery);

pub enum Recovery {
    /// Derives the history afresh and tries again, within the same step.
    Retry,
    Fail(Failure),
}

/// The model owes no response. A listener may steer, to prolong the turn, or return a stop.
pub struct TurnStopping {
    pub step: Step,
}
event!(TurnStopping, "agent/turn-stopping", Serial -> Stop);

/// Ends the turn even if input waits.
pub struct Stop;

/// `turn/end` is logged. A follow-up sent from here keeps the agent running.
pub struct TurnEnded {
    pub agent: Arc<Agent>,
    pub turn: u32,
    pub outcome: Arc<TurnOutcome>,
}
event!(TurnEnded, "agent/turn-ended", Emit);
