//! Programs that work only because standard sends are buffered.
//!
//! Such a send is made synchronously, from a copy, and a wait for it lingers until its receive has matched. If the
//! launcher then finds a deadlock, it blames one lingering send and releases them all, and the job goes on as it would
//! have. A wait that nobody releases ends after a time. Either way, the sends of that place linger no more.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmpi_boot::hang::Ruling;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::findings::{Severity, report};
use super::leftovers::{Leftover, Receipt};
use super::messages::Address;
use super::{PATIENCE, Place, me, setting};
use crate::sync::lock;

thread_local! {
    /// When the thread's call began, if it is one that waits.
    static WAITS_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

static LINGERING: Mutex<Vec<(usize, Arc<Linger>)>> = Mutex::new(Vec::new());
static EXCUSED: Mutex<FxHashSet<&'static Place>> = Mutex::new(FxHashSet::with_hasher(FxBuildHasher));

/// Tells this thread from the others that live.
fn thread() -> usize {
    WAITS_SINCE.with(|cell| std::ptr::from_ref(cell).addr())
}

/// Whether calls at `place` are no longer held up.
pub(super) fn is_excused(place: &Place) -> bool {
    lock(&EXCUSED).contains(place)
}

pub(super) fn excuse(place: &'static Place) {
    lock(&EXCUSED).insert(place);
}

/// Runs a call that waits for requests. In any other call, a send completes as if it had been buffered.
pub fn waiting<R>(call: impl FnOnce() -> R) -> R {
    let outer = WAITS_SINCE.replace(Some(Instant::now()));
    let result = call();
    WAITS_SINCE.set(outer);
    let own = thread();
    lock(&LINGERING).extract_if(.., |(thread, _)| *thread == own).for_each(|(_, it)| it.listed.store(false, Relaxed));
    result
}

/// A standard send that has been made synchronous.
pub(super) struct Linger {
    place: &'static Place,
    address: Address,
    len: usize,
    patience: Duration,
    listed: AtomicBool,
    released: AtomicBool,
    ended: AtomicBool,
}

impl Linger {
    /// `None` if sends at `place` are to be left as they are.
    pub fn new(place: &'static Place, address: &Address, len: usize) -> Option<Arc<Self>> {
        let patience = Duration::from_secs(setting(&PATIENCE) as u64);
        let [listed, released, ended] = [false; 3].map(AtomicBool::new);
        (!patience.is_zero() && !is_excused(place))
            .then(|| Arc::new(Self { place, address: address.clone(), len, patience, listed, released, ended }))
    }

    /// Whether the send, whose receive has not matched yet, counts as complete. It then stays so.
    pub fn is_over(self: &Arc<Self>) -> bool {
        match WAITS_SINCE.get() {
            _ if self.is_released() => return true,
            Some(_) if is_excused(self.place) => {}
            Some(since) if since.elapsed() < self.patience => {
                if !self.listed.swap(true, Relaxed) {
                    lock(&LINGERING).push((thread(), self.clone()));
                }
                return false;
            }
            Some(_) => {
                excuse(self.place);
                std::mem::forget(Receipt::new(Leftover::Unjudged, self.place));
            }
            None => {}
        }
        self.released.store(true, Relaxed);
        true
    }

    pub fn is_released(&self) -> bool {
        self.released.load(Relaxed)
    }

    pub fn end(&self) {
        self.ended.store(true, Relaxed);
    }
}

fn lingering() -> Vec<Arc<Linger>> {
    lock(&LINGERING).iter().map(|(_, it)| it.clone()).filter(|it| !it.ended.load(Relaxed)).collect()
}

/// Whether a thread waits for a send that buffering would have completed.
pub(crate) fn lingers() -> bool {
    !lingering().is_empty()
}

/// Does what the launcher has ruled on a deadlock that this rank is part of.
pub(crate) fn obey(ruling: Ruling) {
    match (ruling, &lingering()[..]) {
        (Ruling::Blame(rank), [send, ..]) if rank == me().0 => {
            let (len, to, address) = (send.len, send.address.peer, &send.address);
            let deed = format!("sends {len} bytes to rank {to} {address}; without a buffer, the job deadlocks here");
            report(Severity::Error, "the program depends on buffering", &[(rank, send.place, deed)]);
        }
        (Ruling::Blame(_), _) => {}
        (Ruling::Release, sends) => sends.iter().for_each(|send| excuse(send.place)),
    }
}
