//! `ctx.jobs`: work that runs beside the turn. Jobs belong to their agent, not to this row.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::agent::events::{Entry, PreStep};
use dsh_core::fail;
use dsh_core::process::{JobInfo, JobLink, JobState, Jobs, NewJob};
use dsh_core::safety::ModeChanging;
use dsh_core::session::plugin_message;
use dsh_core::text::{code_span, shorten};
use dsh_kernel::{Context, Next, NoConfig, Plugin, Service, contain};
use dsh_protocol::message::Source;
use dsh_protocol::session::SendMode;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

const MAX_LIVE: usize = 10;
const MAX_UNREAD_BYTES: usize = 512 * 1024;
/// How often ended jobs may wake the agent between two messages of the user.
const MAX_WAKES: u32 = 3;

pub(super) struct LocalJobs;

#[derive(Default)]
struct Board {
    jobs: Vec<Arc<Job>>,
    wakes: u32,
}

struct Job {
    id: String,
    label: String,
    network: Option<u64>,
    /// Whoever subscribes is waiting for the end, and will report it.
    state: watch::Sender<JobState>,
    cancel: CancellationToken,
    unread: Mutex<Unread>,
    /// The id of the message that announced its end.
    announcement: Mutex<Option<String>>,
}

#[derive(Default)]
struct Unread {
    text: String,
    dropped: usize,
}

impl Plugin for LocalJobs {
    const NAME: &'static str = "jobs";
    const PROVIDES: &'static [&'static str] = &[<dyn Jobs>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.provide::<dyn Jobs>(Arc::new(Self))?;
        ctx.on_parallel(end_wider_jobs)?;
        Ok(ctx.wrap(renew_wakes)?)
    }
}

async fn renew_wakes(event: PreStep, next: Next<PreStep>) -> Result<Entry> {
    if event.input.iter().any(|message| message.source == Source::User) {
        board(&event.step.agent).lock().wakes = 0;
    }
    next.run(event).await
}

/// A process keeps the rights that it started with.
async fn end_wider_jobs(change: Arc<ModeChanging>) -> Result<()> {
    let agent = &change.agent;
    for job in LocalJobs.list(agent).into_iter().filter(|_| change.to < change.from) {
        if job.state.is_live() && job.network.is_some() {
            LocalJobs.kill(agent, &job.id).await?;
            let text =
                format!("Job {} was stopped, as the user narrowed your permissions.", job.id);
            agent.inject(plugin_message("jobs", text));
        }
    }
    Ok(())
}

fn board(agent: &Agent) -> Arc<Mutex<Board>> {
    agent.session.local()
}

fn find(agent: &Agent, id: &str) -> Result<Arc<Job>> {
    let job = board(agent).lock().jobs.iter().find(|job| job.id == id).cloned();
    job.ok_or_else(|| {
        fail!("JOB_NOT_FOUND", "there is no job `{id}`. Jobs end when the session is closed.")
    })
}

#[async_trait]
impl Jobs for LocalJobs {
    fn check_room(&self, agent: &Agent) -> Result<()> {
        board(agent).lock().check_room()
    }

    fn start(&self, agent: &Arc<Agent>, new: NewJob) -> Result<String> {
        let board = board(agent);
        let mut board = board.lock();
        board.check_room()?;
        let jobs = &mut board.jobs;
        let job = Arc::new(Job {
            id: format!("{}-{}", new.kind, jobs.len() + 1),
            label: new.label,
            network: new.network,
            state: watch::Sender::new(JobState::Running),
            cancel: CancellationToken::new(),
            unread: Mutex::default(),
            announcement: Mutex::default(),
        });
        let (printer, running, owner) = (job.clone(), job.clone(), agent.clone());
        let print = Arc::new(move |text: &str| printer.unread.lock().push(text));
        let work = (new.run)(JobLink { print, cancel: job.cancel.clone() });
        agent.ctx.spawn(async move {
            running.finish(&owner, contain(work).await);
            Ok(())
        })?;
        jobs.push(job.clone());
        Ok(job.id.clone())
    }

    async fn read(&self, agent: &Agent, id: &str, wait: Duration) -> Result<(String, JobState)> {
        let job = find(agent, id)?;
        tokio::time::timeout(wait, job.ended()).await.ok();
        let state = job.state.borrow().clone();
        if let Some(announcement) = job.announcement.lock().take() {
            agent.discard(|message| message.id == announcement);
        }
        let Unread { text, dropped } = std::mem::take(&mut *job.unread.lock());
        match dropped {
            0 => Ok((text, state)),
            _ => Ok((format!("[… {dropped} earlier bytes dropped …]\n{text}"), state)),
        }
    }

    async fn kill(&self, agent: &Agent, id: &str) -> Result<JobState> {
        let job = find(agent, id)?;
        job.state.send_modify(|state| {
            if state.is_live() {
                *state = JobState::Stopping;
            }
        });
        job.cancel.cancel();
        job.ended().await;
        Ok(job.state.borrow().clone())
    }

    fn list(&self, agent: &Agent) -> Vec<JobInfo> {
        let info = |job: &Arc<Job>| JobInfo {
            id: job.id.clone(),
            label: job.label.clone(),
            network: job.network,
            state: job.state.borrow().clone(),
        };
        board(agent).lock().jobs.iter().map(info).collect()
    }
}

impl Job {
    async fn ended(&self) {
        self.state.subscribe().wait_for(|state| !state.is_live()).await.ok();
    }

    fn finish(&self, agent: &Agent, result: Result<String>) {
        let state = match result {
            _ if self.cancel.is_cancelled() => JobState::Killed,
            Ok(how) => JobState::Completed(how),
            Err(error) => JobState::Failed(format!("{error:#}")),
        };
        // Held throughout, so that a reader who sees the end can also withdraw its announcement.
        let mut announcement = self.announcement.lock();
        let expected = state == JobState::Killed || self.state.receiver_count() > 0;
        let label = code_span(&shorten(&self.label, 100));
        let text = format!("Job {} ({label}) {state}. `job_output` has its output.", self.id);
        self.state.send_replace(state);
        if !expected {
            let message = plugin_message("jobs", text);
            *announcement = Some(message.id.clone());
            let mode = board(agent).lock().spend_wake();
            agent.send(message, mode);
        }
    }
}

impl Board {
    fn check_room(&self) -> Result<()> {
        if self.jobs.iter().filter(|job| job.state.borrow().is_live()).count() >= MAX_LIVE {
            return Err(fail!("TOO_MANY_JOBS", "{MAX_LIVE} jobs are running; kill one first."));
        }
        Ok(())
    }

    fn spend_wake(&mut self) -> SendMode {
        self.wakes += 1;
        if self.wakes <= MAX_WAKES { SendMode::Steer } else { SendMode::Inject }
    }
}

impl Unread {
    fn push(&mut self, text: &str) {
        self.text.push_str(text);
        if self.text.len() > MAX_UNREAD_BYTES {
            let cut = self.text.ceil_char_boundary(self.text.len() - MAX_UNREAD_BYTES / 2);
            self.text.drain(..cut);
            self.dropped += cut;
        }
    }
}
