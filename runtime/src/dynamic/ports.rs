//! Ports, and the calls that join two groups through one or through the program's own socket.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rmpi_base::{Error, Rank, Result, error};
use rmpi_btl_socket::{Address, connect, exchange};

use super::{CONNECT_TIMEOUT, acquaint, door, patiently};
use crate::comm::{Comm, Context, Scaffold};
use crate::engine::Engine;
use crate::errors::ErrhandlerSlot;
use crate::group::Group;
use crate::info::Info;

/// A port that only this host can call, unless it is to serve the `network`.
pub(super) fn new_port(network: bool) -> Result<Address> {
    door(network)?.open_port().map_err(|cause| error!(Port, "cannot open a port: {cause}"))
}

/// Opens a port, and returns its name. Whoever knows the name may connect.
pub fn open_port() -> Result<String> {
    Ok(new_port(true)?.to_string())
}

/// Closes a port of this process.
pub fn close_port(name: &str) -> Result<()> {
    door(false)?.close_port(&parse(name)?).then_some(()).ok_or_else(not_open)
}

fn parse(name: &str) -> Result<Address> {
    Address::parse(name).ok_or_else(|| error!(Port, "argument port_name: {name:.40?} is not a name from MPI_Open_port"))
}

fn not_open() -> Error {
    error!(Port, "argument port_name: that port is not open in this process")
}

/// Waits until the port called `name` accepts.
pub(super) fn call(name: &str, patience: Option<Duration>) -> Result<OwnedFd> {
    let (port, door) = (parse(name)?, door(false)?);
    let explain = |cause: io::Error| match (cause.kind(), patience) {
        (ErrorKind::TimedOut, Some(limit)) if cause.get_ref().is_none() => {
            error!(Port, "nobody accepted within {limit:?}; see the info key timeout and dpm_connect_timeout")
        }
        _ => error!(Port, "the port is closed, or its process has ended or is out of reach: {cause}"),
    };
    patiently(|| connect(door, &port, patience).map_err(explain))
}

fn talk(line: BorrowedFd, words: &[u32]) -> Result<Vec<u32>> {
    patiently(|| exchange(line, words).map_err(|cause| error!(Other, "cannot talk to the other side: {cause}")))
}

fn patience(info: Option<&Info>) -> Result<Option<Duration>> {
    let limit = match info.and_then(|info| info.get("timeout")) {
        Some(text) => (text.trim().parse().ok())
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .ok_or_else(|| error!(InfoValue, "argument info: the timeout {text:?} is not a number of seconds"))?,
        None => Duration::from_secs(Engine::get()?.settings().get(&CONNECT_TIMEOUT)),
    };
    Ok(Some(limit).filter(|limit| !limit.is_zero()))
}

impl Comm {
    /// The scaffold and the leader for a call that has a `root`.
    pub(super) fn gather_round(&self, root: i32) -> Result<(Scaffold, Rank)> {
        self.require_intra()?;
        let root = self.group().rank(root.into()).map_err(|cause| error!(Root, "argument root: {cause}"))?;
        Ok((Scaffold::new(self.next_context(), self.group())?, root))
    }

    /// Joins the group at the other end of the line that the root opens.
    pub(super) fn meet_over(
        &self,
        (scaffold, root): (Scaffold, Rank),
        open: impl FnOnce() -> Result<OwnedFd>,
    ) -> Result<Arc<Comm>> {
        let line = std::cell::LazyCell::new(open);
        acquaint((&scaffold, root), self.errhandler.clone(), |words| {
            talk(line.as_ref().map_err(Clone::clone)?.as_fd(), words)
        })
    }

    /// Waits for a group to connect. Only the `root` runs `port`, which names a port that it has opened.
    pub fn accept<'a>(&self, root: i32, port: impl FnOnce() -> Result<&'a str>) -> Result<Arc<Comm>> {
        self.meet_over(self.gather_round(root)?, || {
            let (port, door) = (parse(port()?)?, door(false)?);
            patiently(|| door.accept(&port).ok_or_else(not_open))
        })
    }

    /// Waits for a group to accept. Only the `root` runs `port`, which names a port and may give a `timeout`.
    pub fn connect<'a>(
        &self,
        root: i32,
        port: impl FnOnce() -> Result<(&'a str, Option<&'a Info>)>,
    ) -> Result<Arc<Comm>> {
        self.meet_over(self.gather_round(root)?, || port().and_then(|(name, info)| call(name, patience(info)?)))
    }

    /// Joins the process at the other end of a stream socket, which is left as it was.
    pub fn across(socket: BorrowedFd) -> Result<Arc<Comm>> {
        let me = Engine::get()?.job().me;
        let scaffold = Scaffold::new(Context::unique(me), &Group::single(me))?;
        let errhandler = Comm::SELF.get().map_or_else(|_| ErrhandlerSlot::default(), |comm| comm.errhandler.clone());
        acquaint((&scaffold, Rank(0)), errhandler, |words| talk(socket, words))
    }
}
