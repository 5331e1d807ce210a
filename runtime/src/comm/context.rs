//! Context ids, which the members of a new communicator compute alike without talking.
//!
//! An id is a hash of its parent's id and of how many children that parent has had. Two live ids of one process
//! coincide with a chance of 2^-60 a pair, and that is then reported: it never mixes up messages.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rmpi_base::{ContextId, Peer, Result, bail};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::dynamic::global_number;
use crate::engine::LANES;
use crate::sync::lock;

/// The kinds of traffic on one communicator that never match each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// The program's sends and receives.
    PointToPoint,
    /// The steps of collectives.
    Collective,
    /// Partitioned communication.
    Partitioned,
    /// The library's own exchanges, such as those that make communicators.
    Internal,
}

const CHANNELS: u64 = 4;

impl Channel {
    /// Whether `id` is this channel of some communicator.
    pub(crate) fn carries(self, id: ContextId) -> bool {
        id.0 % CHANNELS == self as u64
    }
}

static LIVE: Mutex<FxHashSet<u64>> = Mutex::new(FxHashSet::with_hasher(FxBuildHasher));

/// The identity of a communicator: a hash, the number of its lane, and room for a [`Channel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub u64);

impl Context {
    pub(crate) const WORLD: Self = Self(0);
    pub(crate) const SELF: Self = Self(CHANNELS * LANES as u64);
    /// The ancestor of the contexts in which groups meet.
    pub(super) const MEETINGS: Self = Self(2 * Self::SELF.0);
    const UNIQUE: Self = Self(3 * Self::SELF.0);
    /// Carries the one-sided messages of all windows.
    pub(crate) const WINDOWS: Self = Self(16 * Self::SELF.0);

    /// A context that no process but `me` gives, and `me` only once.
    pub(crate) fn unique(me: Peer) -> Self {
        static GIVEN: AtomicU64 = AtomicU64::new(0);
        Self::UNIQUE.derive(global_number(me)).derive(GIVEN.fetch_add(1, Relaxed))
    }

    pub(crate) fn words(self) -> [u32; 2] {
        [self.0 as u32, (self.0 >> 32) as u32]
    }

    pub(crate) fn from_words([low, high]: [u32; 2]) -> Self {
        Self(u64::from(high) << 32 | u64::from(low))
    }

    /// Derives by each of `numbers` in turn.
    pub(super) fn fold(self, numbers: impl Iterator<Item = u64>) -> Self {
        numbers.fold(self, Self::derive)
    }

    /// The context that `number` tells apart among those derived from this one. Consecutive numbers take turns among
    /// the lanes.
    #[must_use]
    pub fn derive(self, number: u64) -> Self {
        let hash = mix(mix(self.0 ^ 0x726d_7069).wrapping_add(number));
        let lane = (self.lane() as u64).wrapping_add(number).wrapping_add(1) % LANES as u64;
        Self((hash.wrapping_mul(LANES as u64) + lane).wrapping_mul(CHANNELS))
    }

    pub(crate) fn lane(self) -> usize {
        (self.0 / CHANNELS) as usize % LANES
    }

    #[inline(always)]
    pub(crate) fn id(self, channel: Channel) -> ContextId {
        ContextId(self.0 | channel as u64)
    }

    pub(super) fn claim(self) -> Result<()> {
        if !lock(&LIVE).insert(self.0) {
            bail!(Intern, "two communicators drew the context id {:#x}; do all ranks create them alike?", self.0);
        }
        Ok(())
    }

    pub(super) fn release(self) {
        let mut live = lock(&LIVE);
        live.remove(&self.0);
        // Valgrind takes a hash table that outlives the program for a possible leak.
        if live.is_empty() {
            live.shrink_to_fit();
        }
    }
}

/// The finaliser of SplitMix64: a bijection in which every bit depends on all.
fn mix(mut value: u64) -> u64 {
    value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}
