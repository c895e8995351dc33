//! `/rewind` and `/redo`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use dsh_core::agent::Agent;
use dsh_core::session::plugin_message;
use dsh_core::text::{code_span, markdown_text};
use dsh_kernel::event;
use dsh_protocol::events::{CommandRun, EventData, SurfaceOp, TurnStart};
use dsh_protocol::message::Source;
use dsh_protocol::session::{Choice, ClientAction, CommandResult};

use super::events::{CommandsRan, Redoable, Redone, Rewound};
use super::file::{Action, Kind};
use super::wording::{counted, named};
use super::workspace::Workspace;

const SENDER: &str = "rewind";
const COMMAND_CAVEAT: &str = "Commands ran. What they did to ignored files, to version control \
                              and outside the workspace is not undone.";

/// Files are about to be rewound. A listener logs what it still has to say about them.
pub(super) struct Rewinding {
    pub(super) agent: Arc<Agent>,
}
event!(Rewinding, "review/rewinding", Parallel);

pub(super) fn choices(agent: &Agent) -> Vec<Choice> {
    let only = |whole: &Choice, part: &str, what: &str| Choice {
        label: format!("{} {part}", whole.label).trim_start().to_owned(),
        description: format!("{what} only: {}", whole.description),
        line: format!("{} {part}", whole.line),
        current: false,
    };
    let turns = agent.session.turn_choices("/rewind");
    let (description, line) = ("the last turn".to_owned(), "/rewind".to_owned());
    let last = Choice { description, line, ..Choice::default() };
    let wholes = turns.first().map(|_| &last).into_iter().chain(&turns);
    let parts = wholes.flat_map(|each| [only(each, "code", "Files"), only(each, "chat", "Chat")]);
    turns.iter().cloned().chain(parts).collect()
}

/// The turn, if one is named, and whether the files and the chat go back.
fn parse(input: &str) -> Result<(Option<u32>, bool, bool)> {
    let (mut turn, mut part) = (None, None);
    for word in input.split_whitespace() {
        match (word, word.parse().ok()) {
            ("code" | "chat", _) if part.is_none() => part = Some(word),
            (_, Some(number)) if turn.is_none() => turn = Some(number),
            _ => bail!("{} does not fit `/rewind [turn] [code|chat]`.", code_span(word)),
        }
    }
    Ok((turn, part != Some("chat"), part != Some("code")))
}

pub(super) async fn rewind(agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    let session = &agent.session;
    let id = session.newest_event::<CommandRun>().map_or(session.next_seq(), |event| event.seq);
    let (asked, code, chat) = parse(&input)?;
    let (_no_turn, workspace) = (agent.hold().await?, Workspace::of(&agent)?);
    let _alone = workspace.ledger.acting.lock().await;
    let turns = session.turns();
    let newest = turns.last().map(|turn| turn.number);
    let turn = asked.or(if chat { newest } else { workspace.ledger.newest_turn().or(newest) });
    let turn = turn.context("There is nothing to rewind.")?;
    let past = turns.into_iter().find(|past| past.number == turn);
    // The files of a turn that has left the chat can still go back.
    let start = match &past {
        Some(past) => Some(past.start_seq),
        None => start_of(&agent, turn).filter(|_| !chat),
    };
    let start = start.with_context(|| match newest {
        Some(newest) => format!("This conversation has no turn {turn}; its last is {newest}."),
        None => "There is nothing to rewind.".to_owned(),
    })?;

    agent.ctx.parallel(Rewinding { agent: agent.clone() }).await?;
    log(&agent, &Rewound { id, turn, code, chat }, chat.then_some(start))?;
    let mut paragraphs = vec![format!("Rewound {} to before turn {turn}.", parts(code, chat))];
    let mut uncovered = Vec::new();
    if code {
        let paths = workspace.ledger.paths(|file| file.turns_in_place().any(|each| each >= turn));
        paragraphs
            .extend(move_files(&workspace, paths, Action::Undo { from: turn, rewind: id }).await);
        uncovered = not_undone(&workspace, start);
    }
    paragraphs.extend(uncovered.iter().cloned());
    uncovered.retain(|sentence| sentence != COMMAND_CAVEAT);
    correct_the_model(&workspace, &uncovered);
    session.sync().await?;
    paragraphs.push("`/redo` reverses this, until the next turn.".to_owned());
    let result = CommandResult::done(paragraphs.join("\n\n"));
    Ok(match past.filter(|past| chat && !past.prompt.is_empty()) {
        Some(past) => result.then(ClientAction::SetPrompt { text: past.prompt }),
        None => result,
    })
}

pub(super) async fn redo(agent: Arc<Agent>, _: String) -> Result<CommandResult> {
    let (_no_turn, workspace) = (agent.hold().await?, Workspace::of(&agent)?);
    let _alone = workspace.ledger.acting.lock().await;
    let last = agent.session.project(|Redoable(rewinds)| rewinds.last().copied());
    let Rewound { id, turn, code, chat } =
        last.context("There is nothing to redo: no rewind has happened since the last turn.")?;
    let mut paragraphs = vec![format!("Brought back {} from turn {turn} on.", parts(code, chat))];
    if code {
        let paths = workspace.ledger.paths(|file| file.was_undone_by(id));
        paragraphs.extend(move_files(&workspace, paths, Action::Redo { rewind: id }).await);
    }
    log(&agent, &Redone { id }, chat.then_some(id))?;
    correct_the_model(&workspace, &[]);
    agent.session.sync().await?;
    Ok(CommandResult::done(paragraphs.join("\n\n")))
}

