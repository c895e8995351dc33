//! One interleaving, and what must hold during and after it.
//!
//! Each line starts as a token such as `<2:0 🙂é>`: its slot, then its version. The agent swaps
//! tokens within a slot, and the user types characters that occur nowhere else.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use dsh_core::agent::{Agent, Agents};
use dsh_core::commands::Commands;
use dsh_core::files::Documents;
use dsh_core::review::Review;
use dsh_core::session::{Sessions, message};
use dsh_kernel::Context;
use dsh_protocol::message::{Block, Source};
use dsh_protocol::review::{Hunk, ResolveParams, ReviewAction};
use fastrand::Rng;
use serde_json::json;
use tokio::task::JoinHandle;

use super::editor::{SlowEditor, Wire, write_whole};

const SLOTS: usize = 5;
const STEPS: usize = 60;
const TAIL: &str = " 🙂e\u{301}>";
/// The line that another program adds on disk.
const FOREIGN: char = '#';

type Task = JoinHandle<Result<()>>;

struct Play {
    rng: Rng,
    agent: Arc<Agent>,
    documents: Arc<dyn Documents>,
    wire: Arc<Wire>,
    editor: SlowEditor,
    ending: &'static str,
    /// Whether the user only adds lines, so that all of the agent's work can be undone.
    is_tidy: bool,
    typed: Vec<char>,
    versions: usize,
    /// The agent's turn, and the user's request.
    tasks: [Option<Task>; 2],
    story: Vec<String>,
}

fn token(slot: usize, version: usize) -> String {
    format!("<{slot}:{version}{TAIL}")
}

fn is_typed(character: char) -> bool {
    matches!(character, '\u{4e00}'..='\u{4fff}' | '\u{1f400}'..='\u{1f4ff}' | '\u{1dc0}'..='\u{1dff}')
}

/// Returns how many hunks were left for the last rewind.
pub async fn play(ctx: &Context, folder: &Path, seed: u64) -> Result<u64> {
    let (mut rng, connection) = (Rng::with_seed(seed), ctx.child("the editor")?);
    let (documents, wire) = (ctx.require::<dyn Documents>()?, Arc::new(Wire::new()));
    documents.attach(&connection, wire.clone())?;
    let (ending, is_tidy) = (["\n", "\r\n"][rng.usize(..2)], rng.bool());
    let original: String = (0..SLOTS).map(|slot| token(slot, 0) + ending).collect();
    let editor = SlowEditor::open(folder.join("a.txt"), original.clone(), &*documents)?;
    let agent = ctx.require::<Agents>()?.create(folder).await?;
    let (typed, versions, tasks, story) = Default::default();
    let mut play = Play {
        rng,
        agent,
        documents,
        wire,
        editor,
        ending,
        is_tidy,
        typed,
        versions,
        tasks,
        story,
    };
    let played = play.run(&original).await.with_context(|| play.story.join("\n"));
    play.agent.dispose().await;
    connection.dispose().await;
    played
}

impl Play {
    async fn run(&mut self, original: &str) -> Result<u64> {
        for _ in 0..STEPS {
            self.step().await?;
        }
        let hunks = self.settled_hunks(self.agent.clone()).await?;
        for hunk in &hunks {
            let shown = &self.editor.text[self.editor.bytes(hunk.range)];
            ensure!(shown == hunk.new_text, "{hunk:?} is out of place");
            let mut typed = shown.chars().filter(|each| is_typed(*each));
            ensure!(typed.all(|each| hunk.old_text.contains(each)), "{hunk:?} holds typing");
        }
        let ctx = self.agent.ctx.clone();
        let fork = ctx.require::<Sessions>()?.fork(self.agent.id(), Default::default()).await?;
        let fork = ctx.require::<Agents>()?.start(fork).await?;
        ensure!(self.settled_hunks(fork.clone()).await? == hunks, "the log gives other hunks");
        fork.dispose().await;

        self.command("/rewind 1 code");
        self.settle().await?;
        let lines = self.editor.text.split_inclusive('\n');
        let rest: String =
            lines.filter(|line| !line.contains(is_typed) && !line.contains(FOREIGN)).collect();
        ensure!(
            rest.matches('<').count() == rest.matches(":0 ").count(),
            "an edit outlived the rewind"
        );
        ensure!(!self.is_tidy || rest == original, "the rewind missed the original");
        Ok(hunks.len() as u64)
    }

