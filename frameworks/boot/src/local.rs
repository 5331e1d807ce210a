//! Sockets between the processes of one host. Their names are abstract, so any user can call: ask [`own_peer`] who has.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::process::{Pid, geteuid};

/// The process at the other end of a socket.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    /// Its id, unless it lies outside this PID namespace.
    pub pid: Option<Pid>,
}

/// Listens at a new name: `prefix`, and then digits that nobody can guess.
pub fn listen(prefix: &str) -> io::Result<(String, UnixListener)> {
    let name = format!("{prefix}{:032x}", u128::from_ne_bytes(crate::random()?));
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    Ok((name, listener))
}

/// Calls at `name`.
pub fn connect(name: impl AsRef<[u8]>) -> io::Result<UnixStream> {
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)
}

/// The other end of `socket`, if that is a process of this user.
pub fn own_peer(socket: impl AsFd) -> Option<Process> {
    // rustix's form of this call cannot hold the id 0, which the kernel gives for a process in another container.
    let (mut peer, mut len) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: `peer` has `len` bytes, and is made of integers.
    let status = unsafe {
        libc::getsockopt(
            socket.as_fd().as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    (status == 0 && peer.uid == geteuid().as_raw()).then(|| Process { pid: Pid::from_raw(peer.pid) })
}
