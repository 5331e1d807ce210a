//! The library's own thread, started on first need and ended with MPI. It takes no signal and never calls the program back.
//!
//! It polls a lane that has work in flight while the program computes. While the program sleeps, it turns the
//! transports' descriptors into rings of the doorbell. At all other times it is parked.

use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, compiler_fence};
use std::sync::{LazyLock, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rmpi_base::{Error, error};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use super::biased::fence_all_threads;
use super::lane::{Lane, Onlooker, or_abort};
use crate::sync::lock;

/// The name of the thread.
pub(crate) const NAME: &str = "rmpi-progress";

const SHORTEST_TICK: Duration = Duration::from_micros(500);
/// The tick grows to this while the program polls for itself.
const LONGEST_TICK: Duration = Duration::from_millis(2);
/// A fabric accepts connections only while it is polled.
const PARKED_TICK: Duration = Duration::from_secs(1);
/// The first one-sided message after a quiet spell waits for one or two of these.
const LISTENING_TICK: Duration = Duration::from_millis(10);
const QUIET_TICKS_BEFORE_PARKING: u32 = 16;
/// How long the helper waits for a peer's next step before it leaves the core to the program again.
const LINGER: Duration = Duration::from_micros(20);

static PARKED: AtomicBool = AtomicBool::new(true);
static BUSY: AtomicBool = AtomicBool::new(false);
static SLEEPERS: AtomicU32 = AtomicU32::new(0);
static WATCHED: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());
/// Writing to it wakes the helper.
static BELL: LazyLock<OwnedFd> = LazyLock::new(|| {
    or_abort(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(|cause| cannot_start(cause.into())))
});
/// Set from before the thread's start until after its end.
static EXISTS: AtomicBool = AtomicBool::new(false);
static STOPPING: AtomicBool = AtomicBool::new(false);
static THREAD: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);

/// Says that a lane has work in flight.
#[inline(always)]
pub(crate) fn alert() {
    compiler_fence(SeqCst);
    if PARKED.load(Relaxed) {
        unpark();
    }
}

/// Whether the helper is polling lanes at this moment.
pub(crate) fn is_busy() -> bool {
    BUSY.load(SeqCst)
}

#[cold]
fn unpark() {
    if PARKED.swap(false, SeqCst) {
        nudge();
    }
}

fn nudge() {
    // A full counter wakes the helper just as well.
    let _ = rustix::io::write(&*BELL, &1u64.to_ne_bytes());
    if !EXISTS.swap(true, SeqCst) {
        let started = rmpi_boot::with_signals_blocked(|| std::thread::Builder::new().name(NAME.into()).spawn(run));
        *lock(&THREAD) = Some(or_abort(started.map_err(cannot_start)));
    }
}

/// Runs `sleep`, and rings the doorbell if one of `descriptors` becomes readable meanwhile.
pub(super) fn while_asleep<R>(descriptors: Vec<RawFd>, sleep: impl FnOnce() -> R) -> R {
    if !descriptors.is_empty() {
        *lock(&WATCHED) = descriptors;
        nudge();
    }
    SLEEPERS.fetch_add(1, SeqCst);
    let result = sleep();
    SLEEPERS.fetch_sub(1, SeqCst);
    if Lane::all().any(Lane::has_work_in_flight) {
        alert();
    }
    result
}

/// Called before the transports close their descriptors.
pub(super) fn forget_descriptors() {
    lock(&WATCHED).clear();
}

fn cannot_start(cause: std::io::Error) -> Error {
    error!(Other, "cannot start the progress thread: {cause}; see ulimit -u")
}

/// Waits for the thread to end. The next [`alert`] starts another.
pub(super) fn stop() {
    let Some(thread) = lock(&THREAD).take() else { return };
    STOPPING.store(true, SeqCst);
    nudge();
    _ = thread.join();
    STOPPING.store(false, SeqCst);
    EXISTS.store(false, SeqCst);
    PARKED.store(true, SeqCst);
}

fn run() {
    let (mut onlooker, mut tick, mut quiet_ticks) = (Onlooker::default(), SHORTEST_TICK, 0);
    // A sleeping thread of the program wakes for all work, and does it itself.
    let needed = |lane: &Lane| lane.has_work_in_flight() && SLEEPERS.load(SeqCst) == 0;
    while !STOPPING.load(SeqCst) {
        let parked = PARKED.load(Relaxed);
        let rest = if Lane::all().any(|lane| lane.listener.has_windows()) { LISTENING_TICK } else { PARKED_TICK };
        let timed_out = pause(if parked { rest } else { tick });
        Lane::all().filter(|_| timed_out).for_each(|lane| lane.listener.tick());
        let due = |lane: &&Lane| needed(lane) || (parked && timed_out);
        BUSY.store(true, SeqCst);
        let helped = Lane::all().filter(due).filter_map(|lane| onlooker.visit(lane, || help(lane))).any(|moved| moved);
        BUSY.store(false, SeqCst);
        tick = if helped || parked { SHORTEST_TICK } else { (2 * tick).min(LONGEST_TICK) };
        quiet_ticks = if Lane::all().any(needed) { 0 } else { quiet_ticks + u32::from(!parked) };
        if quiet_ticks == QUIET_TICKS_BEFORE_PARKING {
            quiet_ticks = 0;
            PARKED.store(true, SeqCst);
            fence_all_threads();
            PARKED.fetch_and(!Lane::all().any(needed), SeqCst);
        }
    }
}

/// Returns whether the whole time passed.
fn pause(limit: Duration) -> bool {
    let watched = lock(&WATCHED).clone();
    // SAFETY: the descriptors are only polled; one that has been closed since causes a needless ring.
    let descriptors = watched.iter().map(|&raw| unsafe { BorrowedFd::borrow_raw(raw) });
    let mut entries = vec![PollFd::new(&*BELL, PollFlags::IN)];
    entries.extend(descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN)));
    let ready = poll(&mut entries, limit.try_into().ok().as_ref());
    if entries[1..].iter().any(|entry| !entry.revents().is_empty()) {
        forget_descriptors();
        Lane::all().take(1).for_each(|lane| lane.doorbell.ring());
    }
    if !entries[0].revents().is_empty() {
        // Only emptying the counter matters.
        let _ = rustix::io::read(&*BELL, &mut [0; 8]);
    }
    ready == Ok(0)
}

/// Polls for as long as things move. Returns whether any did.
fn help(lane: &Lane) -> bool {
    let mut last_move = None;
    loop {
        let moved = lane.poll_pml(&mut lane.lock(), None, false);
        if moved | (!lane.tasks.is_empty() && lane.tasks.run(lane, false)) {
            last_move = Some(Instant::now());
        }
        if !lane.has_work_in_flight() || last_move.is_none_or(|time| time.elapsed() > LINGER) {
            return last_move.is_some();
        }
    }
}
