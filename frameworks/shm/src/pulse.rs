//! A word that a rank keeps changing while it polls. Others learn from it whether the rank is in MPI, and from the time
//! that reading it takes, how far away the rank really runs.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use crate::node::Node;

/// A line that comes faster than this came from under the same last-level cache.
const ONE_CACHE: Duration = Duration::from_nanos(70);
/// One that takes this long, three times in a row, did not.
const SURELY_FAR: Duration = Duration::from_nanos(90);
/// No line takes this long unless its reader was interrupted.
const DISTURBED: Duration = Duration::from_nanos(500);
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
#[derive(Clone, Copy)]
pub struct Gauge {
    countdown: u8,
    last_seen: u32,
    /// The times of the last three reads.
    samples: [Duration; 3],
}

impl Default for Gauge {
    fn default() -> Self {
        Self { countdown: 0, last_seen: 0, samples: [Duration::MAX; 3] }
    }
}

impl Gauge {
    /// Times a read of `pulse`.
    pub fn sample(&mut self, pulse: &Pulse) {
        let (start, before) = (Instant::now(), Instant::now());
        let seen = pulse.0.load(Acquire);
        let time = before.elapsed().saturating_sub(before - start);
        // An unchanged word came from this core's own cache.
        if std::mem::replace(&mut self.last_seen, seen) != seen {
            self.samples = [time, self.samples[0], self.samples[1]];
        }
    }

    /// The time in which a line comes from that rank, if it is known and says that they share no cache.
    pub fn far_transfer(&self) -> Option<Duration> {
        // Noise only adds time.
        self.samples.into_iter().min().filter(|time| (SURELY_FAR..DISTURBED).contains(time))
    }

    /// Whether the rank with `pulse` shares this one's cache.
    pub(crate) fn is_near(&mut self, pulse: &Pulse) -> bool {
        if self.countdown == 0 {
            self.sample(pulse);
        }
        self.countdown = (self.countdown + 1) % SAMPLE_EVERY;
        self.median() < ONE_CACHE
    }

    fn median(&self) -> Duration {
        let [a, b, c] = self.samples;
        a.clamp(b.min(c), b.max(c))
    }
}
