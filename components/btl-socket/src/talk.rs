//! Waiting exchanges on a socket. They work whatever the socket's mode, raise no SIGPIPE, and never read ahead.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

/// Starts whatever either side says first. It changes whenever a frame or a message between jobs does.
pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"rmpi-dp1");
/// The most words of an [`exchange`]: enough for a group of a million processes.
const WORD_LIMIT: u64 = 1 << 26;

/// How many bytes the socket took.
pub(crate) fn send_some(socket: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    match send(socket, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        outcome => Ok(outcome?),
    }
}

/// How many bytes had arrived. The end of the stream is an error.
pub(crate) fn receive_some(socket: impl AsFd, room: &mut [u8]) -> io::Result<usize> {
    match recv(socket, room, RecvFlags::DONTWAIT) {
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        Ok((0, _)) => Err(io::Error::new(ErrorKind::UnexpectedEof, "the other side has closed the connection")),
        outcome => Ok(outcome?.0),
    }
}

/// Sends `bytes` while it fills `room`.
pub(crate) fn transfer(
    socket: impl AsFd,
    mut bytes: &[u8],
    mut room: &mut [u8],
    patience: Option<Duration>,
) -> io::Result<()> {
    let deadline = patience.and_then(|patience| Instant::now().checked_add(patience));
    loop {
        let mut wanted = PollFlags::empty();
        if !bytes.is_empty() {
            bytes = &bytes[send_some(&socket, bytes)?..];
            wanted.set(PollFlags::OUT, !bytes.is_empty());
        }
        if !room.is_empty() {
            let count = receive_some(&socket, room)?;
            room = &mut room[count..];
            wanted.set(PollFlags::IN, !room.is_empty());
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let left = deadline.and_then(|at| at.saturating_duration_since(Instant::now()).try_into().ok());
        match poll(&mut [PollFd::new(&socket, wanted)], left.as_ref()) {
            Ok(0) => return Err(ErrorKind::TimedOut.into()),
            Ok(_) | Err(Errno::INTR) => {}
            Err(cause) => return Err(cause.into()),
        }
    }
}

/// Whether the other side has closed the socket.
pub(crate) fn is_closed(socket: impl AsFd) -> bool {
    poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
}

/// Gives `words` to a process that makes the same call at the other end of `socket`, and returns its words.
pub fn exchange(socket: BorrowedFd, words: &[u32]) -> io::Result<Vec<u32>> {
    let mut head = [0u64; 2];
    transfer(socket, bytemuck::bytes_of(&[MAGIC, words.len() as u64]), bytemuck::bytes_of_mut(&mut head), None)?;
    let [MAGIC, count @ ..=WORD_LIMIT] = head else {
        return Err(io::Error::new(ErrorKind::InvalidData, "the other side is not this version of rmpi"));
    };
    let mut answer = vec![0; count as usize];
    transfer(socket, bytemuck::cast_slice(words), bytemuck::cast_slice_mut(&mut answer), None)?;
    Ok(answer)
}
