//! The info hints of a communicator. New communicators do not inherit them.

use std::sync::atomic::Ordering::Relaxed;

use super::Comm;
use crate::engine::events;
use crate::info::Info;

/// The standard's assertions, in the order of their bits. They are kept and reported; nothing relies on them.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// The hint that says which kinds of memory may hold buffers, with its value.
pub(crate) const MEMORY_KINDS: (&str, &str) = ("mpi_memory_alloc_kinds", "mpi,system");

/// Set to `true`, it makes the process's descriptor for event loops, and from then on gives its number.
const EVENT_DESCRIPTOR: &str = "rmpi_event_fd";

impl Comm {
    /// Takes over the hints that `info` has, and leaves the others as they are.
    pub fn set_info(&self, info: &Info) {
        if info.flag(EVENT_DESCRIPTOR) == Some(true) {
            // A hint that cannot be followed is not reported back.
            _ = events::open();
        }
        for (bit, key) in ASSERTIONS.iter().enumerate() {
            match info.flag(key) {
                Some(true) => self.assertions.fetch_or(1 << bit, Relaxed),
                Some(false) => self.assertions.fetch_and(!(1 << bit), Relaxed),
                None => continue,
            };
        }
    }

    /// Every supported hint with its value.
    pub fn info(&self) -> Info {
        let bits = self.assertions.load(Relaxed);
        let info: Info = ASSERTIONS.iter().enumerate().map(|(bit, key)| (key, bits >> bit & 1 == 1)).collect();
        info.set(MEMORY_KINDS.0, MEMORY_KINDS.1);
        events::descriptor().into_iter().for_each(|number| info.set(EVENT_DESCRIPTOR, number));
        info
    }
}
