//! `dsh sessions`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use dsh_core::agent::Agents;
use dsh_core::launch::print;
use dsh_core::session::{self, ForkOptions, Persistence, Session, Sessions, age};
use dsh_core::text::{one_line, printable};
use dsh_kernel::Context;
use dsh_protocol::events::{Notice, TurnEnd};
use dsh_protocol::session::{ExportFormat, ListParams, SessionSummary};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List sessions, newest first
    #[command(visible_alias = "search")]
    List(Listing),
    /// Print a session's conversation
    Show { id: String },
    /// Print a session for use elsewhere
    Export {
        id: String,
        #[arg(long, value_enum, default_value = "markdown")]
        format: Format,
    },
    /// Check that logs are whole and rebuild every model request that they record
    Verify {
        /// Default: every session
        ids: Vec<String>,
    },
    /// Delete sessions, with all the files that go with them
    Delete {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Copy a session, even a busy or damaged one, and print the copy's id
    Fork {
        id: String,
        /// Copy only what came before this turn
        #[arg(long, value_name = "TURN")]
        before: Option<u32>,
        /// The folder that the copy works in. Changes made in another cannot be reviewed or rewound
        #[arg(long, value_name = "FOLDER")]
        cwd: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Listing {
    /// Words or phrases that a session must all hold, in its title, prompts or replies
    terms: Vec<String>,
    /// Only the sessions of the current folder
    #[arg(long)]
    here: bool,
    /// The most sessions to list
    #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Print one JSON object for each session
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Jsonl,
}

pub(crate) async fn run(ctx: &Context, arguments: Arguments) -> Result<u8> {
    match arguments.action {
        Action::List(listing) => list(ctx, listing).await,
        Action::Show { id } => export(ctx, &id, ExportFormat::Markdown, printable).await,
        Action::Export { id, format: Format::Markdown } => {
            export(ctx, &id, ExportFormat::Markdown, str::to_owned).await
        }
        Action::Export { id, format: Format::Jsonl } => {
            export(ctx, &id, ExportFormat::Jsonl, str::to_owned).await
        }
        Action::Verify { ids } => verify(ctx, ids).await,
        Action::Delete { ids } => delete(ctx, &ids).await,
        Action::Fork { id, before, cwd } => fork(ctx, &id, before, cwd).await,
    }
}

async fn list(ctx: &Context, listing: Listing) -> Result<u8> {
    let here = || std::env::current_dir().map(|cwd| cwd.to_string_lossy().into_owned());
    // Each argument is one phrase, as the shell has taken its quotes.
    let query =
        listing.terms.iter().map(|term| format!("\"{}\"", term.replace('"', " "))).collect();
    let params = ListParams {
        cwd: listing.here.then(here).transpose()?,
        query: Some(query),
        cursor: None,
        limit: Some(listing.limit as usize),
    };
    let listed = ctx.require::<dyn Persistence>()?.list(params).await?;
    let line = |summary| match listing.json {
        true => Ok(serde_json::to_string(summary)? + "\n"),
        false => Ok(describe(summary)),
    };
    print(&listed.sessions.iter().map(line).collect::<Result<String>>()?)?;
    if listed.sessions.is_empty() {
        eprintln!("No sessions found.");
    } else if listed.cursor.is_some() {
        eprintln!("There are more; raise --limit to see them.");
    }
    Ok(0)
}

fn describe(summary: &SessionSummary) -> String {
    let SessionSummary { session_id, title, cwd, updated_at, snippet } = summary;
    let snippet = snippet.as_ref().map(|text| format!("    {text}\n")).unwrap_or_default();
    let cwd = one_line(cwd, usize::MAX);
    format!("{session_id}  {:>12}  {title}  ({cwd})\n{snippet}", age(*updated_at))
}

async fn export(
    ctx: &Context,
    id: &str,
    format: ExportFormat,
    finish: fn(&str) -> String,
) -> Result<u8> {
    let stored = ctx.require::<Sessions>()?.read(id).await?;
    print(&finish(&session::export(ctx, &stored, format)?))?;
    Ok(stored.damage.inspect(|damage| eprintln!("dsh: {damage}")).map_or(0, |_| 1))
}

async fn verify(ctx: &Context, mut ids: Vec<String>) -> Result<u8> {
    let persistence = ctx.require::<dyn Persistence>()?;
    if ids.is_empty() {
        ids = persistence.ids().await?;
    }
    let mut failed = 0;
    for id in &ids {
        let checked = persistence.read(id).await.and_then(|stored| {
            Ok(format!("{} events, {} requests", stored.events.len(), session::verify(&stored)?))
        });
        failed += usize::from(checked.is_err());
        print(&printable(&match checked {
            Ok(counts) => format!("{id}  ok: {counts}\n"),
            Err(error) => format!("{id}  FAILED: {error:#}\n"),
        }))?;
    }
    eprintln!("{} checked, {failed} failed.", ids.len());
    Ok(u8::from(failed > 0))
}

async fn delete(ctx: &Context, ids: &[String]) -> Result<u8> {
    let (sessions, mut code) = (ctx.require::<Sessions>()?, 0);
    for id in ids {
        match sessions.delete(id).await {
            Ok(()) => print(&format!("Deleted {id}.\n"))?,
            Err(error) => {
                eprintln!("dsh: {error:#}");
                code = 1;
            }
        }
    }
    Ok(code)
}

async fn fork(ctx: &Context, id: &str, before: Option<u32>, cwd: Option<PathBuf>) -> Result<u8> {
    let (sessions, mut options) = (ctx.require::<Sessions>()?, ForkOptions::default());
    if let Some(cwd) = cwd {
        let folder = ctx.require::<Agents>()?.existing_folder(&std::path::absolute(cwd)?).await?;
        options.cwd = Some(folder.to_str().context("--cwd must be a path in Unicode")?.to_owned());
    }
    if let Some(number) = before {
        let stored = sessions.read(id).await?;
        let turns = Session::new(stored.header, stored.events)?.turns();
        let turn = turns.iter().find(|turn| turn.number == number);
        let turn = turn.with_context(|| format!("session {id} has no turn {number}"))?;
        options.boundary = Some(turn.start_seq as i64 - 1);
    }
    let copy = sessions.fork(id, options).await?;
    sessions.unload(&copy).await?;
    for event in copy.events_of::<Notice>(copy.header.seed_length.unwrap_or(0)) {
        event.parse().inspect(|Notice { text, .. }| eprintln!("dsh: {text}"));
    }
    if copy.newest_event::<TurnEnd>().is_none() {
        // A copy with no events is stored nowhere.
        sessions.delete(copy.id()).await.ok();
        bail!("session {id} holds no whole turn to copy before that point");
    }
    print(&format!("{}\n", copy.id()))?;
    Ok(0)
}
