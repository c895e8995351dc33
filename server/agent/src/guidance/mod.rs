//! What steers the work: instructions, skills, todos, plans, goals and guards.

mod goals;
mod guards;
mod instructions;
mod plan;
mod shelf;
mod skills;
mod state;
mod todos;

use dsh_core::agent::events::{Entry, PreStep};
use dsh_protocol::message::Source;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![
        instructions::Instructions,
        skills::Skills,
        todos::Todos,
        plan::PlanMode,
        goals::GoalRounds,
        guards::RepeatReminder,
        guards::RunLimits,
    ]
}

fn has_prompt(event: &PreStep) -> bool {
    event.input.iter().any(|message| message.source == Source::User)
}

/// Ends the turn. The step's input waits for the next one, so that nothing is lost.
fn stop_turn(PreStep { step, input }: PreStep, reason: String) -> Entry {
    input.into_iter().for_each(|message| step.agent.inject(message));
    Entry::Reject(reason)
}

/// `text` between tags that it cannot close.
fn tagged(tag: &str, attribute: &str, value: &str, text: &str) -> String {
    let text = text.trim().replace(&format!("</{tag}"), &format!("<\\/{tag}"));
    format!("<{tag} {attribute}={value:?}>\n{text}\n</{tag}>")
}
