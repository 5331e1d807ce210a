//! A word that a rank keeps changing while it polls. Others learn from it whether the rank is in MPI, and from the time
//! that reading it takes, how far away the rank really runs.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use crate::node::Node;

/// A line that comes faster than this came from under the same last-level cache.
const ONE_CACHE: Duration = Duration::from_nanos(70);
/// A distance is measured once in this many times that it is asked for.
const SAMPLE_EVERY: u8 = 8;

/// The word, in a line of its own.
#[derive(Debug)]
#[repr(align(128))]
pub struct Pulse(AtomicU32);

impl Pulse {
    /// Changes the word.
    #[inline(always)]
    pub fn beat(&self) {
        self.0.store(self.0.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

impl Node {
    /// Whether the rank at `other` neither polls within `patience`, nor sleeps in MPI.
    pub fn is_absent(&self, other: usize, patience: Duration) -> bool {
        let (own, desk, start) = (&self.desk(self.index()).pulse, self.desk(other), Instant::now());
        let first = desk.pulse.0.load(Relaxed);
        while desk.pulse.0.load(Relaxed) == first && !desk.doorbell.has_sleeper() {
            if start.elapsed() > patience {
                return true;
            }
            // That rank may be asking the same.
            own.beat();
        }
        false
    }
}

/// What reading one rank's pulse has shown.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gauge {
    countdown: u8,
    last_seen: u32,
    /// A bit for each sample, the latest lowest: whether it was quick.
    quick: u8,
}

impl Gauge {
    /// Whether two of the last three samples say that the rank with `pulse` shares this one's cache.
    pub fn is_near(&mut self, pulse: &Pulse) -> bool {
        if self.countdown == 0 {
            let (start, before) = (Instant::now(), Instant::now());
            let seen = pulse.0.load(Acquire);
            let time = before.elapsed().saturating_sub(before - start);
            // An unchanged word came from this core's own cache.
            if std::mem::replace(&mut self.last_seen, seen) != seen {
                self.quick = self.quick << 1 | u8::from(time < ONE_CACHE);
            }
        }
        self.countdown = (self.countdown + 1) % SAMPLE_EVERY;
        (self.quick & 7).count_ones() >= 2
    }
}
