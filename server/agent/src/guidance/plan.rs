//! Plan mode: the agent is held to reading until the user approves its plan.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::commands::{Command, Commands};
use dsh_core::conversation::{Conversation, Fold, Nodes};
use dsh_core::fail;
use dsh_core::interaction::require_approval;
use dsh_core::prompt::SystemPrompt;
use dsh_core::safety::{Limit, Mode, ModeChanging, Safety};
use dsh_core::session::message;
use dsh_core::text::one_line;
use dsh_core::tools::{Access, Call, Output, Tool, Tools};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::events::{EventData, SessionEvent};
use dsh_protocol::interaction::ApprovalRequest;
use dsh_protocol::message::{Block, Source};
use dsh_protocol::session::{Choice, CommandResult};
use dsh_protocol::view::{Control, NodeData};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::state::{compacted, current};

const GUIDANCE: &str = "Plan mode is on. Change nothing: read, search, run commands that only look, \
    and ask what you must. Then call `exit_plan_mode` with a plan that names the files to change, \
    what changes in each, and how you will check the result.";
const REFUSAL: &str = "In plan mode nothing more is allowed; propose a plan with `exit_plan_mode`.";
/// The control's value, which a client may send back as the command's argument.
const PLANNING: &str = "planning";

/// Offers `/plan` and `exit_plan_mode`.
pub(super) struct PlanMode;

#[derive(Serialize, Deserialize)]
struct Planning {
    active: bool,
    /// The plan that ended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    approved: Option<String>,
}

impl EventData for Planning {
    const TYPE: &'static str = "plan/mode";
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Proposal {
    /// One line.
    #[serde(default)]
    description: String,
    /// Markdown.
    plan: String,
}

impl EventData for Proposal {
    const TYPE: &'static str = "plan/proposed";
}

impl NodeData for Proposal {
    const KIND: &'static str = "plan";
}

fn is_planning(agent: &Agent) -> bool {
    current::<Planning>(&agent.session).is_some_and(|planning| planning.active)
}

impl Plugin for PlanMode {
    const NAME: &'static str = "plan-mode";
    const NEEDS: &'static [&'static str] =
        &[<dyn Safety>::KEY, Commands::KEY, Conversation::KEY, SystemPrompt::KEY, Tools::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let limit = |agent: &Agent| {
            is_planning(agent)
                .then(|| Limit { mode: Mode::ReadOnly, refusal: Some(REFUSAL.into()) })
        };
        ctx.get::<dyn Safety>()?.narrow(ctx, "plan", Arc::new(limit))?;
        ctx.get::<SystemPrompt>()?.fact(ctx, "plan", fact)?;
        let conversation = ctx.get::<Conversation>()?;
        conversation.define(ctx, "plan", || Self)?;
        conversation.describe(ctx, "plan", |agent, state| {
            state.controls.extend(is_planning(agent).then(|| Control {
                id: "plan".to_owned(),
                label: "Plan mode".to_owned(),
                value: PLANNING.to_owned(),
                line: "/plan".to_owned(),
            }));
        })?;
        let command = Command::new("plan", "Have the agent plan before it changes anything", plan)
            .usage("[task|off]")
            .arguments(|agent| std::future::ready(Ok(choices(&agent))));
        ctx.get::<Commands>()?.register(ctx, command)?;
        ctx.get::<Tools>()?.register(ctx, Self)
    }
}

fn fact(agent: &Agent) -> Option<String> {
    if current::<Planning>(&agent.session)?.active {
        return Some(GUIDANCE.to_owned());
    }
    match compacted::<Planning>(&agent.session).and_then(|planning| planning.approved) {
        Some(plan) => {
            Some(format!("The last plan that the user approved, perhaps done:\n\n{plan}"))
        }
        None => agent.session.newest_from("plan").map(|_| "Plan mode is off.".to_owned()),
    }
}

fn choices(agent: &Agent) -> Vec<Choice> {
    let choice = |label: &str, description: &str, current| Choice {
        label: label.to_owned(),
        description: description.to_owned(),
        line: format!("/plan {label}"),
        current,
    };
    match is_planning(agent) {
        true => vec![choice(PLANNING, "Go on", true), choice("off", "Leave with no plan", false)],
        false => Vec::new(),
    }
}

/// Also ends the jobs and terminals that would keep wider rights.
async fn switch(agent: &Arc<Agent>, planning: Planning) -> Result<()> {
    if is_planning(agent) == planning.active {
        return Ok(());
    }
    let safety = agent.ctx.require::<dyn Safety>()?;
    let from = safety.mode(agent);
    agent.session.append(&planning);
    match safety.mode(agent) {
        to if to == from => Ok(()),
        to => agent.ctx.parallel(ModeChanging { agent: agent.clone(), from, to }).await,
    }
}

async fn plan(agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    if input.is_empty() && is_planning(&agent) {
        return Ok(CommandResult::choose("Plan mode", choices(&agent)));
    }
    switch(&agent, Planning { active: input != "off", approved: None }).await?;
    match &*input {
        "off" => return Ok(CommandResult::done("Plan mode is off.")),
        "" | "on" | PLANNING => {}
        task => _ = agent.followup(message(Source::User, vec![Block::text(task)])),
    }
    Ok(CommandResult::done(
        "Plan mode is on: the agent changes nothing until you approve its plan. `/plan off` leaves.",
    ))
}

impl Tool for PlanMode {
    const NAME: &'static str = "exit_plan_mode";
    const DESCRIPTION: &'static str =
        "In plan mode only: ask the user to approve your finished plan.";
    const ACCESS: Access = Access::Session;
    type Args = Proposal;

    async fn run(&self, call: &Arc<Call>, proposal: Proposal) -> Result<Output> {
        if !is_planning(&call.agent) {
            return Err(fail!("NOT_PLANNING", "plan mode is off, so go on with the task."));
        } else if proposal.plan.trim().is_empty() {
            return Err(fail!("INVALID_ARGS", "the plan is empty; write it out in `plan`."));
        }
        call.agent.session.append(&proposal);
        let request = ApprovalRequest {
            title: "Leave plan mode and carry out this plan".to_owned(),
            reason: Some(one_line(&proposal.description, 200)).filter(|line| !line.is_empty()),
            ..ApprovalRequest::default()
        };
        require_approval(call, request).await?;
        switch(&call.agent, Planning { active: false, approved: Some(proposal.plan) }).await?;
        Ok(Output::text("The user approved the plan. Carry it out now."))
    }
}

impl Fold for PlanMode {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes) {
        if let Some(proposal) = event.parse::<Proposal>() {
            let text = format!("**Plan**\n\n{}", proposal.plan.trim());
            nodes.upsert(format!("plan:{}", event.seq), text, &proposal);
        }
    }
}
