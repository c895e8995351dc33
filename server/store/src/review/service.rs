//! `ctx.review`, and `/review`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::fail;
use dsh_core::files::{editor_uri, path_of_uri, shown_path, without_line_end};
use dsh_core::review::Review;
use dsh_core::session::plugin_message;
use dsh_core::text::{code_block, head_and_tail, markdown_text};
use dsh_protocol::review::{Hunk, ResolveParams, Resolved, ReviewAction, ReviewFile};
use dsh_protocol::session::{Choice, ClientAction, CommandResult};
use futures_util::{StreamExt, stream};

use super::file::Action;
use super::ledger::Ledger;
use super::lines;
use super::wording::{counted, named};
use super::workspace::{AT_ONCE, Workspace};

/// How much of the resolved hunks the model is shown.
const QUOTED_BYTES: usize = 6000;

pub(super) struct LoggedReview;

#[async_trait]
impl Review for LoggedReview {
    async fn list(&self, agent: &Arc<Agent>, uris: Option<&[String]>) -> Result<Vec<ReviewFile>> {
        let workspace = Workspace::of(agent)?;
        let paths = pending_paths(&workspace, uris).await?;
        Ok(pending_files(&workspace, paths).await.into_iter().map(|(_, file)| file).collect())
    }

    async fn resolve(&self, agent: &Arc<Agent>, params: ResolveParams) -> Result<Resolved> {
        let ResolveParams { action, hunk_ids, uri, comment, .. } = params;
        let workspace = Workspace::of(agent)?;
        let _alone = workspace.ledger.acting.lock().await;
        let paths = pending_paths(&workspace, uri.as_ref().map(std::slice::from_ref)).await?;
        let mut unresolved = hunk_ids.map(BTreeSet::from_iter);
        let actions = match &unresolved {
            None => paths.into_iter().map(|path| (path, None)).collect(),
            Some(ids) => locate(&workspace, paths, ids).await,
        };
        let actions =
            actions.into_iter().map(|(path, ids)| (path, Action::Resolve { action, ids }));
        let (mut resolved, mut problems) = (Vec::new(), Vec::new());
        for (path, effect) in workspace.perform_all(actions.collect()).await {
            let name = shown_path(agent, &path);
            match effect {
                Err(error) => problems.push(format!("{name} is unchanged: {error:#}")),
                Ok(effect) => {
                    if effect.overlapped && action == ReviewAction::Reject {
                        problems.push(format!("{name} keeps the text that you wrote or kept."));
                    }
                    resolved.extend(effect.hunks.into_iter().map(|hunk| (path.clone(), hunk)));
                }
            }
        }
        if let Some(ids) = unresolved.as_mut().filter(|_| problems.is_empty()) {
            resolved.iter().for_each(|(_, hunk)| _ = ids.remove(&hunk.id));
            problems.extend(ids.iter().map(|id| {
                format!("Hunk {id} was resolved or has changed since it was listed; look again.")
            }));
        }
        let comment = comment.filter(|comment| !comment.trim().is_empty());
        if let Some(text) = report(agent, action, &resolved, comment.as_deref()) {
            agent.inject(plugin_message("review", text));
        }
        Ok(Resolved { resolved: resolved.len(), problems })
    }

    async fn original(&self, agent: &Arc<Agent>, uri: &str) -> Result<String> {
        let workspace = Workspace::of(agent)?;
        let path = path_of(&workspace, uri).await?;
        let (now, _) = workspace.observe(&path).await?;
        Ok(workspace.ledger.file_at(&path, &now).original())
    }
}

async fn path_of(workspace: &Workspace, uri: &str) -> Result<PathBuf> {
    let path = path_of_uri(uri).ok_or_else(|| fail!("INVALID_URI", "{uri} is not a file URI"))?;
    // A link that the agent made is under review itself, and not the file that it points to.
    if Ledger::is_watching(&workspace.agent, &path) {
        return Ok(path);
    }
    workspace.fs.resolve(&workspace.agent, &path.to_string_lossy()).await
}

async fn pending_paths(workspace: &Workspace, uris: Option<&[String]>) -> Result<Vec<PathBuf>> {
    let Some(uris) = uris else { return Ok(workspace.ledger.pending_paths()) };
    let mut paths = BTreeSet::new();
    for uri in uris {
        paths.insert(path_of(workspace, uri).await?);
    }
    paths.retain(|path| Ledger::is_watching(&workspace.agent, path));
    Ok(Vec::from_iter(paths))
}

async fn pending_files(workspace: &Workspace, paths: Vec<PathBuf>) -> Vec<(PathBuf, ReviewFile)> {
    let files = stream::iter(paths).map(|path| async move {
        // A file that cannot be read is shown as it was last seen.
        let (file, version) = match workspace.observe(&path).await {
            Ok((now, version)) => (workspace.ledger.file_at(&path, &now), version),
            Err(_) => (workspace.ledger.file(&path), None),
        };
        let (uri, hunks) = (editor_uri(&workspace.agent, &path), file.hunks());
        (path, ReviewFile { uri, status: file.status(), version, hunks })
    });
    let mut files: Vec<_> = files.buffered(AT_ONCE).collect().await;
    files.retain(|(_, file)| !file.hunks.is_empty());
    files
}

