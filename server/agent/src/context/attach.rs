//! Turns attachments and mentions into messages for the model.

use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::files::{
    Actor, Disk, FileKind, Fs, GlobQuery, READ_BYTES, READ_LINES, Walk, Window, documents_of,
    numbered, path_of_uri, secrets_of, shown_path,
};
use dsh_core::session::plugin_message;
use dsh_core::text::shorten;
use dsh_kernel::Plugin;
use dsh_protocol::editor::Range;
use dsh_protocol::message::{Message, Source};

use super::Mentions;
use super::mention::{DIAGNOSTICS, Mention, mentions};

/// For all that one prompt attaches.
const PROMPT_BYTES: usize = 4 * READ_BYTES;
/// A pasted log may hold any number of `@`.
const MAX_MENTIONS: usize = 200;
const FOLDER_FILES: usize = 200;
const SHOWN_DIAGNOSTICS: usize = 100;

/// From 1, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Lines {
    pub(super) first: u64,
    pub(super) last: u64,
}

impl Lines {
    /// A range that ends at the start of a line does not reach into it.
    pub(super) fn of(range: Range) -> Self {
        let (start, end) = (range.start.min(range.end), range.start.max(range.end));
        let first = u64::from(start.line) + 1;
        Self { first, last: (u64::from(end.line) + u64::from(end.character > 0)).max(first) }
    }
}

impl fmt::Display for Lines {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { first, last } if first == last => write!(formatter, "line {first}"),
            Self { first, last } => write!(formatter, "lines {first}-{last}"),
        }
    }
}

#[derive(PartialEq)]
enum Target {
    File(PathBuf, Option<Lines>),
    Folder(PathBuf),
    Diagnostics,
    /// What was named, and why it cannot be attached.
    Refused(String, &'static str),
}

pub(super) async fn gather(agent: Arc<Agent>, prompts: Vec<Message>) -> Vec<Message> {
    let (mut targets, mut messages, mut room) = (Vec::new(), Vec::new(), PROMPT_BYTES);
    for prompt in &prompts {
        for attachment in &prompt.attachments {
            let path = path_of_uri(&attachment.uri).map(|path| path.display().to_string());
            let lines = attachment.range.map(Lines::of);
            let found = find(&agent, Mention { path: &path.unwrap_or_default(), lines }).await;
            let missing = || Target::Refused(attachment.uri.clone(), "there is no such file.");
            targets.push(found.unwrap_or_else(missing));
        }
        let text = prompt.text();
        for readings in mentions(&text).take(MAX_MENTIONS).collect::<Vec<_>>() {
            for reading in readings {
                if let Some(target) = find(&agent, reading).await {
                    targets.push(target);
                    break;
                }
            }
        }
    }
    for (index, target) in targets.iter().enumerate() {
        if targets[..index].contains(target) {
            continue;
        }
        let heading = format!("The user attached {}", target.name(&agent));
        let text = match target.content(&agent, room).await {
            Ok(content) => format!("{heading}:\n{content}"),
            Err(error) => format!("{heading}:\n(Left out: {error:#})"),
        };
        if !is_in_view(&agent, target, &text) {
            room = room.saturating_sub(text.len());
            messages.push(plugin_message(Mentions::NAME, text));
        }
    }
    messages
}

/// `None` if nothing has that name, as for `@Override`.
async fn find(agent: &Agent, Mention { path: name, lines }: Mention<'_>) -> Option<Target> {
    if name == DIAGNOSTICS {
        return Some(Target::Diagnostics);
    }
    let path = agent.ctx.lookup::<dyn Fs>()?.resolve(agent, name).await.ok()?;
    let stat = agent.ctx.lookup::<dyn Disk>()?.stat(&path).await.ok()?;
    if stat.is_none() {
        documents_of(agent)?.buffer(&path)?;
    }
    let is_secret = secrets_of(agent);
    Some(if is_secret(&path) || is_secret(&agent.session.cwd().join(name)) {
        Target::Refused(name.to_owned(), "it may hold secrets. `read` would ask the user first.")
    } else if stat.is_some_and(|stat| stat.kind == FileKind::Folder) {
        // A stray `@/` or `@~` must not list a whole disk.
        agent
            .roots()
            .iter()
            .any(|root| path.starts_with(root) || !root.starts_with(&path))
            .then_some(())?;
        Target::Folder(path)
    } else {
        Target::File(path, lines)
    })
}

impl Target {
    fn name(&self, agent: &Agent) -> String {
        match self {
            Self::File(path, None) => shown_path(agent, path),
            Self::File(path, Some(lines)) => format!("{lines} of {}", shown_path(agent, path)),
            Self::Folder(path) => format!("the folder {}", shown_path(agent, path)),
            Self::Diagnostics => "the editor's diagnostics".to_owned(),
            Self::Refused(name, _) => name.clone(),
        }
    }

