//! `/goal`.

use std::future::ready;

use anyhow::{Context as _, Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::commands::Command;
use dsh_core::goals::{Goal, GoalStatus, Goals};
use dsh_protocol::session::{Choice, CommandResult};

use super::to_markdown;

const ACTIONS: [(&str, &str); 4] = [
    ("pause", "Start no more rounds"),
    ("resume", "Go on, with more rounds if they are used up"),
    ("edit", "Change the objective"),
    ("clear", "Drop the goal"),
];

pub(super) fn command() -> Command {
    let choice = |(label, description): (&str, &str)| Choice {
        label: label.to_owned(),
        description: description.to_owned(),
        line: format!("/goal {label}"),
        current: false,
    };
    let about = "Keep the agent working until an objective is met";
    Command::new("goal", about, |agent, input| ready(run(&agent, &input)))
        .usage("[objective|edit <objective>|pause|resume|clear]")
        .arguments(move |_| ready(Ok(ACTIONS.map(choice).into())))
}

fn run(agent: &Agent, input: &str) -> Result<CommandResult> {
    let goals = agent.ctx.require::<dyn Goals>()?;
    let existing =
        || goals.get(agent).context("There is no goal; set one with `/goal <objective>`.");
    let open = || -> Result<Goal> {
        let goal = existing()?;
        ensure!(goal.status != GoalStatus::Complete, "The goal is complete; set a new one.");
        Ok(Goal { note: String::new(), ..goal })
    };
    let changed = match input.split_once(char::is_whitespace).unwrap_or((input, "")) {
        ("", _) => return Ok(CommandResult::done(to_markdown(Some(&existing()?)))),
        ("clear", "") => existing().map(|_| None)?,
        ("pause", "") => Some(Goal { status: GoalStatus::Paused, ..open()? }),
        ("resume", "") => {
            let mut goal = Goal { status: GoalStatus::Active, ..open()? };
            if goal.round >= goal.max_rounds {
                goal.max_rounds =
                    goal.round.saturating_add(goals.draft(&goal.objective)?.max_rounds);
            }
            Some(goal)
        }
        // With no goal to edit, the word starts an objective.
        ("edit", objective) if objective.is_empty() || open().is_ok() => {
            Some(Goal { objective: goals.draft(objective)?.objective, ..open()? })
        }
        _ => Some(goals.draft(input)?),
    };
    goals.set(agent, changed);
    Ok(CommandResult::done(""))
}
