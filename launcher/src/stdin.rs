//! Standard input. On one node, a rank reads a file or a pipe itself; only a terminal, which answers to the launcher's process
//! group alone, is copied.

use std::io::{self, IsTerminal, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;
use std::time::Duration;

use rustix::io::Errno;
use rustix::stdio::stdin;

/// No event tells a running job that it has come to the foreground.
const BACKGROUND_RETRY: Duration = Duration::from_millis(200);

pub struct Input(Option<(PipeReader, PipeWriter)>);

impl Input {
    pub fn open() -> io::Result<Self> {
        Ok(Self(io::stdin().is_terminal().then(io::pipe).transpose()?))
    }

    /// What the rank is to read.
    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().map_or(stdin(), |(reader, _)| reader.as_fd())
    }

    /// Starts copying, if that is needed.
    pub fn feed(self) -> io::Result<()> {
        self.0.map_or(Ok(()), |(_, writer)| copy_to(writer))
    }
}

/// A copy of standard input, whatever that is, which can be read without waiting.
pub fn copy() -> io::Result<PipeReader> {
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&reader, true)?;
    copy_to(writer).map(|()| reader)
}

fn copy_to(mut writer: PipeWriter) -> io::Result<()> {
    let copy = move || {
        let mut chunk = vec![0; 64 << 10];
        loop {
            match rustix::io::read(stdin(), &mut chunk[..]) {
                Err(Errno::IO | Errno::AGAIN | Errno::INTR) => thread::sleep(BACKGROUND_RETRY),
                Ok(length @ 1..) if writer.write_all(&chunk[..length]).is_ok() => {}
                _ => return,
            }
        }
    };
    thread::Builder::new().spawn(copy).map(drop)
}
