//! One shell on a PTY: typing into it, and telling when it has responded.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::process::{Control, Process, Reader, Signal, Writer};
use dsh_core::terminals::{Keys, TerminalState};
use dsh_kernel::Context;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{SetOnce, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::screen::Screen;

/// How long what looks like a prompt must stay, since it may be the middle of a line.
const PROMPT_QUIET: Duration = Duration::from_millis(200);
const SHELL_QUIET: Duration = Duration::from_millis(10);
const STREAM_INTERVAL: Duration = Duration::from_millis(250);
/// How long the shell may take to draw its prompt or to hang up, and output may follow its end.
const GRACE: Duration = Duration::from_secs(1);
const MAX_QUEUED_INPUTS: usize = 64;

pub(super) struct Terminal {
    pub(super) screen: Mutex<Screen>,
    pub(super) network: u64,
    control: Arc<dyn Control>,
    input: mpsc::Sender<String>,
    output: watch::Sender<()>,
    ended: SetOnce<String>,
}

impl Terminal {
    /// The shell ends with `life`.
    pub(super) fn start(life: &Context, process: Process) -> Result<Arc<Self>> {
        let Process { stdin, stdout, control, network, .. } = process;
        let (input, queued) = mpsc::channel(MAX_QUEUED_INPUTS);
        let terminal = Arc::new(Self {
            screen: Mutex::new(Screen::new()),
            network,
            control,
            input,
            output: watch::Sender::new(()),
            ended: SetOnce::new(),
        });
        life.defer(terminal.clone().hang_up())?;
        life.spawn(terminal.clone().read(stdout))?;
        if let Some(stdin) = stdin {
            life.spawn(write(queued, stdin))?;
        }
        Ok(terminal)
    }

    pub(super) fn state(&self) -> TerminalState {
        let screen = self.screen.lock();
        match (self.ended.get(), screen.exit_code()) {
            (Some(how), _) => TerminalState::Ended(how.clone()),
            (_, Some(code)) => TerminalState::Prompt(code),
            _ if screen.looks_like_prompt() => TerminalState::AwaitingInput,
            _ => TerminalState::Running,
        }
    }

    /// Returns how many lines were entered. No keys at all leave the terminal as it is.
    pub(super) fn press(&self, Keys { text, submit }: Keys) -> Result<usize> {
        if text.is_empty() && !submit {
            return Ok(0);
        }
        let mut screen = self.screen.lock();
        let mut typed = text.replace("\r\n", "\r").replace('\n', "\r");
        // Typed, a tab would complete a word, and each line would get a prompt of its own.
        if submit && screen.takes_paste() && text.contains(['\n', '\t']) {
            typed = format!("\x1b[200~{}\x1b[201~", typed.trim_end_matches('\r'));
        }
        typed.extend(submit.then_some('\r'));
        let lines = typed.matches('\r').count();
        screen.expect_response();
        self.input.try_send(typed).map_err(|_| {
            fail!("TERMINAL_BUSY", "the terminal is not reading its input; signal it, or close it.")
        })?;
        Ok(lines)
    }

    pub(super) async fn signal(&self, signal: Signal) -> Result<()> {
        self.screen.lock().expect_response();
        self.control.signal(signal).await
    }

    /// Returns at a prompt that follows `lines` of input, or at the shell's end. With a `silence`,
    /// also after that long without output, and at a program's own prompt.
    pub(super) async fn responded(&self, lines: usize, silence: Option<Duration>) {
        let mut output = self.output.subscribe();
        loop {
            let has_echoed = self.screen.lock().has_echoed(lines);
            let shows_prompt = self.screen.lock().looks_like_prompt();
            let patience = match self.state() {
                TerminalState::Ended(_) => return,
                TerminalState::Prompt(_) if has_echoed && shows_prompt => Some(SHELL_QUIET),
                // The mark comes before the prompt, and until then the shell takes no paste.
                TerminalState::Prompt(_) if has_echoed => Some(GRACE),
                TerminalState::AwaitingInput if has_echoed => silence.and(Some(PROMPT_QUIET)),
                _ => silence,
            };
            tokio::select! {
                _ = output.changed() => {}
                _ = self.ended.wait() => {}
                () = sleep(patience.unwrap_or_default()), if patience.is_some() => return,
            }
        }
    }

    /// Passes on each line from `next` that the cursor has left, a few times a second. Never returns.
    pub(super) async fn stream(&self, next: &mut usize, mut print: impl FnMut(&str)) {
        let mut output = self.output.subscribe();
        output.mark_changed();
        loop {
            let due = Instant::now() + STREAM_INTERVAL;
            output.changed().await.ok();
            sleep_until(due).await;
            self.flush(next, &mut print);
        }
    }

    pub(super) fn flush(&self, next: &mut usize, mut print: impl FnMut(&str)) {
        let screen = self.screen.lock();
        let finished = std::mem::replace(next, screen.cursor_line())..*next;
        let text = (!finished.is_empty()).then(|| screen.lines(finished) + "\n");
        drop(screen);
        text.inspect(|text| print(text));
    }

    async fn read(self: Arc<Self>, mut stdout: Reader) -> Result<()> {
        let reading = async {
            let mut buffer = vec![0; 16 << 10];
            while let Ok(length @ 1..) = stdout.read(&mut buffer).await {
                let replies = self.screen.lock().feed(&buffer[..length]);
                if !replies.is_empty() {
                    self.input.try_send(replies).ok();
                }
                self.output.send_replace(());
            }
        };
        let outlived = async {
            self.control.wait().await.ok();
            sleep(GRACE).await;
        };
        tokio::select! {
            () = reading => {}
            () = outlived => {}
        }
        let exit = self.control.wait().await;
        self.ended
            .set(exit.map_or_else(|error| format!("{error:#}"), |exit| exit.to_string()))
            .ok();
        Ok(())
    }

    async fn hang_up(self: Arc<Self>) {
        if self.ended.set("it was closed".to_owned()).is_err() {
            return;
        }
        // The first may reach a program in the foreground, and only the second the shell.
        for signal in [Signal::Hup, Signal::Hup, Signal::Kill] {
            self.control.signal(signal).await.ok();
            if timeout(GRACE / 2, self.control.wait()).await.is_ok() {
                return;
            }
        }
    }
}

async fn write(mut queued: mpsc::Receiver<String>, mut stdin: Writer) -> Result<()> {
    while let Some(text) = queued.recv().await {
        if stdin.write_all(text.as_bytes()).await.and(stdin.flush().await).is_err() {
            break;
        }
    }
    Ok(())
}
