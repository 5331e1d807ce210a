//! `rmpirun --status`, and the socket at which a running `rmpirun` answers it. Each side talks only to its own user.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use rmpi_base::{Result, bail, error};
use rmpi_boot::frame::{self, Inbox};
use rmpi_boot::local;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

/// The launcher's process id and a random number follow it.
const PREFIX: &str = "rmpi-status-";
const PATIENCE: Duration = Duration::from_secs(5);
/// More callers than this at once are turned away, since each takes a descriptor.
const CALLERS: usize = 4;

/// A job runs without a desk if none can be had.
pub struct Desk {
    listener: Option<UnixListener>,
    callers: Vec<UnixStream>,
}

fn is_own(socket: &UnixStream) -> bool {
    local::own_peer(socket).is_some()
}

impl Desk {
    pub fn open() -> Self {
        let listener = local::listen(&format!("{PREFIX}{}-", std::process::id()))
            .and_then(|(_, listener)| listener.set_nonblocking(true).map(|()| listener));
        Self { listener: listener.ok(), callers: Vec::new() }
    }

    /// It is readable when someone calls.
    pub fn listener(&self) -> Option<BorrowedFd<'_>> {
        self.listener.as_ref().map(AsFd::as_fd)
    }

    /// Takes a call, and says whether there was one.
    pub fn accept(&mut self) -> bool {
        let before = self.callers.len();
        match self.listener.as_ref().map(UnixListener::accept) {
            Some(Ok((caller, _))) if before < CALLERS && is_own(&caller) && caller.set_nonblocking(true).is_ok() => {
                self.callers.push(caller);
            }
            Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => self.listener = None,
            _ => {}
        }
        self.callers.len() > before
    }

    /// Answers all callers. A report fits into an empty socket.
    pub fn tell(&mut self, report: &str) {
        self.callers.drain(..).for_each(|caller| _ = frame::send(caller.as_fd(), &report, None));
    }
}

/// The reports of this user's jobs that were started on this host: all, or that of the `rmpirun` with the id `wanted`.
pub fn show(wanted: Option<u32>) -> Result<String> {
    let sockets = std::fs::read("/proc/net/unix").map_err(|cause| error!(Io, "cannot read /proc/net/unix: {cause}"))?;
    let sockets = String::from_utf8_lossy(&sockets);
    let names = sockets.lines().filter_map(|line| line.split_whitespace().nth(7)?.strip_prefix('@'));
    let desk = |name| Some((str::strip_prefix(name, PREFIX)?.split_once('-')?.0.parse::<u32>().ok()?, name));
    let desks: BTreeSet<_> = names.filter_map(desk).filter(|&(pid, _)| wanted.is_none_or(|it| it == pid)).collect();
    let calls: Vec<_> = desks.iter().filter_map(|&(pid, name)| Some((pid, call(name).ok().filter(is_own)?))).collect();
    match wanted {
        Some(pid) if calls.is_empty() => bail!(Arg, "process {pid} is not an rmpirun of yours on this host"),
        None if calls.is_empty() => bail!(Arg, "no rmpirun of yours runs on this host"),
        _ => {}
    }
    let report = |(pid, socket): &(u32, UnixStream)| match Inbox::default().receive::<String>(socket.as_fd(), true) {
        Ok(report) => format!("rmpirun {pid}: {report}\n"),
        Err(_) => format!("rmpirun {pid} does not answer: it is stopped, or has just ended\n"),
    };
    Ok(calls.iter().map(report).collect())
}

/// Connects without waiting for a listener whose queue is full.
fn call(name: &str) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = UnixStream::from(net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?);
    net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(PATIENCE)).map(|()| socket)
}
