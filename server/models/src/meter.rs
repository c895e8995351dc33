//! What a client shows of the model: its name and effort, and the tokens and money spent.

use std::collections::BTreeMap;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::compaction::CompactionSummary;
use dsh_core::conversation::Conversation;
use dsh_core::llm::Llm;
use dsh_core::session::Projection;
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::events::{AssistantMessage, SessionEvent};
use dsh_protocol::model::Usage;
use dsh_protocol::view::{Control, Meter, SessionState};
use serde::Deserialize;

use crate::commands::current_model;

pub(crate) struct ModelMeter;

impl Plugin for ModelMeter {
    const NAME: &'static str = "model-meter";
    const NEEDS: &'static [&'static str] = &[Conversation::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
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

/// Rewound and compacted turns were paid for, so they count.
#[derive(Default)]
struct Spent {
    by_model: BTreeMap<Author, Usage>,
    /// A whole reply came without its usage.
    has_gaps: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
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

impl Projection for Spent {
    fn apply(&mut self, event: &SessionEvent) {
        if let Some(CompactionSummary { provider, model, usage, .. }) = event.parse() {
            self.add(Author { provider, model }, usage);
        } else if event.is::<AssistantMessage>()
            && let Ok(Answer { message, usage, interrupted }) =
                serde_json::from_str(event.data.get())
            && (usage.is_some() || !interrupted)
        {
            self.add(message.source, usage);
        }
    }
}

impl Spent {
    fn add(&mut self, author: Author, usage: Option<Usage>) {
        self.has_gaps |= usage.is_none();
        *self.by_model.entry(author).or_default() += usage.unwrap_or_default();
    }
}
