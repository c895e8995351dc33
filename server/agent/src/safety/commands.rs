//! `/permission`, `/trust`, and the control that shows the mode.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::commands::{Command, Commands};
use dsh_core::conversation::Conversation;
use dsh_core::process::Subprocess;
use dsh_core::safety::{Mode, ModeChanging, Safety, TrustChanged};
use dsh_core::text::code_span;
use dsh_kernel::Context;
use dsh_protocol::session::{Choice, CommandResult};
use dsh_protocol::view::Control;

use super::confine::describe;
use super::policy::{Policy, parse_mode};
use super::rules::Rule;

pub(super) fn register(ctx: &Context, policy: &Arc<Policy>) -> Result<()> {
    let commands = ctx.get::<Commands>()?;
    let [runner, completer, truster, describer] = [(); 4].map(|()| policy.clone());
    let about = "Choose what the agent may do unasked";
    let permission = Command::new("permission", about, move |agent, input| {
        let policy = runner.clone();
        async move { policy.permission(agent, &input).await }
    });
    let permission = permission.usage("[preset|show|forget]").arguments(move |agent| {
        let show = choice("show", "The sandbox in force and the remembered rules", "show");
        let forget = choice("forget", "Remove a remembered rule", "forget");
        std::future::ready(Ok([completer.presets(&agent), vec![show, forget]].concat()))
    });
    commands.register(ctx, permission)?;
    let about = "Let this workspace start its own hooks and servers";
    let trust = Command::new("trust", about, move |agent, input| {
        std::future::ready(truster.trust(&agent, &input))
    });
    commands.register(ctx, trust.usage("[off]"))?;
    ctx.get::<Conversation>()?.describe(ctx, "permission", move |agent, state| {
        state.controls.push(Control {
            id: "permission".to_owned(),
            label: "Permission".to_owned(),
            value: describer.mode(agent).name().to_owned(),
            line: "/permission".to_owned(),
        });
    })
}

fn choice(label: &str, description: &str, argument: &str) -> Choice {
    let (label, description) = (label.to_owned(), description.to_owned());
    Choice { label, description, line: format!("/permission {argument}"), current: false }
}

fn meaning(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly => "Every change needs your approval",
        Mode::WorkspaceWrite => "Changes the workspace; asks for the network, secrets and the rest",
        Mode::DangerFullAccess => "No sandbox and no approvals",
    }
}

/// Stays the same while other rules come and go.
fn id_of(rule: &Rule) -> String {
    blake3::hash(rule.to_string().as_bytes()).to_hex()[..6].to_owned()
}

impl Policy {
    async fn permission(&self, agent: Arc<Agent>, input: &str) -> Result<CommandResult> {
        match input.split_once(' ').unwrap_or((input, "")) {
            ("", _) => Ok(CommandResult::choose("Permission", self.presets(&agent))),
            ("show", _) => self.show(&agent).await,
            ("forget", which) => self.forget(&agent, which.trim()),
            _ => self.choose(agent, parse_mode(input)?).await,
        }
    }

    fn presets(&self, agent: &Agent) -> Vec<Choice> {
        let chosen = self.chosen(agent);
        let preset = |mode: Mode| Choice {
            current: mode == chosen,
            ..choice(mode.name(), meaning(mode), mode.name())
        };
        Mode::ALL.map(preset).into()
    }

    async fn choose(&self, agent: Arc<Agent>, to: Mode) -> Result<CommandResult> {
        let from = self.chosen(&agent);
        if from != to {
            agent.ctx.parallel(ModeChanging { agent: agent.clone(), from, to }).await?;
        }
        self.choices().record(&agent.session, to)?;
        let mut text = format!("Permission is `{}`. {}.", to.name(), meaning(to));
        if self.mode(&agent) < to {
            text += &format!(" For now the agent is held to `{}`.", self.mode(&agent).name());
        }
        Ok(CommandResult::done(text))
    }

    async fn show(&self, agent: &Agent) -> Result<CommandResult> {
        let (mode, workspace) = (self.mode(agent), self.workspaces.load(agent.session.cwd())?);
        let mut parts = vec![format!("Permission is `{}`. {}.", mode.name(), meaning(mode))];
        if mode != Mode::DangerFullAccess {
            parts.push(describe(&agent.ctx.require::<dyn Subprocess>()?.sandbox().await?));
        }
        let trust = if workspace.trusted { "trusted" } else { "not trusted" };
        parts.push(format!("This workspace is {trust}."));
        if !workspace.rules.is_empty() {
            let item = |rule: &Rule| format!("\n- {}", code_span(&rule.to_string()));
            let list: String = workspace.rules.iter().map(item).collect();
            parts.push(format!("Always allowed here (`/permission forget` removes one):{list}"));
        }
        Ok(CommandResult::done(parts.join("\n\n")))
    }

    fn forget(&self, agent: &Agent, which: &str) -> Result<CommandResult> {
        let rules = self.workspaces.load(agent.session.cwd())?.rules;
        if rules.is_empty() {
            return Ok(CommandResult::done("No rule is remembered for this workspace."));
        }
        let is_meant = |rule: &Rule| which == "all" || id_of(rule) == which;
        let meant = rules.iter().filter(|rule| is_meant(rule));
        let meant: Vec<_> = meant.map(|rule| code_span(&rule.to_string())).collect();
        if which.is_empty() {
            let each =
                |rule: &Rule| choice(&rule.to_string(), "", &format!("forget {}", id_of(rule)));
            let choices = rules.iter().map(each).chain([choice("All of them", "", "forget all")]);
            return Ok(CommandResult::choose("Forget a rule", choices.collect()));
        } else if meant.is_empty() {
            return Ok(CommandResult::failed(
                "There is no such rule; `/permission forget` lists them.",
            ));
        }
        self.workspaces
            .change(agent.session.cwd(), |it| it.rules.retain(|rule| !is_meant(rule)))?;
        Ok(CommandResult::done(format!("Forgot {}.", meant.join(", "))))
    }

    fn trust(&self, agent: &Agent, input: &str) -> Result<CommandResult> {
        let (trusted, verb, effect) = match input {
            "" | "on" => (true, "Trusted", "may start. `/trust off` takes this back"),
            "off" => (false, "No longer trusted", "will not start"),
            _ => return Ok(CommandResult::failed("Use `/trust`, or `/trust off`.")),
        };
        let mut names = Vec::new();
        for folder in agent.roots() {
            self.workspaces.change(&folder, |workspace| workspace.trusted = trusted)?;
            names.push(code_span(&folder.display().to_string()));
            agent.ctx.emit(&TrustChanged { folder });
        }
        let names = names.join(", ");
        Ok(CommandResult::done(format!("{verb}: {names}. Hooks and servers named there {effect}.")))
    }
}
