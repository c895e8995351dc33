//! `ctx.systemPrompt`: the fixed sections of the prompt, and the facts that change.

use std::sync::Arc;

use anyhow::Result;
use dsh_kernel::{Context, Registry};
use dsh_protocol::message::Message;

use crate::agent::Agent;
use crate::session::plugin_message;

type Fact = Arc<dyn Fn(&Agent) -> Option<String> + Send + Sync>;

#[derive(Default)]
pub struct SystemPrompt {
    sections: Registry<(i32, Arc<str>)>,
    facts: Registry<(String, Fact)>,
}
crate::plain_registry!(SystemPrompt, "systemPrompt", "system-prompt");

impl SystemPrompt {
    /// Adds fixed text. Lower `order` comes first: identity is -100, tool guidance 100 to 199.
    pub fn section(&self, ctx: &Context, name: &str, order: i32, text: &str) -> Result<()> {
        Ok(self.sections.insert(ctx, name, (order, text.trim().into()))?)
    }

    /// Adds something that may change during a session. It travels as a logged message, sent when
    /// its text differs from what the model last saw, so that the provider's cache stays warm.
    pub fn fact(
        &self,
        ctx: &Context,
        name: &str,
        text: impl Fn(&Agent) -> Option<String> + Send + Sync + 'static,
    ) -> Result<()> {
        Ok(self.facts.insert(ctx, name, (name.to_owned(), Arc::new(text)))?)
    }

    pub fn assemble(&self, agent: &Agent) -> String {
        let mut sections = self.sections.values(&agent.ctx);
        sections.retain(|(_, text)| !text.is_empty());
        sections.sort_by_key(|(order, _)| *order);
        sections.iter().map(|(_, text)| &**text).collect::<Vec<_>>().join("\n\n")
    }

    /// The facts that the model has not seen as they are now.
    pub fn changed_facts(&self, agent: &Agent) -> Vec<Message> {
        let facts = self.facts.values(&agent.ctx).into_iter();
        facts.filter_map(|(name, text)| if_changed(agent, &name, text(agent)?)).collect()
    }
}

/// A message from `plugin`, unless its newest one in the history says the same.
pub fn if_changed(agent: &Agent, plugin: &str, text: String) -> Option<Message> {
    let seen = agent.session.newest_from(plugin).is_some_and(|message| message.text() == text);
    (!seen).then(|| plugin_message(plugin, text))
}