    async fn step(&mut self) -> Result<()> {
        match self.rng.usize(..40) {
            0..4 => self.type_a_key(),
            4..6 => {
                self.story.push("save".into());
                self.editor.save()?;
            }
            6 => self.change_the_disk()?,
            7..13 if self.tasks[0].is_none() => self.start_a_turn(),
            13..16 if self.tasks[1].is_none() => self.resolve(),
            16..18 if self.tasks[1].is_none() => {
                let lines =
                    ["/rewind", "/rewind code", "/rewind chat", "/rewind 1", "/redo", "/redo"];
                let line = lines[self.rng.usize(..lines.len())];
                self.command(line);
            }
            18..26 => _ = self.serve()?,
            _ => (0..self.rng.usize(1..4)).for_each(|_| _ = self.editor.deliver(&*self.documents)),
        }
        self.let_the_server_run().await
    }

    async fn let_the_server_run(&mut self) -> Result<()> {
        if self.tasks.iter().any(Option::is_some) {
            for _ in 0..2 {
                tokio::task::yield_now().await;
                tokio::task::spawn_blocking(|| ()).await?;
            }
        }
        for task in &mut self.tasks {
            if let Some(task) = task.take_if(|task| task.is_finished()) {
                task.await??;
            }
        }
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(120);
        while self.serve()?
            | self.editor.deliver(&*self.documents)
            | self.tasks.iter().any(Option::is_some)
        {
            ensure!(Instant::now() < deadline, "the server is stuck");
            self.let_the_server_run().await?;
        }
        let copy = self.documents.buffer(&self.editor.path).context("the buffer is gone")?.text;
        ensure!(copy == self.editor.text, "the server's copy is {copy:?}");
        Ok(())
    }

    async fn settled_hunks(&mut self, agent: Arc<Agent>) -> Result<Vec<Hunk>> {
        self.settle().await?;
        let (sender, listed) = tokio::sync::oneshot::channel();
        self.tasks[1] = Some(tokio::spawn(async move {
            hunks_of(&agent).await.map(|hunks| _ = sender.send(hunks))
        }));
        self.settle().await?;
        Ok(listed.await?)
    }

    fn serve(&mut self) -> Result<bool> {
        let Some(request) = self.wire.requests.lock().pop_front() else { return Ok(false) };
        let method = request.0.clone();
        self.editor.serve(request, self.rng.bool())?;
        self.story.push(format!("{method}: {:?}", self.editor.text));
        let text = &self.editor.text;
        ensure!(self.typed.iter().all(|each| text.contains(*each)), "a typed character is lost");
        ensure!(
            text.matches('\n').count() == text.matches(self.ending).count(),
            "a line end is wrong"
        );
        let slots = self.tokens()?.into_iter().map(|(slot, _)| slot);
        ensure!(slots.is_sorted(), "a token is out of its place");
        Ok(true)
    }

    /// The slots and tokens that the text holds beneath all typing.
    fn tokens(&self) -> Result<Vec<(usize, String)>> {
        let bare = self
            .editor
            .text
            .replace(|each| is_typed(each) || ['\r', '\n', FOREIGN].contains(&each), "");
        let parse = |text: &str| {
            let (slot, version) = text.strip_prefix('<')?.strip_suffix(TAIL)?.split_once(':')?;
            version.parse::<usize>().ok().and(Some((slot.parse().ok()?, text.to_owned())))
        };
        bare.split_inclusive('>')
            .map(|text| parse(text).with_context(|| format!("{text:?} is torn")))
            .collect()
    }

