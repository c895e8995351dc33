//! Subagents in the parent's log and chat, and `/subagents`.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::agent::events::AgentCreated;
use dsh_core::commands::{Command, Commands};
use dsh_core::conversation::{Conversation, Fold, Nodes};
use dsh_core::session::{Session, Sessions, plugin_message, timeline};
use dsh_core::subagents::{SubagentActed, SubagentStarted};
use dsh_core::text::{code_span, markdown_text};
use dsh_kernel::Context;
use dsh_protocol::events::{EventData, SessionEvent, TurnEndReason};
use dsh_protocol::session::{AgentStatus, Choice, ClientAction, CommandResult};
use dsh_protocol::view::NodeData;
use serde::{Deserialize, Serialize};

use super::child::{FORK, SPAWN};
use super::ending;

#[derive(Serialize, Deserialize)]
pub(super) struct Ended {
    pub(super) id: String,
    pub(super) reason: TurnEndReason,
}

impl EventData for Ended {
    const TYPE: &'static str = "subagent/ended";
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Subagent {
    #[serde(flatten)]
    started: SubagentStarted,
    actions: usize,
    last_action: String,
    /// Absent while it works.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<TurnEndReason>,
}

impl NodeData for Subagent {
    const KIND: &'static str = "subagent";
}

impl Subagent {
    fn status(&self) -> String {
        self.reason.as_ref().map_or_else(|| "is working".to_owned(), ending)
    }

    fn markdown(&self) -> String {
        let SubagentStarted { provider, description, .. } = &self.started;
        let who = match provider.as_str() {
            SPAWN | FORK => "Subagent".to_owned(),
            outside => format!("Subagent ({})", markdown_text(outside)),
        };
        let status = markdown_text(&self.status());
        let actions = match (self.actions, &self.reason) {
            (0, _) => String::new(),
            (count, None) => format!(" Call {count}: {}", code_span(&self.last_action)),
            (1, _) => " It made 1 tool call.".to_owned(),
            (count, _) => format!(" It made {count} tool calls."),
        };
        format!("**{who}** “{}” {status}.{actions}", markdown_text(description))
    }
}

/// In the order of their starts.
#[derive(Default)]
struct Roster {
    all: Vec<Subagent>,
    places: HashMap<String, usize>,
}

impl Roster {
    fn of(session: &Session) -> Vec<Subagent> {
        let mut roster = Self::default();
        if session.newest_event::<SubagentStarted>().is_some() {
            timeline(&session.all_events()).iter().for_each(|event| _ = roster.take_in(event));
        }
        roster.all
    }

    /// Returns the subagent that the event is about.
    fn take_in(&mut self, event: &SessionEvent) -> Option<&Subagent> {
        if let Some(started) = event.parse::<SubagentStarted>() {
            self.places.insert(started.id.clone(), self.all.len());
            self.all.push(Subagent {
                started,
                actions: 0,
                last_action: String::new(),
                reason: None,
            });
            return self.all.last();
        }
        if let Some(SubagentActed { id, action }) = event.parse() {
            let subagent = &mut self.all[*self.places.get(&id)?];
            (subagent.actions, subagent.last_action) = (subagent.actions + 1, action);
            return Some(subagent);
        }
        let Ended { id, reason } = event.parse()?;
        let subagent = &mut self.all[*self.places.get(&id)?];
        subagent.reason = Some(reason);
        Some(subagent)
    }
}

impl Fold for Roster {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes) {
        if let Some(subagent) = self.take_in(event) {
            nodes.upsert(&subagent.started.id, subagent.markdown(), subagent);
        }
    }
}

pub(super) fn register(ctx: &Context) -> Result<()> {
    ctx.get::<Conversation>()?.define(ctx, Subagent::KIND, Roster::default)?;
    ctx.on_parallel(|created: Arc<AgentCreated>| async move {
        close_leftovers(&created.agent);
        Ok(())
    })?;
    let command = Command::new("subagents", "Open a subagent's transcript, or stop them all", run);
    let command = command.usage("[id|stop]").arguments(|agent| async move { Ok(choices(&agent)) });
    ctx.get::<Commands>()?.register(ctx, command)
}

/// No subagent survives a crash, or follows its parent into a copy of the session.
fn close_leftovers(agent: &Agent) {
    for subagent in Roster::of(&agent.session).into_iter().filter(|it| it.reason.is_none()) {
        let SubagentStarted { id, description, .. } = subagent.started;
        agent.session.append(&Ended { id, reason: TurnEndReason::Interrupted });
        let text = format!(
            "The subagent {} was cut off and will not report. Any changes that it made remain.",
            code_span(&description)
        );
        agent.inject(plugin_message("subagent", text));
    }
}

fn choices(agent: &Agent) -> Vec<Choice> {
    let all = Roster::of(&agent.session);
    let choice = |label: &str, description: String, argument: &str| Choice {
        label: label.to_owned(),
        description,
        line: format!("/subagents {argument}"),
        current: false,
    };
    let each =
        all.iter().rev().map(|it| choice(&it.started.description, it.status(), &it.started.id));
    let is_any_working = all.iter().any(|subagent| subagent.reason.is_none());
    each.chain(is_any_working.then(|| choice("Stop them all", String::new(), "stop"))).collect()
}

async fn run(agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    let all = Roster::of(&agent.session);
    if all.is_empty() {
        return Ok(CommandResult::done("This session has had no subagent."));
    } else if input.is_empty() {
        return Ok(CommandResult::choose("Subagents", choices(&agent)));
    } else if input == "stop" {
        agent.cancel_errands();
        return Ok(CommandResult::done(""));
    } else if all.iter().all(|subagent| subagent.started.id != input) {
        return Ok(CommandResult::failed("There is no such subagent; `/subagents` lists them."));
    } else if agent.status() == AgentStatus::Running {
        // An editor that shows one session at a time closes the one that it leaves.
        return Ok(CommandResult::failed("A transcript opens once the agent is idle."));
    }
    Ok(match agent.ctx.require::<Sessions>()?.read(&input).await {
        Ok(_) => CommandResult::done("").then(ClientAction::OpenSession { session_id: input }),
        Err(_) => CommandResult::failed("No transcript of that subagent is stored here."),
    })
}
