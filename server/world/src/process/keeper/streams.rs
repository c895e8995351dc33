//! The pipes or the terminal between the server and one process.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use dsh_core::process::{Reader, Size, Stdio, Writer};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe::{Receiver, Sender};

pub(super) struct Streams {
    pub(super) stdin: Option<Writer>,
    pub(super) stdout: Reader,
    pub(super) stderr: Option<Reader>,
    pub(super) terminal: Option<OwnedFd>,
    /// The process's input, output and error.
    pub(super) theirs: [OwnedFd; 3],
}

impl Streams {
    pub(super) fn open(stdio: Stdio) -> io::Result<Self> {
        match stdio {
            Stdio::Pipes => {
                let ((stdout, output), (stderr, error)) = (output_pipe()?, output_pipe()?);
                let (input, stdin) = io::pipe()?;
                let stdin: Writer = Box::new(Sender::from_owned_fd(stdin.into())?);
                let theirs = [input.into(), output, error];
                Ok(Self {
                    stdin: Some(stdin),
                    stdout,
                    stderr: Some(stderr),
                    terminal: None,
                    theirs,
                })
            }
            Stdio::Merged => {
                let (stdout, output) = output_pipe()?;
                let theirs = [File::open("/dev/null")?.into(), output.try_clone()?, output];
                Ok(Self { stdin: None, stdout, stderr: None, terminal: None, theirs })
            }
            Stdio::Pty(size) => Self::terminal(size),
        }
    }

    fn terminal(size: Size) -> io::Result<Self> {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&master, size)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        Ok(Self {
            stdin: Some(Box::new(Sender::from_owned_fd_unchecked(master.try_clone()?)?)),
            stdout: Box::new(Screen(Receiver::from_owned_fd_unchecked(master.try_clone()?)?)),
            stderr: None,
            terminal: Some(master),
            theirs: [slave.try_clone()?, slave.try_clone()?, slave],
        })
    }
}

fn output_pipe() -> io::Result<(Reader, OwnedFd)> {
    let (ours, theirs) = io::pipe()?;
    Ok((Box::new(Receiver::from_owned_fd(ours.into())?), theirs.into()))
}

/// A terminal's output. Linux reports its end as an error.
struct Screen(Receiver);

impl AsyncRead for Screen {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // Not the pipe's own `poll_read`, which takes a short read to mean that nothing is left.
        loop {
            std::task::ready!(self.0.poll_read_ready(context))?;
            match self.0.try_read(buffer.initialize_unfilled()) {
                Ok(count) => buffer.advance(count),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
            return Poll::Ready(Ok(()));
        }
    }
}
