//! Keeps a rank from looking for a reply before that can be there.
//!
//! A look takes the reply's cache lines away from the rank that is about to write them, which then needs a transfer to win
//! them back. Its own next look comes too early in turn, so between dies a round trip takes up to twice as long as it must.

use std::time::{Duration, Instant};

use rmpi_shm::{Gauge, Pulse};

use crate::ring::{FETCH_AHEAD, INLINE};

/// The time of a transfer is measured once in so many sends.
const SAMPLE_EVERY: u8 = 128;

/// The pause on one channel.
pub(crate) struct Pace {
    pulse: &'static Pulse,
    gauge: Gauge,
    countdown: u8,
    /// Zero under one cache, where reading the clock would cost more than it saves.
    transfer: Duration,
    until: Option<Instant>,
}

impl Pace {
    /// For the channel to the rank with `pulse`.
    pub fn new(pulse: &'static Pulse) -> Self {
        Self { pulse, gauge: Gauge::default(), countdown: SAMPLE_EVERY, transfer: Duration::ZERO, until: None }
    }

    /// Follows a frame of `len` bytes that is likely to be answered in the same lines.
    #[inline(always)]
    pub fn begin(&mut self, len: usize) {
        self.countdown -= 1;
        if self.countdown == 0 || !self.transfer.is_zero() {
            self.set(len);
        }
    }

    #[inline(never)]
    fn set(&mut self, len: usize) {
        // The other rank takes longer over a body. Either pause is well below the quickest round trip.
        let sixteenths = if len <= INLINE { 18 } else { 36 + len as u32 / 96 };
        self.until =
            (len <= FETCH_AHEAD && !self.transfer.is_zero()).then(|| Instant::now() + self.transfer * sixteenths / 16);
        if self.countdown == 0 {
            self.gauge.sample(self.pulse);
            (self.countdown, self.transfer) = (SAMPLE_EVERY, self.gauge.far_transfer().unwrap_or_default());
        }
    }

    /// Whether it is too early to look.
    #[inline(always)]
    pub fn is_pausing(&mut self) -> bool {
        self.until.is_some() && self.check()
    }

    #[inline(never)]
    fn check(&mut self) -> bool {
        self.until.take_if(|until| Instant::now() >= *until).is_none()
    }
}
