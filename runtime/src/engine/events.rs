//! A descriptor for event loops, which becomes readable when a test or a probe may find something new.
//!
//! Its thread starts when the program first asks for it. That thread moves nothing itself, and from a signal until the
//! program has read it, it does not even sleep on the doorbell, so a program that is busy in MPI pays nothing.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rmpi_base::{Result, error};
use rmpi_btl::{Btl, Wake};
use rmpi_shm::{Doorbell, Ticket};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use super::idle::{FIRST_SLEEP, LONGEST_BLIND_SLEEP, LONGEST_SLEEP};
use super::{Engine, Lane, helper, or_abort};

pub(crate) const NAME: &str = "rmpi-events";
/// An eventfd with this count is not writable until it has been read.
const FULL: u64 = u64::MAX - 1;

static DESCRIPTOR: OnceLock<Result<Arc<OwnedFd>>> = OnceLock::new();

/// Makes the descriptor, unless it exists.
pub(crate) fn open() -> Result<()> {
    let doorbell = Engine::get()?.lane(0).doorbell;
    let start = || {
        let descriptor = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let (own, thread) = (descriptor.clone(), std::thread::Builder::new().name(NAME.into()));
        rmpi_boot::with_signals_blocked(|| thread.spawn(move || run(&own, doorbell))).map(|_| descriptor)
    };
    let opened = DESCRIPTOR.get_or_init(|| start().map_err(|cause| error!(Other, "cannot signal events: {cause}")));
    opened.as_ref().map(drop).map_err(Clone::clone)
}

/// The descriptor, once it is open.
pub(crate) fn descriptor() -> Option<RawFd> {
    DESCRIPTOR.get()?.as_ref().ok().map(|descriptor| descriptor.as_raw_fd())
}

fn run(descriptor: &OwnedFd, doorbell: &Doorbell) {
    loop {
        // Whatever moves from here on changes the ticket, and so is signalled even if the program's tests miss it.
        let ticket = doorbell.announce();
        _ = rustix::io::write(descriptor, &FULL.to_ne_bytes());
        while poll(&mut [PollFd::new(descriptor, PollFlags::OUT)], None).is_err() {}
        let mut limit = FIRST_SLEEP;
        while !sleep(doorbell, ticket, limit) {
            limit = (2 * limit).min(LONGEST_SLEEP);
        }
    }
}

/// Returns whether there may be work now.
fn sleep(doorbell: &Doorbell, ticket: Ticket, mut limit: Duration) -> bool {
    let (mut descriptors, mut is_blind) = (Vec::new(), false);
    for lane in Lane::all() {
        match or_abort(lane.lock().btl().prepare_sleep()) {
            Wake::Now => return true,
            Wake::Doorbell => {}
            Wake::Readable(descriptor) => descriptors.push(descriptor),
            Wake::Timer => (limit, is_blind) = (limit.min(LONGEST_BLIND_SLEEP), true),
        }
    }
    // A ring can be missed, and only a poll would show what a task has then been given.
    helper::while_asleep(descriptors, || doorbell.sleep(ticket, limit))
        || (is_blind && limit >= LONGEST_BLIND_SLEEP)
        || (limit >= LONGEST_SLEEP && Lane::all().any(Lane::has_work_in_flight))
}
