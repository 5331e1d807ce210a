//! Messages over a pair of pipes, or a socket.
//!
//! A line break follows each frame, since `srun` passes on only whole lines.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rmpi_boot::frame;
use rustix::event::PollFlags;
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A daemon's first words. They change whenever a message does.
const GREETING: &[u8] = concat!("rmpirun ", env!("CARGO_PKG_VERSION"), " daemon, protocol 5\n").as_bytes();
const FRAME_LIMIT: usize = 1 << 30;
const CHUNK: usize = 128 << 10;

pub struct Link {
    from: OwnedFd,
    to: OwnedFd,
    received: Vec<u8>,
    /// How much of `received` is decoded.
    taken: usize,
    unsent: VecDeque<u8>,
    ended: bool,
}

impl Link {
    /// Calls on this link wait, unless [`Link::without_waiting`] follows.
    pub fn new(from: OwnedFd, to: OwnedFd) -> Self {
        Self { from, to, received: Vec::new(), taken: 0, unsent: VecDeque::new(), ended: false }
    }

    pub fn without_waiting(self) -> io::Result<Self> {
        [&self.from, &self.to].into_iter().try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
        Ok(self)
    }

    /// What must be ready for [`Link::fill`] or [`Link::flush`] to get on.
    pub fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let writing = (!self.unsent.is_empty()).then(|| (self.to.as_fd(), PollFlags::OUT));
        [(self.from.as_fd(), PollFlags::IN)].into_iter().chain(writing)
    }

    pub fn greet(&mut self) {
        self.unsent.extend(GREETING);
        self.flush();
    }

    /// Whether the other side has greeted. What came before, such as a login script's chatter, is added to `noise`.
    pub fn take_greeting(&mut self, noise: &mut Vec<u8>) -> bool {
        let found = self.received.windows(GREETING.len()).position(|window| window == GREETING);
        let whole_lines = self.received.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let hopeless = whole_lines.max(self.received.len().saturating_sub(GREETING.len()));
        noise.extend(self.received.drain(..found.unwrap_or(hopeless)));
        self.taken = found.map_or(0, |_| GREETING.len());
        found.is_some()
    }

    /// If the other side has gone, reading will tell.
    pub fn send(&mut self, message: &impl Serialize) {
        match frame::encode(message) {
            Ok(frame) => [&frame[..], b"\n"].into_iter().for_each(|part| self.unsent.extend(part)),
            Err(_) => self.ended = true,
        }
        self.flush();
    }

    /// Whether all has been written.
    pub fn flush(&mut self) -> bool {
        while !self.unsent.is_empty() {
            match rustix::io::write(&self.to, self.unsent.as_slices().0) {
                Ok(length) => drop(self.unsent.drain(..length)),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => return false,
                Err(_) => self.unsent.clear(),
            }
        }
        true
    }

    /// Reads once, and says whether anything came.
    pub fn fill(&mut self) -> bool {
        self.received.drain(..std::mem::take(&mut self.taken));
        self.received.reserve(CHUNK);
        let read = rustix::io::read(&self.from, rustix::buffer::spare_capacity(&mut self.received));
        self.ended |= !matches!(read, Ok(1..) | Err(Errno::AGAIN | Errno::INTR));
        matches!(read, Ok(1..))
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// The next message that has been read, if there is one.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let rest = &self.received[self.taken..];
        match frame::decode(rest, FRAME_LIMIT)?.map(|(message, size)| (message, size, rest.get(size))) {
            Some((message, size, Some(b'\n'))) => {
                self.taken += size + 1;
                Ok(Some(message))
            }
            Some((_, _, Some(_))) => Err(ErrorKind::InvalidData.into()),
            _ if self.ended => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(None),
        }
    }

    /// Waits for the next message.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            match self.take()? {
                Some(message) => return Ok(message),
                None => self.fill(),
            };
        }
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.from.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::{Down, Up};

    fn looped() -> Link {
        let (from, to) = io::pipe().unwrap();
        Link::new(from.into(), to.into())
    }

    #[test]
    fn messages_follow_chatter_however_the_bytes_are_cut() {
        let (mut sender, mut receiver) = (looped(), looped());
        sender.unsent.extend(b"Welcome\nno line break");
        sender.greet();
        (0..3).for_each(|rank| sender.send(&Up::Waiting(rank * 10)));
        sender.fill();
        let (mut noise, mut greeted, mut heard) = (Vec::new(), false, Vec::new());
        for &byte in &sender.received {
            receiver.received.push(byte);
            greeted = greeted || receiver.take_greeting(&mut noise);
            if greeted && let Some(Up::Waiting(rank)) = receiver.take().unwrap() {
                heard.push(rank);
            }
        }
        assert_eq!((&noise[..], heard), (&b"Welcome\nno line break"[..], vec![0, 10, 20]));
    }

    #[test]
    fn random_frames_are_taken_whole_or_refused() {
        let (mut link, mut random) = (looped(), fastrand::Rng::with_seed(4));
        for round in 0..40_000 {
            let length = random.u32(..40);
            let body = (0..length).map(|_| if random.bool() { random.u8(..10) } else { random.u8(..) });
            link.received = length.to_le_bytes().into_iter().chain(body).chain(*b"\n").collect();
            link.taken = 0;
            let taken = if round % 2 == 0 { link.take::<Up>().is_ok() } else { link.take::<Down>().is_ok() };
            assert_eq!(link.taken, if taken { link.received.len() } else { 0 });
        }
    }
}
