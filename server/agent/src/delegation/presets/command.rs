//! `/preset`, its control, and the node that says which preset a session has.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::commands::{Command, Commands};
use dsh_core::conversation::{Conversation, Fold, Nodes};
use dsh_core::presets::{PresetSelected, Presets, preset_of};
use dsh_core::text::{code_span, markdown_text};
use dsh_kernel::Context;
use dsh_protocol::events::SessionEvent;
use dsh_protocol::session::{Choice, CommandResult};
use dsh_protocol::view::{Control, Level, NoticeNode};

use super::{AgentPresets, is_blank};
use crate::chat::new_session;

const NAME: &str = "preset";

pub(super) fn register(ctx: &Context, presets: &Arc<AgentPresets>) -> Result<()> {
    let (runner, completer) = (presets.clone(), presets.clone());
    let command = Command::new(NAME, "Choose the agent's tools and prompt", move |agent, name| {
        let presets = runner.clone();
        async move {
            let failed = |error| CommandResult::failed(markdown_text(&format!("{error:#}")));
            Ok(presets.run(&agent, &name).await.unwrap_or_else(failed))
        }
    });
    let command = command.usage("[name]").arguments(move |agent| {
        let presets = completer.clone();
        async move { Ok(presets.choices(&agent).await) }
    });
    ctx.get::<Commands>()?.register(ctx, command)?;
    let conversation = ctx.get::<Conversation>()?;
    conversation.define(ctx, NAME, || PresetNode)?;
    conversation.describe(ctx, NAME, |agent, state| {
        state.controls.push(Control {
            id: NAME.to_owned(),
            label: "Preset".to_owned(),
            value: preset_of(&agent.session),
            line: format!("/{NAME}"),
        });
    })
}

impl AgentPresets {
    async fn run(&self, agent: &Agent, name: &str) -> Result<CommandResult> {
        if name.is_empty() {
            let prompt = if is_blank(agent) { "Preset" } else { "Preset for a new session" };
            return Ok(CommandResult::choose(prompt, self.choices(agent).await));
        }
        if let Ok(_no_turn) = agent.hold().await
            && is_blank(agent)
        {
            self.select(agent, Some(name)).await?;
            return Ok(CommandResult::done(""));
        }
        let name_shown = code_span(name);
        if name == preset_of(&agent.session) {
            return Ok(CommandResult::done(format!("The preset is {name_shown} already.")));
        }
        let text = format!("This session keeps its preset, so {name_shown} needs a new one.");
        Ok(CommandResult { text, ..new_session(agent, name).await? })
    }

    async fn choices(&self, agent: &Agent) -> Vec<Choice> {
        let mut choices = Vec::new();
        for name in self.library.names() {
            let described = async {
                let definition = self.library.read(&name)?;
                self.check(&name, definition.rows).await.map(|()| definition.description)
            };
            let description = described.await.unwrap_or_else(|error| format!("Broken: {error:#}"));
            let (line, current) = (format!("/{NAME} {name}"), name == preset_of(&agent.session));
            choices.push(Choice { label: name, description, line, current });
        }
        choices
    }
}

struct PresetNode;

impl Fold for PresetNode {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes) {
        if let Some(PresetSelected { name }) = event.parse() {
            let text = format!("The preset is {}.", code_span(&name));
            nodes.upsert(NAME, text, &NoticeNode { level: Level::Info, code: None });
        }
    }
}
