//! The keeper process itself. It has one thread, so starting and reaping never race.

use std::collections::HashMap;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use dsh_core::process::{Exit, Signal, Spawn, Stdio};
use parking_lot::Mutex;
use rustix::io::FdFlags;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{self, Pid, WaitOptions, WaitStatus};
use tokio::io::{BufReader, Interest};
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::{MAX_DESCRIPTORS, adopt, receive, send};
use crate::process::sandbox::Restriction;

const GRACE_MS: [u64; 7] = [2, 8, 40, 100, 150, 200, 0];

struct Keeper {
    restriction: Option<Restriction>,
    waiting: Mutex<HashMap<Pid, oneshot::Sender<WaitStatus>>>,
}

pub(in crate::process) fn main() -> ! {
    seal_inherited_descriptors();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    // The runtime drops with its tasks, and each of those kills its process.
    let served = runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(serve()));
    #[cfg(target_os = "linux")]
    kill_orphans();
    if let Err(error) = &served {
        eprintln!("{error:#}");
    }
    std::process::exit(served.is_err().into())
}

/// Whoever started the server may have left files or sockets open, which no command may inherit.
fn seal_inherited_descriptors() {
    let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    for number in open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        // SAFETY: this only sets a flag, and fails harmlessly on a closed descriptor.
        unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

async fn serve() -> Result<()> {
    #[cfg(target_os = "linux")]
    {
        process::set_child_subreaper(Some(process::getpid()))?;
        process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?;
        rustix::thread::set_name(c"keeper")?;
    }
    let mut control = adopt(io::stdin().as_fd().try_clone_to_owned()?)?;
    let mut restriction: Option<Restriction> = receive(&mut BufReader::new(&mut control)).await?;
    let gaps = restriction.as_mut().map(Restriction::enter).transpose()?.unwrap_or_default();
    let (mut deaths, mut stop) = (signal(SignalKind::child())?, signal(SignalKind::terminate())?);
    send(&mut control, &gaps).await?;
    let keeper = Arc::new(Keeper { restriction, waiting: Mutex::default() });
    loop {
        tokio::select! {
            _ = deaths.recv() => keeper.reap(),
            _ = stop.recv() => return Ok(()),
            descriptors = next_descriptors(&control) => match descriptors? {
                Some(descriptors) => _ = tokio::spawn(keeper.clone().keep(descriptors)),
                None => return Ok(()),
            },
        }
    }
}

async fn next_descriptors(control: &UnixStream) -> io::Result<Option<Vec<OwnedFd>>> {
    let attempt = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let (mut rights, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
        let data = &mut [IoSliceMut::new(&mut byte)];
        let received = rustix::net::recvmsg(control, data, &mut rights, RecvFlags::empty())?;
        let descriptors: Vec<_> = match rights.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
            _ => Vec::new(),
        };
        descriptors.iter().try_for_each(|each| rustix::io::fcntl_setfd(each, FdFlags::CLOEXEC))?;
        Ok((received.bytes > 0).then_some(descriptors))
    };
    control.async_io(Interest::READABLE, attempt).await
}

