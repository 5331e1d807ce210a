//! The ranks of a node meet at an abstract socket of the first, which hands out the memory that they share.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use rmpi_base::Peer;
use rmpi_boot::frame::{self, Inbox};
use rmpi_boot::{Locality, Neighbour, local};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use serde::{Deserialize, Serialize};

use crate::place::Place;

/// All ranks have passed a barrier by then, so only one that has died takes long.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
struct Visitor {
    secret: [u8; 16],
    rank: u32,
    place: Place,
}

/// What the ranks of a node learn of each other.
#[derive(Serialize, Deserialize)]
pub struct Meeting {
    localities: Vec<Locality>,
    /// The CPUs that they may use together.
    pub cpus: usize,
}

impl Meeting {
    pub fn neighbours(&self, ranks: &[u32]) -> Vec<Neighbour> {
        ranks.iter().zip(&self.localities).map(|(&rank, &locality)| Neighbour { peer: Peer(rank), locality }).collect()
    }
}

pub struct Door {
    pub name: String,
    listener: UnixListener,
}

impl Door {
    pub fn open() -> io::Result<Self> {
        let (name, listener) = local::listen("rmpi-")?;
        set_socket_timeout(&listener, Timeout::Recv, Some(PATIENCE))?;
        Ok(Self { name, listener })
    }

    /// Waits for all of `ranks` but the first, which is the caller.
    pub fn host(self, ranks: &[u32], secret: [u8; 16]) -> io::Result<(Meeting, OwnedFd)> {
        let mut places = BTreeMap::from([(ranks[0], Place::of_this_process()?)]);
        let mut sockets = Vec::new();
        while let Some(missing) = ranks.iter().find(|rank| !places.contains_key(rank)) {
            let (socket, _) = self.listener.accept().map_err(|error| match error.kind() {
                ErrorKind::WouldBlock => io::Error::other(format!("rank {missing} has not called in {PATIENCE:?}")),
                _ => error,
            })?;
            socket.set_read_timeout(Some(PATIENCE))?;
            if local::own_peer(&socket).is_some()
                && let Ok(visitor) = Inbox::default().receive::<Visitor>(socket.as_fd(), true)
                && visitor.secret == secret
                && ranks.binary_search(&visitor.rank).is_ok()
            {
                places.insert(visitor.rank, visitor.place);
                sockets.push(socket);
            }
        }
        let cpus: BTreeSet<_> = places.values().flat_map(|place| &place.cpus).collect();
        let meeting = Meeting {
            localities: places.values().map(|place| place.locality).collect(),
            cpus: places.values().filter_map(|place| place.quota).fold(cpus.len(), usize::min),
        };
        let memory = rmpi_boot::node_memory()?;
        sockets.iter().try_for_each(|socket| frame::send(socket.as_fd(), &meeting, Some(memory.as_fd())))?;
        Ok((meeting, memory))
    }
}

/// Calls at the door called `name`.
pub fn visit(name: &[u8], rank: u32, secret: [u8; 16]) -> io::Result<(Meeting, OwnedFd)> {
    let socket = local::connect(name).map_err(|cause| {
        io::Error::other(format!("the first has ended, or is in another network namespace: {cause}"))
    })?;
    if local::own_peer(&socket).is_none() {
        return Err(io::Error::other("the first belongs to another user"));
    }
    frame::send(socket.as_fd(), &Visitor { secret, rank, place: Place::of_this_process()? }, None)?;
    let mut inbox = Inbox::default();
    let meeting = inbox.receive(socket.as_fd(), true)?;
    Ok((meeting, inbox.file.ok_or_else(|| io::Error::other("no descriptor is left: raise `ulimit -n`"))?))
}
