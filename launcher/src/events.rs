//! Waiting for any of many descriptors.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::Timespec;
use rustix::event::epoll::{self, Event, EventData, EventFlags};
use rustix::io::Errno;

/// Makes [`wait`] report `token` while `source` can be read.
pub fn watch(poll: impl AsFd, source: impl AsFd, token: u64) -> io::Result<()> {
    Ok(epoll::add(poll, source, EventData::new_u64(token), EventFlags::IN)?)
}

/// The tokens of the sources that are ready; none at the deadline, or after an interruption.
pub fn wait(poll: impl AsFd, deadline: Option<Instant>) -> io::Result<Vec<u64>> {
    let mut space = [MaybeUninit::<Event>::uninit(); 64];
    let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
    // Older kernels take no timeout of more than 24 days.
    let left =
        left.map(|left| Timespec { tv_sec: left.as_secs().min(1 << 20) as _, tv_nsec: left.subsec_nanos().into() });
    match epoll::wait(poll, &mut space, left.as_ref()) {
        Err(Errno::INTR) => Ok(Vec::new()),
        ready => Ok(ready?.0.iter().map(|event| event.data.u64()).collect()),
    }
}