    fn key(&mut self) -> char {
        let first = ['\u{4e00}', '\u{1f400}', '\u{1dc0}'][self.rng.usize(..3)];
        let key = (first..).nth(self.typed.len() % 64).unwrap_or(first);
        self.typed.push(key);
        key
    }

    fn type_a_key(&mut self) {
        let (text, key, ending) = (self.editor.text.clone(), self.key(), self.ending);
        let starts_line = |at: usize| at == 0 || text[..at].ends_with('\n');
        let places =
            text.char_indices().map(|(at, _)| at).filter(|at| !text[..*at].ends_with('\r'));
        let places: Vec<_> = places.filter(|at| !self.is_tidy || starts_line(*at)).collect();
        let at = self.rng.choice(places).unwrap_or(0);
        let typed = match self.is_tidy || self.rng.usize(..4) == 0 {
            true if starts_line(at) => format!("{key}{ending}"),
            true => format!("{key}{ending}{}", self.key()),
            false => key.to_string(),
        };
        self.editor.splice(vec![(at..at, typed)], true);
        self.story.push(format!("type: {:?}", self.editor.text));
    }

    fn change_the_disk(&mut self) -> Result<()> {
        self.story.push("change the disk".into());
        let text = std::fs::read_to_string(&self.editor.path)?;
        write_whole(&self.editor.path, &format!("{FOREIGN}{}{text}", self.ending))
    }

    fn start_a_turn(&mut self) {
        let (mut tokens, mut calls) = (self.tokens().unwrap_or_default(), Vec::new());
        self.rng.shuffle(&mut tokens);
        for (slot, old) in tokens.into_iter().take(self.rng.usize(1..3)) {
            self.versions += 2;
            let (new, more) = (token(slot, self.versions), token(slot, self.versions - 1));
            let (old, new) = match self.rng.usize(..6) {
                0 => (format!("\n{old}\n"), "\n".to_owned()),
                1 => (format!("\n{old}\n"), format!("\n{new}\n{more}\n")),
                2 => (format!("\n{old}"), format!("\n{new}\n{old}")),
                _ => (old, new),
            };
            calls.push(
                json!({"file_path": "a.txt", "old_string": old, "new_string": new}).to_string(),
            );
        }
        self.story.push(format!("turn: {calls:?}"));
        let receipt =
            self.agent.followup(message(Source::User, vec![Block::text(calls.join("\n"))]));
        self.tasks[0] = Some(tokio::spawn(async move {
            let reason = &receipt.outcome().await.result.reason;
            ensure!(
                *reason == dsh_protocol::events::TurnEndReason::Completed,
                "the turn ended with {reason:?}"
            );
            Ok(())
        }));
    }

    fn resolve(&mut self) {
        let action =
            [ReviewAction::Keep, ReviewAction::Reject, ReviewAction::Reject][self.rng.usize(..3)];
        let (agent, pick) = (self.agent.clone(), self.rng.usize(..4));
        self.story.push(format!("{action:?} {pick}"));
        self.tasks[1] = Some(tokio::spawn(async move {
            let hunk_ids = hunks_of(&agent).await?.get(pick).map(|hunk| vec![hunk.id.clone()]);
            let params = ResolveParams {
                session_id: String::new(),
                action,
                hunk_ids,
                uri: None,
                comment: None,
            };
            agent.ctx.require::<dyn Review>()?.resolve(&agent, params).await.map(drop)
        }));
    }

    fn command(&mut self, line: &'static str) {
        let agent = self.agent.clone();
        self.story.push(line.into());
        self.tasks[1] = Some(tokio::spawn(async move {
            agent.ctx.require::<Commands>()?.run(&agent, line).await.map(drop)
        }));
    }
}

async fn hunks_of(agent: &Arc<Agent>) -> Result<Vec<Hunk>> {
    let files = agent.ctx.require::<dyn Review>()?.list(agent, None).await?;
    Ok(files.into_iter().flat_map(|file| file.hunks).collect())
}
