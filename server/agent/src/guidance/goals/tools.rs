//! The tools with which the model proposes a goal, and ends one.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::goals::{Goal, GoalStatus, Goals};
use dsh_core::interaction::require_approval;
use dsh_core::tools::{Access, Call, Output, Tool};
use dsh_protocol::interaction::ApprovalRequest;
use schemars::JsonSchema;
use serde::Deserialize;

const FIRST_ROUND_TO_GIVE_UP: u32 = 3;

pub(super) struct CreateGoal;

#[derive(Deserialize, JsonSchema)]
pub(super) struct CreateArgs {
    objective: String,
}

impl Tool for CreateGoal {
    const NAME: &'static str = "create_goal";
    const DESCRIPTION: &'static str =
        "Get turn after turn until a checkable objective is met. Only if the user asks for that.";
    const ACCESS: Access = Access::Session;
    type Args = CreateArgs;

    async fn run(&self, call: &Arc<Call>, args: CreateArgs) -> Result<Output> {
        let goals = call.agent.ctx.require::<dyn Goals>()?;
        let goal = goals.draft(&args.objective)?;
        // Otherwise the model could give itself any number of rounds.
        let request = ApprovalRequest {
            title: format!("Work toward a goal for up to {} rounds", goal.max_rounds),
            reason: Some(goal.objective.clone()),
            ..ApprovalRequest::default()
        };
        require_approval(call, request).await?;
        goals.set(&call.agent, Some(goal));
        Ok(Output::text("The goal is set."))
    }
}

pub(super) struct UpdateGoal;

#[derive(Deserialize, JsonSchema)]
pub(super) struct UpdateArgs {
    /// The evidence, or what you need.
    note: String,
    status: Ending,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Ending {
    Complete,
    Blocked,
}

impl Tool for UpdateGoal {
    const NAME: &'static str = "update_goal";
    const DESCRIPTION: &'static str = "End the goal: it is met, or only the user can unblock it.";
    const ACCESS: Access = Access::Session;
    type Args = UpdateArgs;

    async fn run(&self, call: &Arc<Call>, args: UpdateArgs) -> Result<Output> {
        let goals = call.agent.ctx.require::<dyn Goals>()?;
        let goal = goals.get(&call.agent).filter(|goal| goal.status != GoalStatus::Complete);
        let goal = goal.ok_or_else(|| fail!("NO_GOAL", "there is no open goal."))?;
        let earliest = FIRST_ROUND_TO_GIVE_UP.min(goal.max_rounds);
        let status = match args.status {
            Ending::Complete => GoalStatus::Complete,
            Ending::Blocked if goal.round < earliest && goal.status == GoalStatus::Active => {
                return Err(fail!(
                    "GOAL_TOO_EARLY",
                    "a goal counts as blocked from round {earliest} on. Look for a way that is open to you."
                ));
            }
            Ending::Blocked => GoalStatus::Blocked,
        };
        goals.set(&call.agent, Some(Goal { status, note: args.note, ..goal }));
        Ok(Output::text("No more rounds will start. Tell the user where things stand."))
    }
}
