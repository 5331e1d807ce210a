//! The caller's side of a door. The door names itself, the caller shows a secret, and the door says yes or hangs up.

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use rustix::net::sockopt;

use crate::address::{Address, Secret};
use crate::door::Door;
use crate::talk::{MAGIC, transfer};

/// For one IP address to answer. It allows for three lost packets.
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// For each step of the handshake.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
/// A silent host is probed after this time, and at this interval.
const PROBE_AFTER: Duration = Duration::from_secs(10);
pub(crate) const YES: &[u8] = &[1];

/// What a caller wants.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Frames,
    Watch,
    Port,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Hello {
    pub secret: Secret,
    pub purpose: u64,
    /// The number of the caller's door.
    pub from: u64,
}

pub(crate) fn is_hangup(cause: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
    matches!(cause.kind(), BrokenPipe | ConnectionRefused | ConnectionReset | UnexpectedEof)
}

pub(crate) fn require_same_user(socket: impl AsFd) -> io::Result<()> {
    let same = rmpi_boot::local::own_peer(socket).is_some();
    same.then_some(()).ok_or_else(|| io::Error::new(ErrorKind::PermissionDenied, "the socket is another user's"))
}

/// Makes a TCP connection prompt, and makes it notice the death of the other host.
pub(crate) fn tune(stream: TcpStream) -> io::Result<OwnedFd> {
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, PROBE_AFTER)?;
    sockopt::set_tcp_keepintvl(&stream, PROBE_AFTER)?;
    Ok(stream.into())
}

pub(crate) fn call(own: &Door, to: &Address, purpose: Purpose) -> io::Result<OwnedFd> {
    // An IP address may lead to another machine than was meant, which must not learn the secret.
    let recognize = |socket: OwnedFd| {
        let mut greeting = [0u64; 2];
        transfer(&socket, &[], bytemuck::bytes_of_mut(&mut greeting), Some(PATIENCE))?;
        (greeting == [MAGIC, to.name]).then_some(socket).ok_or_else(|| io::Error::other("another program answers"))
    };
    let socket = if own.is_near(to) {
        let socket = UnixStream::connect_addr(&to.unix()?)?;
        require_same_user(&socket)?;
        recognize(socket.into())?
    } else {
        let mut outcome = Err(io::Error::other("it is on another host, and has no network address"));
        for address in to.tcp() {
            outcome = outcome.or_else(|_| {
                let socket = TcpStream::connect_timeout(&address, CONNECT_PATIENCE).and_then(tune).and_then(recognize);
                socket.map_err(|cause| io::Error::new(cause.kind(), format!("{address}: {cause}")))
            });
        }
        outcome?
    };
    let hello = Hello { secret: to.secret, purpose: purpose as u64, from: own.number };
    transfer(&socket, bytemuck::bytes_of(&hello), &mut [0], Some(PATIENCE))?;
    Ok(socket)
}

/// Waits until [`Door::accept`] takes this call to `port`. Fails with `TimedOut` after `patience`.
pub fn connect(own: &Door, port: &Address, patience: Option<Duration>) -> io::Result<OwnedFd> {
    let socket = call(own, port, Purpose::Port)?;
    transfer(&socket, &[], &mut [0], patience)?;
    transfer(&socket, YES, &mut [], None)?;
    Ok(socket)
}

/// A line on which nothing happens until a process ends.
pub struct Watch(OwnedFd);

/// Starts to watch the process at `address`.
pub fn watch(own: &Door, address: &Address) -> io::Result<Watch> {
    call(own, address, Purpose::Watch).map(Watch)
}

impl Watch {
    /// Waits until the process has called [`Door::leave`]. Fails if it ends without.
    pub fn wait(self) -> io::Result<()> {
        transfer(&self.0, &[], &mut [0], None)
    }
}

/// Waits until the process at `address` has left or ended, and says whether that is certain. Any stream that it has
/// opened to `own` is then with the door.
pub fn await_end(own: &Door, address: &Address) -> bool {
    let outcome = watch(own, address).and_then(Watch::wait);
    // The door accepts a stream and stores it under the lock that this takes.
    own.address();
    outcome.err().is_none_or(|cause| is_hangup(&cause))
}
