//! `ctx.terminals`, on the PTYs of `ctx.subprocess`.

mod screen;
mod terminal;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::fail;
use dsh_core::process::{
    Confinement, JobLink, Jobs, NewJob, SecretFile, Signal, Spawn, Stdio, Subprocess,
};
use dsh_core::safety::{CommandRequest, Mode, ModeChanging, Safety};
use dsh_core::session::plugin_message;
use dsh_core::terminals::{Keys, Shown, TerminalInfo, TerminalState, Terminals};
use dsh_core::tools::Call;
use dsh_kernel::{Context, Plugin, Service};
use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::OwnedMutexGuard;

use self::terminal::Terminal;

const MAX_TERMINALS: usize = 8;
const MAX_PROGRESS_BYTES: usize = 64_000;
const SHELL: [&str; 5] = ["bash", "--noprofile", "--norc", "+H", "-i"];
const ENVIRONMENT: [(&str, &str); 7] = [
    ("TERM", "xterm-256color"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("HISTFILE", ""),
    ("INPUTRC", "/dev/null"),
    ("PS1", "$ "),
    // The standard "command finished" mark, which the screen picks up.
    ("PROMPT_COMMAND", r"printf '\033]133;D;%s\007' $?"),
];

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![PtyTerminals]
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// A send returns once the terminal has been silent for this long.
    silence_ms: u64,
    /// A send returns after this long, even if output keeps coming.
    timeout_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { silence_ms: 3_000, timeout_ms: 30_000 }
    }
}

struct PtyTerminals {
    config: Config,
    /// By agent id.
    open: Arc<Mutex<HashMap<String, Vec<Arc<Entry>>>>>,
}

struct Entry {
    id: String,
    name: Option<String>,
    terminal: Arc<Terminal>,
    life: Context,
    /// The rights that the shell started with.
    mode: Mode,
    /// Its sandbox, and the secret files which that hides.
    sandbox: Option<(Confinement, Vec<SecretFile>)>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// How many terminals a session has opened.
#[derive(Default)]
struct Opened(std::sync::atomic::AtomicUsize);

impl Plugin for PtyTerminals {
    const NAME: &'static str = "terminals";
    const PROVIDES: &'static [&'static str] = &[<dyn Terminals>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let terminals = Arc::new(Self { config, open: Arc::default() });
        let open = terminals.open.clone();
        ctx.defer(async move {
            let all: Vec<_> = open.lock().values().flatten().cloned().collect();
            join_all(all.iter().map(|entry| entry.life.dispose())).await;
        })?;
        ctx.provide::<dyn Terminals>(terminals.clone())?;
        Ok(ctx.on_parallel(move |change| terminals.clone().close_wider(change))?)
    }
}

impl PtyTerminals {
    async fn close_wider(self: Arc<Self>, change: Arc<ModeChanging>) -> Result<()> {
        for entry in self.entries(&change.agent).iter().filter(|entry| entry.mode > change.to) {
            entry.life.dispose().await;
            let text = format!("{} was closed, because the user narrowed your rights.", entry.id);
            change.agent.inject(plugin_message(Self::NAME, text));
        }
        Ok(())
    }

    fn entries(&self, agent: &Agent) -> Vec<Arc<Entry>> {
        self.open.lock().get(agent.id()).cloned().unwrap_or_default()
    }

    fn find(&self, agent: &Agent, id: &str) -> Result<Arc<Entry>> {
        let entries = self.entries(agent);
        let named = || entries.iter().find(|entry| entry.name.as_deref() == Some(id));
        entries.iter().find(|entry| entry.id == id).or_else(named).cloned().ok_or_else(|| {
            fail!(
                "TERMINAL_NOT_FOUND",
                "there is no terminal `{id}`. Use terminal_list, or open one."
            )
        })
    }

