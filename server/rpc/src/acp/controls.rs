//! The session's controls as ACP modes and configuration options.

use std::sync::Arc;

use agent_client_protocol_schema::v1::*;
use anyhow::{Context as _, Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::commands::Commands;
use dsh_core::conversation::Conversation;
use dsh_core::safety::{Mode, Safety};
use dsh_protocol::view::Control;

use super::Link;

const PERMISSION: &str = "permission";

pub(super) fn modes(agent: &Agent) -> Option<SessionModeState> {
    let current = agent.ctx.lookup::<dyn Safety>()?.mode(agent);
    Some(SessionModeState::new(
        current.name(),
        Mode::ALL.map(|mode| SessionMode::new(mode.name(), mode.name())).into(),
    ))
}

fn controls(agent: &Agent) -> Result<Vec<Control>> {
    Ok(agent.ctx.require::<Conversation>()?.state(agent).controls)
}

/// A control's values are what its command completes to.
pub(super) async fn options(agent: &Arc<Agent>) -> Result<Vec<SessionConfigOption>> {
    let mut options = Vec::new();
    for Control { id, label, value, line } in controls(agent)? {
        let completions =
            agent.ctx.require::<Commands>()?.complete(agent, &format!("{line} ")).await?;
        let mut values: Vec<_> =
            completions.into_iter().map(|completion| completion.insert_text).collect();
        values
            .retain(|value| id != PERMISSION || Mode::ALL.iter().any(|mode| mode.name() == value));
        let is_current = |each: &&String| **each == value || each.ends_with(&format!("/{value}"));
        let current = values.iter().find(is_current).unwrap_or(&value).clone();
        if !values.contains(&current) {
            values.insert(0, current.clone());
        }
        let category = match id.as_str() {
            PERMISSION => Some(SessionConfigOptionCategory::Mode),
            "model" => Some(SessionConfigOptionCategory::Model),
            "effort" => Some(SessionConfigOptionCategory::ThoughtLevel),
            _ => None,
        };
        let values: Vec<_> = values
            .into_iter()
            .map(|value| SessionConfigSelectOption::new(value.clone(), value))
            .collect();
        options.push(SessionConfigOption::select(id, label, current, values).category(category));
    }
    Ok(options)
}

pub(super) async fn set_mode(
    link: Arc<Link>,
    request: SetSessionModeRequest,
) -> Result<SetSessionModeResponse> {
    set(&link.feed(&request.session_id)?.agent, PERMISSION, &request.mode_id.0).await?;
    Ok(SetSessionModeResponse::new())
}

pub(super) async fn set_option(
    link: Arc<Link>,
    request: SetSessionConfigOptionRequest,
) -> Result<SetSessionConfigOptionResponse> {
    let agent = link.feed(&request.session_id)?.agent.clone();
    let SessionConfigOptionValue::ValueId { value } = request.value else {
        anyhow::bail!("every option takes one of its listed values")
    };
    set(&agent, &request.config_id.0, &value.0).await?;
    Ok(SetSessionConfigOptionResponse::new(options(&agent).await?))
}

async fn set(agent: &Arc<Agent>, id: &str, value: &str) -> Result<()> {
    let control = controls(agent)?
        .into_iter()
        .find(|control| control.id == id)
        .with_context(|| format!("there is no option `{id}`"))?;
    let result =
        agent.ctx.require::<Commands>()?.run(agent, &format!("{} {value}", control.line)).await?;
    ensure!(result.ok, "{}", result.text);
    Ok(())
}