fn start_of(agent: &Agent, turn: u32) -> Option<u64> {
    let events = agent.session.all_events();
    events.iter().find(|event| event.parse() == Some(TurnStart { turn })).map(|event| event.seq)
}

fn parts(code: bool, chat: bool) -> &'static str {
    match (code, chat) {
        (true, true) => "the files and the chat",
        (true, false) => "the files",
        _ => "the chat",
    }
}

fn log(agent: &Agent, event: &impl EventData, restore: Option<u64>) -> Result<()> {
    match restore {
        Some(before) => agent.session.append_to_history(event, SurfaceOp::Restore { before })?,
        None => agent.session.append(event),
    };
    Ok(())
}

/// Returns Markdown paragraphs on how it went.
async fn move_files(workspace: &Workspace, paths: Vec<PathBuf>, action: Action) -> Vec<String> {
    let actions = paths.into_iter().map(|path| (path, action.clone())).collect();
    let (mut restored, mut removed, mut overlapped, mut failed) = Default::default();
    let mut is_set_aside = false;
    for (path, effect) in workspace.perform_all(actions).await {
        match effect {
            Err(error) => Vec::push(&mut failed, (path, format!("{error:#}"))),
            Ok(effect) => {
                Vec::extend(&mut overlapped, effect.overlapped.then(|| path.clone()));
                is_set_aside |= effect.is_set_aside;
                let is_gone = effect.after.kind == Kind::Absent;
                let list = if is_gone { &mut removed } else { &mut restored };
                Vec::extend(list, effect.changes_file().then_some(path));
            }
        }
    }
    let list = |paths: &[PathBuf]| named(&workspace.agent, paths);
    let mut paragraphs = Vec::new();
    for (verb, paths) in [("Restored", &restored), ("Removed", &removed)] {
        let files = counted(paths.len(), "file");
        paragraphs.extend((!paths.is_empty()).then(|| format!("{verb} {files}: {}.", list(paths))));
    }
    if paragraphs.is_empty() {
        paragraphs.push("No file changed.".to_owned());
    }
    if is_set_aside && let Ok(Some(folder)) = workspace.undone_folder() {
        let folder = code_span(&folder.to_string_lossy());
        paragraphs.push(format!("What commands had written stays in {folder}, with this session."));
    }
    if !overlapped.is_empty() {
        let files = list(&overlapped);
        paragraphs.push(format!("Kept your text where it overlaps the agent's changes: {files}."));
    }
    paragraphs.extend(
        failed.into_iter().map(|(path, why)| {
            format!("Could not change {}: {}", list(&[path]), markdown_text(&why))
        }),
    );
    paragraphs
}

/// Sentences on what has happened since event `start` and cannot be undone.
fn not_undone(workspace: &Workspace, start: u64) -> Vec<String> {
    let events = workspace.agent.session.events(start, usize::MAX);
    let commands: Vec<CommandsRan> = events.iter().filter_map(|event| event.parse()).collect();
    let uncovered: BTreeSet<_> = commands.iter().flat_map(|ran| &ran.uncovered).collect();
    let uncovered = uncovered.into_iter().map(|sentence| format!("Not undone: {sentence}"));
    let loss = workspace.ledger.loss().map(|why| {
        format!("Not undone: this session's earliest changes, as {}.", markdown_text(&why))
    });
    uncovered.chain(loss).chain(commands.first().map(|_| COMMAND_CAVEAT.to_owned())).collect()
}

/// Tells the model where the files differ from what its history suggests. One message does it
/// for any row of rewinds and redos, and none is sent if nothing differs.
fn correct_the_model(workspace: &Workspace, uncovered: &[String]) {
    let Workspace { agent, ledger, .. } = workspace;
    agent.discard(
        |message| matches!(&message.source, Source::Plugin { plugin } if plugin == SENDER),
    );
    let seen: BTreeSet<_> = agent.session.turns().into_iter().map(|turn| turn.number).collect();
    let reverted = ledger.paths(|file| file.reverted_turns().any(|turn| seen.contains(&turn)));
    let unseen = ledger.paths(|file| file.turns_in_place().any(|turn| !seen.contains(&turn)));
    let mut sentences = Vec::new();
    if !reverted.is_empty() {
        let files = named(agent, &reverted);
        sentences.push(format!("The user undid some or all of your changes above to {files}."));
    }
    if !unseen.is_empty() {
        let files = named(agent, &unseen);
        sentences.push(format!("These files hold changes that you cannot see above: {files}."));
    }
    sentences.extend_from_slice(uncovered);
    if !sentences.is_empty() {
        let text = sentences.join("\n");
        let text =
            format!("The session was rewound.\n{text}\nRead a file again before you rely on it.");
        agent.inject(plugin_message(SENDER, text));
    }
}
