//! Reads `hooks.json`, from the user's configuration and from a trusted workspace.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use dsh_core::agent::Agent;
use dsh_core::launch::Home;
use dsh_core::safety::{WorkspaceFile, workspace_file};
use dsh_core::text::markdown_text;
use dsh_kernel::config_file::read_json;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

const DEFAULT_TIMEOUT_SECONDS: f64 = 600.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Point {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    Stop,
    SubagentStart,
    SubagentStop,
}

pub(super) struct Hook {
    pub(super) point: Point,
    matcher: Option<Regex>,
    pub(super) command: String,
    pub(super) timeout: Duration,
}

#[derive(Deserialize)]
struct File {
    hooks: BTreeMap<String, Vec<Group>>,
}

#[derive(Deserialize)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    command: Option<String>,
    /// In seconds.
    timeout: Option<f64>,
}

impl Hook {
    pub(super) fn applies(&self, point: Point, subject: &str) -> bool {
        self.point == point
            && (subject.is_empty()
                || self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(subject)))
    }
}

/// A tool's name as this format spells it: `web_fetch` is `WebFetch`.
pub(super) fn foreign_name(tool: &str) -> String {
    if tool.starts_with("mcp__") {
        return tool.to_owned();
    }
    let capitalized =
        |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
    tool.split('_').filter_map(capitalized).collect()
}

pub(super) fn load(agent: &Agent) -> Result<Vec<Arc<Hook>>> {
    let mut paths = vec![agent.ctx.require::<Home>()?.config.join("hooks.json")];
    match workspace_file(agent, ".dsh/hooks.json") {
        WorkspaceFile::Trusted(path) => paths.push(path),
        WorkspaceFile::Untrusted(advice) => agent.warn_once(&advice),
        WorkspaceFile::Absent => {}
    }
    let mut hooks = Vec::new();
    for path in paths {
        let events = read_json::<File>(&path)?.map(|file| file.hooks).unwrap_or_default();
        for (event, groups) in events {
            let invalid = || format!("{} is not valid: hooks.{event}", path.display());
            for group in groups {
                hooks.extend(group.into_hooks(agent, &path, &event).with_context(invalid)?);
            }
        }
    }
    Ok(hooks)
}

impl Group {
    fn into_hooks(self, agent: &Agent, path: &Path, event: &str) -> Result<Vec<Arc<Hook>>> {
        let point = serde_json::from_value(event.into()).ok();
        let (matcher, mut hooks) = (matcher_of(&self.matcher.unwrap_or_default())?, Vec::new());
        for Entry { command, timeout } in self.hooks {
            let timeout = Duration::try_from_secs_f64(timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
            let timeout = timeout.ok().context("`timeout` must be a number of seconds")?;
            let Some((point, command)) = point.zip(command) else {
                agent.warn_once(&markdown_text(&format!(
                    "A `{event}` hook in {} is skipped: dsh has no such event, or the hook has no `command`.",
                    path.display()
                )));
                continue;
            };
            hooks.push(Arc::new(Hook { point, matcher: matcher.clone(), command, timeout }));
        }
        Ok(hooks)
    }
}

/// No name has a space or a comma, so `Edit | Write` and `Edit, Write` are lists too. Taken
/// literally they would match nothing, and a guard would never run.
fn matcher_of(written: &str) -> Result<Option<Regex>> {
    let mut pattern: String = written.split_whitespace().collect();
    if matches!(pattern.as_str(), "" | "*") {
        return Ok(None);
    } else if !pattern.contains('{') {
        pattern = pattern.replace(',', "|");
    }
    Ok(Some(RegexBuilder::new(&format!("^(?:{pattern})$")).case_insensitive(true).build()?))
}
