//! A relay's ends of its keeper's standard streams.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::Errno;

use super::Piece;

const CHUNK: usize = 64 << 10;
/// How long the end of a line may take to follow its start. Pieces that end in whole lines merge cleanly at the root.
const PAUSE: Duration = Duration::from_millis(50);

struct Output {
    pipe: PipeReader,
    is_error: bool,
    /// The start of a line, and when it is sent as it is.
    held: Option<(Vec<u8>, Instant)>,
}

pub struct Taps {
    pub node: u32,
    outputs: Vec<Output>,
    input: Option<PipeWriter>,
    unwritten: Vec<u8>,
}

impl Taps {
    /// The taps, and the keeper's standard input, output and error.
    pub fn open(node: u32) -> io::Result<(Self, [OwnedFd; 3])> {
        let ((stdin, input), (out, stdout), (err, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        [input.as_fd(), out.as_fd(), err.as_fd()]
            .into_iter()
            .try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
        let outputs = [(out, false), (err, true)].map(|(pipe, is_error)| Output { pipe, is_error, held: None });
        let taps = Self { node, outputs: outputs.into(), input: Some(input), unwritten: Vec::new() };
        Ok((taps, [stdin.into(), stdout.into(), stderr.into()]))
    }

    pub fn interests(&self, reading: bool) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let outputs = self.outputs.iter().filter(move |_| reading).map(|output| (output.pipe.as_fd(), PollFlags::IN));
        let input = self.input.iter().filter(|_| !self.unwritten.is_empty());
        outputs.chain(input.map(|input| (input.as_fd(), PollFlags::OUT)))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.outputs.iter().filter_map(|output| Some(output.held.as_ref()?.1)).min()
    }

    pub fn have_ended(&self) -> bool {
        self.outputs.is_empty()
    }

    pub fn read(&mut self, now: Instant) -> Vec<Piece> {
        let (mut pieces, mut chunk) = (Vec::new(), Vec::with_capacity(CHUNK));
        self.outputs.retain_mut(|Output { pipe, is_error, held }| {
            let mut send = |bytes| pieces.push(Piece { node: self.node, is_error: *is_error, bytes });
            chunk.clear();
            match rustix::io::read(&*pipe, rustix::buffer::spare_capacity(&mut chunk)) {
                Err(Errno::AGAIN | Errno::INTR) => {
                    held.take_if(|held| held.1 <= now).into_iter().for_each(|held| send(held.0))
                }
                Ok(1..) => {
                    let end = chunk.iter().rposition(|&byte| byte == b'\n').map_or(chunk.len(), |at| at + 1);
                    send([&held.take().map_or(Vec::new(), |held| held.0), &chunk[..end]].concat());
                    *held = (end < chunk.len()).then(|| (chunk[end..].to_vec(), now + PAUSE));
                }
                _ => {
                    held.take().map(|held| held.0).into_iter().chain([Vec::new()]).for_each(send);
                    return false;
                }
            }
            true
        });
        pieces
    }

    /// Takes input, or its end.
    pub fn give(&mut self, bytes: &[u8]) {
        self.input.take_if(|_| bytes.is_empty());
        self.unwritten.extend(bytes);
    }

    /// Writes input, and says whether that was the last of what was given.
    pub fn write(&mut self) -> bool {
        match self
            .input
            .as_ref()
            .filter(|_| !self.unwritten.is_empty())
            .map(|to| rustix::io::write(to, &self.unwritten))
        {
            Some(Ok(length)) => {
                self.unwritten.drain(..length);
                return self.unwritten.is_empty();
            }
            None | Some(Err(Errno::AGAIN | Errno::INTR)) => {}
            Some(Err(_)) => self.input = None,
        }
        false
    }
}