/// The files that hold these hunks, each with its share of the ids.
async fn locate(
    workspace: &Workspace,
    mut paths: Vec<PathBuf>,
    ids: &BTreeSet<String>,
) -> Vec<(PathBuf, Option<BTreeSet<String>>)> {
    let edits = ids.iter().filter_map(|id| id.split_once('.')?.0.parse().ok()).collect();
    let holders = BTreeSet::from_iter(workspace.ledger.paths(|file| file.has_edit(&edits)));
    paths.retain(|path| holders.contains(path));
    let share = |(path, file): (PathBuf, ReviewFile)| {
        let own = file.hunks.into_iter().map(|hunk| hunk.id).filter(|id| ids.contains(id));
        let own = BTreeSet::from_iter(own);
        (!own.is_empty()).then_some((path, Some(own)))
    };
    pending_files(workspace, paths).await.into_iter().filter_map(share).collect()
}

/// What the model is told. Keeping says nothing unless there is a comment.
fn report(
    agent: &Agent,
    action: ReviewAction,
    resolved: &[(PathBuf, Hunk)],
    comment: Option<&str>,
) -> Option<String> {
    let mut paths: Vec<_> = resolved.iter().map(|(path, _)| path).collect();
    paths.dedup();
    let what =
        format!("{} of yours in {}", counted(resolved.len(), "change"), named(agent, &paths));
    let mut text = match (action, resolved.is_empty()) {
        (ReviewAction::Reject, false) => format!(
            "The user rejected {what}. The lines marked + are gone, and those marked - are back. \
             Do not make a rejected change again unless the user asks."
        ),
        (ReviewAction::Keep, false) => comment.map(|_| format!("The user kept {what}."))?,
        (_, true) => comment.map(|_| "The user looked over your changes.".to_owned())?,
    };
    let mut quoted = String::new();
    for (path, hunk) in resolved {
        if quoted.len() > QUOTED_BYTES {
            quoted.push_str("[… more are left out …]");
            break;
        }
        quoted += &head_and_tail(&quote(agent, path, hunk), QUOTED_BYTES / 2, QUOTED_BYTES / 4);
    }
    if !quoted.is_empty() {
        write!(text, "\n\n{}", code_block("diff", &quoted)).ok();
    }
    if let Some(comment) = comment {
        write!(text, "\n\nThe user's comment: {comment}").ok();
    }
    Some(text)
}

fn quote(agent: &Agent, path: &Path, hunk: &Hunk) -> String {
    let (line, note) = (hunk.range.start.line + 1, hunk.note.as_deref().unwrap_or_default());
    let mut quoted =
        format!("@@ {}:{line} @@ {note}", shown_path(agent, path)).trim_end().to_owned();
    for (sign, text) in [('-', &hunk.old_text), ('+', &hunk.new_text)] {
        for line in lines::split(text) {
            write!(quoted, "\n{sign}{}", without_line_end(line)).ok();
        }
    }
    quoted + "\n"
}

pub(super) fn command_choices() -> Vec<Choice> {
    let choice = |label: &str, description: &str| Choice {
        label: label.to_owned(),
        description: description.to_owned(),
        line: format!("/review {label}"),
        current: false,
    };
    vec![choice("keep", "Keep every pending hunk"), choice("reject", "Undo every pending hunk")]
}

pub(super) async fn command(agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    let review = agent.ctx.require::<dyn Review>()?;
    let (verb, comment) = input.split_once(char::is_whitespace).unwrap_or((&input, ""));
    let (action, done) = match verb {
        "" => return Ok(summary(&agent, &review.list(&agent, None).await?)),
        "keep" => (ReviewAction::Keep, "Kept"),
        "reject" => (ReviewAction::Reject, "Rejected"),
        _ => {
            return Ok(CommandResult::failed("Use `/review`, or `/review keep|reject [comment]`."));
        }
    };
    let (session_id, comment) = (agent.id().to_owned(), Some(comment.trim().to_owned()));
    let params = ResolveParams { session_id, action, hunk_ids: None, uri: None, comment };
    let Resolved { resolved, problems } = review.resolve(&agent, params).await?;
    let problems = problems.iter().map(|problem| format!("\n\n{}", markdown_text(problem)));
    let text = format!("{done} {}.{}", counted(resolved, "hunk"), problems.collect::<String>());
    Ok(CommandResult::done(text))
}

fn summary(agent: &Agent, files: &[ReviewFile]) -> CommandResult {
    let loss = Ledger::of(agent).loss().map(|why| {
        format!(" This session's earliest changes cannot be reviewed, as {}.", markdown_text(&why))
    });
    let loss = loss.unwrap_or_default();
    if files.is_empty() {
        return CommandResult::done(format!("There is nothing to review.{loss}"));
    }
    let hunks = counted(files.iter().map(|file| file.hunks.len()).sum(), "hunk");
    let paths: Vec<_> = files.iter().filter_map(|file| path_of_uri(&file.uri)).collect();
    let text = format!("{hunks} to review in {}.{loss}", named(agent, &paths));
    CommandResult::done(text).then(ClientAction::ShowReview)
}