impl Keeper {
    fn reap(&self) {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if let Some(waiter) = self.waiting.lock().remove(&pid) {
                waiter.send(status).ok();
            }
        }
    }

    /// Serves one channel until the server closes it.
    async fn keep(self: Arc<Self>, descriptors: Vec<OwnedFd>) -> Result<()> {
        let mut descriptors = descriptors.into_iter();
        let mut next = || descriptors.next().context("a descriptor is missing");
        let (channel, streams, terminal) = (next()?, [next()?, next()?, next()?], next().ok());
        let (orders, mut reports) = adopt(channel)?.into_split();
        let mut orders = BufReader::new(orders);
        let leader = match self.start(receive(&mut orders).await?, streams) {
            Ok(leader) => leader,
            Err(error) => return send(&mut reports, &Err::<(), _>(format!("{error:#}"))).await,
        };
        let (waiter, ended) = oneshot::channel();
        self.waiting.lock().insert(leader, waiter);
        let family = Family { leader: Mutex::new(Some(leader)), terminal };
        let report = async {
            send(&mut reports, &Ok::<_, String>(())).await?;
            let status = ended.await?;
            let (code, signal) = (status.exit_status(), status.terminating_signal());
            send(&mut reports, &Exit { code, signal, survivors: family.has_survivors().await })
                .await?;
            std::future::pending().await
        };
        let obey = async {
            while let Ok(signal) = receive(&mut orders).await {
                family.signal(signal);
            }
            Ok(())
        };
        tokio::select! { done = report => done, done = obey => done }
    }

    fn start(&self, spec: Spawn, [input, output, error]: [OwnedFd; 3]) -> Result<Pid> {
        let mut command = Command::new(&spec.argv[0]);
        command.args(&spec.argv[1..]).current_dir(&spec.cwd).env_clear().envs(&spec.env);
        command.stdin(input).stdout(output).stderr(error);
        let has_terminal = matches!(spec.stdio, Stdio::Pty(_));
        let lead_a_session = move || {
            process::setsid()?;
            if has_terminal {
                process::ioctl_tiocsctty(io::stdin())?;
            }
            Ok(())
        };
        // SAFETY: the closure makes two system calls, and takes no lock.
        unsafe { command.pre_exec(lead_a_session) };
        if let Some(restriction) = &self.restriction {
            restriction.bind(&mut command)?;
        }
        Ok(Pid::from_child(&command.spawn()?))
    }
}

/// A process and all that stayed in its session. Dropping it kills them.
struct Family {
    /// `None` once all have ended, as the id may then be reused.
    leader: Mutex<Option<Pid>>,
    terminal: Option<OwnedFd>,
}

impl Family {
    /// Gives stragglers a moment: `tee` may be about to end, or git's upkeep about to detach.
    async fn has_survivors(&self) -> bool {
        for pause in GRACE_MS {
            if self.leader.lock().take_if(|leader| groups_of(*leader).is_empty()).is_some() {
                return false;
            }
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
        true
    }

    fn signal(&self, signal: Signal) {
        let signal = match signal {
            Signal::Int => process::Signal::INT,
            Signal::Term => process::Signal::TERM,
            Signal::Kill => process::Signal::KILL,
            Signal::Tstp => process::Signal::TSTP,
            Signal::Hup => process::Signal::HUP,
        };
        let groups = match &self.terminal {
            Some(terminal) => rustix::termios::tcgetpgrp(terminal).into_iter().collect(),
            None => self.leader.lock().map(groups_of).unwrap_or_default(),
        };
        groups.into_iter().for_each(|group| _ = process::kill_process_group(group, signal));
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.terminal = None;
        self.signal(Signal::Kill);
    }
}

/// The live process groups of a session. Job control and `timeout` make groups of their own.
fn groups_of(session: Pid) -> Vec<Pid> {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // SAFETY: `getsid` takes any number. Its safe wrapper rejects the 0 of kernel threads.
    let members = ids.filter(|id| unsafe { libc::getsid(*id) } == session.as_raw_pid());
    let mut groups: Vec<_> =
        members.filter_map(|id| process::getpgid(Pid::from_raw(id)).ok()).collect();
    groups.extend(process::test_kill_process_group(session).ok().map(|()| session));
    groups.sort_by_key(|group| group.as_raw_pid());
    groups.dedup();
    groups
}

/// Daemons leave their session, but become the keeper's children once their parents are gone.
#[cfg(target_os = "linux")]
fn kill_orphans() {
    while let Ok(children) = std::fs::read_to_string("/proc/thread-self/children") {
        let children = children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?));
        let killed =
            children.filter(|id| process::kill_process(*id, process::Signal::KILL).is_ok());
        if killed.count() == 0 || process::wait(WaitOptions::empty()).is_err() {
            return;
        }
    }
}