    fn register(&self, agent: &Agent, entry: Arc<Entry>) -> Result<()> {
        let (open, owner, id) = (self.open.clone(), agent.id().to_owned(), entry.id.clone());
        let mut all = self.open.lock();
        entry.life.defer(async move {
            let mut open = open.lock();
            open.entry(owner).and_modify(|entries| entries.retain(|entry| entry.id != id));
            open.retain(|_, entries| !entries.is_empty());
        })?;
        all.entry(agent.id().to_owned()).or_default().push(entry);
        Ok(())
    }

    async fn wait(&self, call: &Call, terminal: &Terminal, lines: usize) -> Result<Shown> {
        let silence = Some(Duration::from_millis(self.config.silence_ms));
        let (mut next, mut sent) = (terminal.screen.lock().cursor_line(), 0);
        let show = |text: &str| {
            sent += text.len();
            if sent <= MAX_PROGRESS_BYTES {
                call.progress(text);
            }
        };
        tokio::select! {
            () = terminal.responded(lines, silence) => {}
            () = tokio::time::sleep(Duration::from_millis(self.config.timeout_ms)) => {}
            () = terminal.stream(&mut next, show) => {}
            () = call.cancel.cancelled() => {
                terminal.signal(Signal::Int).await.ok();
                return Err(fail!("ABORTED", "the turn was stopped, and the program was interrupted."));
            }
        }
        let state = terminal.state();
        Ok(Shown { text: terminal.screen.lock().take_unread(), state })
    }
}

impl Entry {
    /// Checks that these keys may be typed now, and keeps others out until the guard drops.
    async fn admit(&self, call: &Call, keys: &Keys) -> Result<OwnedMutexGuard<()>> {
        let id = &self.id;
        if let TerminalState::Ended(how) = self.terminal.state() {
            return Err(fail!("TERMINAL_ENDED", "{id} has ended ({how}). Open another."));
        }
        let turn = self.turn.clone().try_lock_owned().map_err(|_| {
            fail!("TERMINAL_BUSY", "a job is using {id}. Wait for it, kill it, or open another.")
        })?;
        let safety = call.agent.ctx.require::<dyn Safety>()?;
        if safety.mode(&call.agent) < self.mode {
            return Err(fail!("DENIED", "{id} has wider rights than you have now. Open another."));
        }
        if keys.submit || !keys.text.is_empty() {
            self.check_secrets(&call.agent).await?;
            let justification = Some(format!("To be typed into {id}."));
            let request =
                CommandRequest { command: keys.text.clone(), justification, ..Default::default() };
            safety.admit(call, request).await?;
        }
        Ok(turn)
    }

    /// A secret file that was made or replaced after the shell started is not hidden from it.
    async fn check_secrets(&self, agent: &Agent) -> Result<()> {
        let Some((confinement, hidden)) = &self.sandbox else { return Ok(()) };
        let now = agent.ctx.require::<dyn Subprocess>()?.secret_files(confinement.clone()).await?;
        match now.iter().find(|file| !hidden.contains(file)) {
            Some(SecretFile { path, .. }) => Err(fail!(
                "DENIED",
                "the secret file {path} is newer than the sandbox of {}. Open another terminal.",
                self.id
            )),
            None => Ok(()),
        }
    }

    fn info(&self) -> TerminalInfo {
        TerminalInfo { id: self.id.clone(), name: self.name.clone(), state: self.terminal.state() }
    }
}

