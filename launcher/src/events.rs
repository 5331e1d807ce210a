//! Waiting for any of many descriptors.

use std::collections::BTreeSet;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Instant;

use rustix::event::epoll::{self, Event, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

/// Makes [`wait`] report `token` while `source` can be read.
pub fn watch(poll: impl AsFd, source: impl AsFd, token: u64) -> io::Result<()> {
    Ok(epoll::add(poll, source, EventData::new_u64(token), EventFlags::IN)?)
}

/// The tokens of the sources that are ready; none at the deadline, or after an interruption.
pub fn wait(poll: impl AsFd, deadline: Option<Instant>) -> io::Result<Vec<u64>> {
    let mut space = [MaybeUninit::<Event>::uninit(); 64];
    match epoll::wait(poll, &mut space, time_left(deadline).as_ref()) {
        Err(Errno::INTR) => Ok(Vec::new()),
        ready => Ok(ready?.0.iter().map(|event| event.data.u64()).collect()),
    }
}

/// Those of a few descriptors that are ready, as [`wait`] would tell.
pub fn poll(interests: &[(BorrowedFd, PollFlags)], deadline: Option<Instant>) -> io::Result<BTreeSet<RawFd>> {
    let mut entries: Vec<_> = interests.iter().map(|&(file, flags)| PollFd::from_borrowed_fd(file, flags)).collect();
    match rustix::event::poll(&mut entries, time_left(deadline).as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(entries.iter().filter(|entry| !entry.revents().is_empty()).map(|entry| entry.as_fd().as_raw_fd()).collect())
}

fn time_left(deadline: Option<Instant>) -> Option<Timespec> {
    let left = deadline?.saturating_duration_since(Instant::now());
    // Older kernels take no timeout of more than 24 days.
    Some(Timespec { tv_sec: left.as_secs().min(1 << 20) as _, tv_nsec: left.subsec_nanos().into() })
}
