//! What a client shows of the model: its name and effort, and the tokens and money spent.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::agent::events::{PreStep, TurnEnded};
use dsh_core::compaction::CompactionSummary;
use dsh_core::conversation::Conversation;
use dsh_core::llm::Llm;
use dsh_core::session::{Projection, in_parts};
use dsh_kernel::{Context, Next, NoConfig, Plugin, Service};
use dsh_protocol::events::{AssistantMessage, EventData, SessionEvent};
use dsh_protocol::model::Usage;
use dsh_protocol::view::{Control, Meter, SessionState};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::commands::current_model;

const EVENTS_PER_THREAD: usize = 5000;

pub(crate) struct ModelMeter;

impl Plugin for ModelMeter {
    const NAME: &'static str = "model-meter";
    const NEEDS: &'static [&'static str] = &[Conversation::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        // Outside the run limits, which read the meter.
        ctx.with_priority(-60).wrap(|event: PreStep, next: Next<PreStep>| {
            charge_ancestors(&event.step.agent);
            next.run(event)
        })?;
        ctx.on(|ended: &TurnEnded| charge_ancestors(&ended.agent))?;
        ctx.get::<Conversation>()?.describe(ctx, "model", |agent, state| _ = describe(agent, state))
    }
}

/// Fails where no model is set up, which the next request reports.
fn describe(agent: &Agent, state: &mut SessionState) -> Result<()> {
    let (llm, (config, model)) = (agent.ctx.require::<Llm>()?, current_model(agent)?);
    state.controls.push(control("model", "Model", config.model));
    if !model.efforts.is_empty() {
        let effort = config.reasoning_effort.or(model.effort).unwrap_or_else(|| "auto".to_owned());
        state.controls.push(control("effort", "Effort", effort));
    }
    let mut meter = Meter {
        context_tokens: agent.session.context_size().tokens,
        context_window: model.context_window,
        ..Meter::default()
    };
    agent.session.project(|spent: &Spent| {
        spent.by_model.values().for_each(|usage| meter.usage += *usage);
        let costs = spent.by_model.iter().map(|(Author { provider, model }, usage)| {
            llm.adapter(&agent.ctx, provider).ok()?.info(model).price?.of(usage)
        });
        if !spent.has_gaps && !spent.by_model.is_empty() {
            meter.cost_usd = costs.sum();
        }
    });
    state.meter = Some(meter);
    Ok(())
}

fn control(id: &str, label: &str, value: String) -> Control {
    Control { id: id.to_owned(), label: label.to_owned(), value, line: format!("/{id}") }
}

/// Subagents, and rewound and compacted turns, were paid for, so they count.
#[derive(Default)]
struct Spent {
    by_model: BTreeMap<Author, Usage>,
    /// A whole reply came without its usage.
    has_gaps: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Author {
    provider: String,
    model: String,
}

/// An `assistant/message` without its content, which is most of it.
#[derive(Deserialize)]
struct Answer {
    message: Envelope,
    usage: Option<Usage>,
    #[serde(default)]
    interrupted: bool,
}

#[derive(Deserialize)]
struct Envelope {
    source: Author,
}

/// One reply to pay for. As an event, one that a subagent got, at any depth.
#[derive(Serialize, Deserialize)]
struct Charge {
    author: Author,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
}

impl EventData for Charge {
    const TYPE: &'static str = "subagent/spent";
}

impl Charge {
    /// For a reply that the session itself got.
    fn own(event: &SessionEvent) -> Option<Self> {
        if let Some(CompactionSummary { provider, model, usage, .. }) = event.parse() {
            return Some(Self { author: Author { provider, model }, usage });
        }
        let Answer { message, usage, interrupted } =
            event.is::<AssistantMessage>().then(|| event.data.parse().ok())??;
        (usage.is_some() || !interrupted).then_some(Self { author: message.source, usage })
    }
}

impl Spent {
    fn add(&mut self, author: Author, usage: Usage) {
        *self.by_model.entry(author).or_default() += usage;
    }
}

impl Projection for Spent {
    fn apply(&mut self, event: &SessionEvent) {
        if let Some(Charge { author, usage }) = Charge::own(event).or_else(|| event.parse()) {
            self.has_gaps |= usage.is_none();
            self.add(author, usage.unwrap_or_default());
        }
    }

    fn apply_all(&mut self, events: &[Arc<SessionEvent>]) {
        let parts = in_parts(events.len(), EVENTS_PER_THREAD, |part| {
            let mut spent = Self::default();
            events[part].iter().for_each(|event| spent.apply(event));
            spent
        });
        for Self { by_model, has_gaps } in parts {
            self.has_gaps |= has_gaps;
            by_model.into_iter().for_each(|(author, usage)| self.add(author, usage));
        }
    }
}

/// The seq up to which a subagent's replies are in its ancestors' logs.
#[derive(Default)]
struct Charged(Mutex<u64>);

fn charge_ancestors(agent: &Agent) {
    let Some(parent) = agent.parent() else { return };
    let charged = agent.session.local::<Charged>();
    let mut next = charged.0.lock();
    for event in agent.session.events(*next, usize::MAX) {
        if let Some(charge) = Charge::own(&event) {
            parent.lineage().for_each(|ancestor| _ = ancestor.session.append(&charge));
        }
        *next = event.seq + 1;
    }
}