    async fn content(&self, agent: &Arc<Agent>, room: usize) -> Result<String> {
        ensure!(
            room > 0,
            "one prompt attaches at most {} KiB. Read it yourself.",
            PROMPT_BYTES >> 10
        );
        match self {
            Self::File(path, lines) => quote(agent, path, *lines, room.min(READ_BYTES)).await,
            Self::Folder(path) => list(agent, path).await,
            Self::Diagnostics => diagnostics(agent).await,
            Self::Refused(_, why) => anyhow::bail!(*why),
        }
    }
}

/// Whether the model already has this very text, and has not acted on the file since.
fn is_in_view(agent: &Agent, target: &Target, text: &str) -> bool {
    let file_name = match target {
        Target::File(path, _) => path.file_name().map(|name| name.to_string_lossy()),
        _ => None,
    };
    for message in agent.session.history().iter().rev() {
        let names_file =
            |arguments: &str| file_name.as_deref().is_some_and(|name| arguments.contains(name));
        if message.tool_calls().any(|call| names_file(&call.arguments)) {
            return false;
        }
        if matches!(&message.source, Source::Plugin { plugin } if plugin == Mentions::NAME) {
            let earlier = message.text();
            if earlier.lines().next() == text.lines().next() {
                return earlier == text;
            }
        }
    }
    false
}

/// Numbered lines, as `read` gives them. The model may edit what it has been shown this way.
pub(super) async fn quote(
    agent: &Arc<Agent>,
    path: &Path,
    lines: Option<Lines>,
    bytes: usize,
) -> Result<String> {
    let Lines { first, last } = lines.unwrap_or(Lines { first: 1, last: u64::MAX });
    let window = Window { first, lines: (last - first + 1).min(READ_LINES as u64) as usize, bytes };
    let actor = Actor::Context(agent.clone());
    let mut excerpt = agent.ctx.require::<dyn Fs>()?.read_lines(&actor, path, window).await?;
    let next = first + excerpt.lines.len() as u64;
    if excerpt.more && next <= last {
        excerpt.notes.push(format!("Cut short; `read` continues from offset {next}."));
    } else if excerpt.lines.is_empty() {
        excerpt.notes.push(format!("The file has {} lines.", excerpt.total.unwrap_or_default()));
    }
    let notes = excerpt.notes.iter().map(|note| format!("\n({note})"));
    Ok(numbered(first, &excerpt.lines) + &notes.collect::<String>())
}

async fn list(agent: &Arc<Agent>, folder: &Path) -> Result<String> {
    let walk = Walk { roots: vec![folder.to_owned()], ..Walk::default() };
    let query = GlobQuery { walk, limit: FOLDER_FILES, newest_first: true };
    let actor = Actor::Context(agent.clone());
    let mut found = agent.ctx.require::<dyn Fs>()?.glob(&actor, query).await?;
    found.paths.sort();
    let mut lines: Vec<_> = found.paths.iter().map(|path| shown_path(agent, path)).collect();
    if found.total > lines.len() || lines.is_empty() {
        lines.push(format!("(The newest {} of {} files.)", lines.len(), found.total));
    }
    Ok(lines.join("\n"))
}

async fn diagnostics(agent: &Agent) -> Result<String> {
    const UNKNOWN: &str = "this editor does not share its diagnostics.";
    let documents = documents_of(agent).context(UNKNOWN)?;
    let found = documents.diagnostics(None, Duration::ZERO).await?.context(UNKNOWN)?;
    let is_secret = secrets_of(agent);
    let located = found.diagnostics.iter().filter_map(|each| Some((path_of_uri(&each.uri)?, each)));
    let mut all: Vec<_> =
        located.filter(|(path, each)| each.severity <= 2 && !is_secret(path)).collect();
    all.sort_by_key(|(path, each)| (each.severity, path.clone(), each.range.start));
    let mut text = String::new();
    for (path, each) in all.iter().take(SHOWN_DIAGNOSTICS) {
        let severity = if each.severity == 1 { "error" } else { "warning" };
        let (name, line) = (shown_path(agent, path), u64::from(each.range.start.line) + 1);
        writeln!(text, "{name}:{line}: {severity}: {}", shorten(&each.message, 500))?;
    }
    write!(
        text,
        "({} errors and warnings in all. The editor may not have checked every file.)",
        all.len()
    )?;
    Ok(text)
}