#[async_trait]
impl Terminals for PtyTerminals {
    async fn open(&self, call: &Call, name: Option<String>, cwd: PathBuf) -> Result<TerminalInfo> {
        let agent = &call.agent;
        if self.entries(agent).len() >= MAX_TERMINALS {
            return Err(fail!("TERMINAL_LIMIT", "{MAX_TERMINALS} terminals are open; close one."));
        }
        let safety = agent.ctx.require::<dyn Safety>()?;
        let (command, folder) =
            (SHELL.join(" "), (cwd != agent.session.cwd()).then(|| cwd.clone()));
        let mode = safety.mode(agent);
        let confinement = safety
            .admit(call, CommandRequest { command, cwd: folder, ..Default::default() })
            .await?;
        let subprocess = agent.ctx.require::<dyn Subprocess>()?;
        let sandbox = match confinement.clone() {
            Some(confinement) => {
                Some((confinement.clone(), subprocess.secret_files(confinement).await?))
            }
            None => None,
        };
        let spec = Spawn {
            argv: SHELL.map(str::to_owned).into(),
            cwd,
            env: ENVIRONMENT.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            stdio: Stdio::Pty(screen::SIZE),
            confinement,
        };
        let process = subprocess.spawn(spec).await?;
        let opened = agent.session.local::<Opened>();
        let id =
            format!("terminal-{}", opened.0.fetch_add(1, std::sync::atomic::Ordering::Relaxed) + 1);
        let life = agent.ctx.child(&id)?;
        let terminal = Terminal::start(&life, process)?;
        let entry =
            Arc::new(Entry { id, name, terminal, life, mode, sandbox, turn: Arc::default() });
        self.register(agent, entry.clone())?;
        let limit = Duration::from_millis(self.config.timeout_ms);
        call.cancel
            .run_until_cancelled(tokio::time::timeout(limit, entry.terminal.responded(0, None)))
            .await;
        let greeting = entry.terminal.screen.lock().take_unread();
        if let TerminalState::Ended(how) = entry.terminal.state() {
            entry.life.dispose().await;
            return Err(fail!("SPAWN_FAILED", "the shell ended at once ({how}): {greeting}"));
        }
        Ok(entry.info())
    }

    async fn send(&self, call: &Call, id: &str, keys: Keys) -> Result<Shown> {
        let entry = self.find(&call.agent, id)?;
        let _turn = entry.admit(call, &keys).await?;
        let lines = entry.terminal.press(keys)?;
        self.wait(call, &entry.terminal, lines).await
    }

    async fn send_as_job(&self, call: &Arc<Call>, id: &str, keys: Keys) -> Result<String> {
        let entry = self.find(&call.agent, id)?;
        let turn = entry.admit(call, &keys).await?;
        let (label, terminal) = (format!("{}: {}", entry.id, keys.text), entry.terminal.clone());
        let network = Some(terminal.network);
        let run = Box::new(move |link| run_job(terminal, keys, link, turn).boxed());
        call.agent
            .ctx
            .require::<dyn Jobs>()?
            .start(&call.agent, NewJob { kind: "send", label, network, run })
    }

    async fn signal(&self, call: &Call, id: &str, signal: Signal) -> Result<Shown> {
        let terminal = &self.find(&call.agent, id)?.terminal;
        terminal.signal(signal).await?;
        self.wait(call, terminal, 0).await
    }

    fn read(&self, agent: &Agent, id: &str, offset: usize, count: usize) -> Result<Shown> {
        let terminal = &self.find(agent, id)?.terminal;
        let state = terminal.state();
        Ok(Shown { text: terminal.screen.lock().tail(offset, count), state })
    }

    async fn close(&self, agent: &Agent, id: &str) -> Result<()> {
        self.find(agent, id)?.life.dispose().await;
        Ok(())
    }

    fn list(&self, agent: &Agent) -> Vec<TerminalInfo> {
        self.entries(agent).iter().map(|entry| entry.info()).collect()
    }
}

async fn run_job(
    terminal: Arc<Terminal>,
    keys: Keys,
    link: JobLink,
    _turn: OwnedMutexGuard<()>,
) -> Result<String> {
    let mut next = terminal.screen.lock().cursor_line();
    let lines = terminal.press(keys)?;
    tokio::select! {
        () = terminal.responded(lines, None) => {}
        () = terminal.stream(&mut next, &*link.print) => {}
        () = link.cancel.cancelled() => drop(terminal.signal(Signal::Int).await),
    }
    terminal.flush(&mut next, &*link.print);
    terminal.screen.lock().take_unread();
    Ok(terminal.state().to_string())
}
