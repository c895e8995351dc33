//! Reads `hooks.json`, from the user's configuration and from a trusted workspace.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use dsh_core::agent::Agent;
use dsh_core::host::{WorkspaceFile, workspace_file};
use dsh_core::launch::Home;
use dsh_core::text::markdown_text;
use dsh_kernel::yaml;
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
    let read = |path: &Path| {
        read(agent, path)
            .with_context(|| format!("{} is not valid; mend or remove it", path.display()))
    };
    Ok(paths.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?.concat())
}

fn read(agent: &Agent, path: &Path) -> Result<Vec<Arc<Hook>>> {
    let Some(text) = yaml::read_text(path)?.filter(|text| !text.trim().is_empty()) else {
        return Ok(Vec::new());
    };
    let mut hooks = Vec::new();
    for (name, groups) in serde_json::from_str::<File>(&text)?.hooks {
        let point = serde_json::from_value(name.clone().into()).ok();
        for group in groups {
            let pattern = group.matcher.filter(|pattern| !matches!(pattern.as_str(), "" | "*"));
            let matcher = pattern
                .map(|pattern| {
                    RegexBuilder::new(&format!("^(?:{pattern})$")).case_insensitive(true).build()
                })
                .transpose()?;
            for Entry { command, timeout } in group.hooks {
                let timeout =
                    Duration::try_from_secs_f64(timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS))?;
                match point.zip(command) {
                    Some((point, command)) => hooks.push(Arc::new(Hook { point, matcher: matcher.clone(), command, timeout })),
                    None => agent.warn_once(&markdown_text(&format!(
                        "A `{name}` hook in {} is skipped: dsh has no such event, or the hook has no `command`.",
                        path.display()
                    ))),
                }
            }
        }
    }
    Ok(hooks)
}
