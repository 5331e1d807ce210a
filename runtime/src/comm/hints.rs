//! The info hints of a communicator. New communicators do not inherit them.

use std::sync::atomic::Ordering::Relaxed;

use super::Comm;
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

impl Comm {
    /// Takes over the hints that `info` has, and leaves the others as they are.
    pub fn set_info(&self, info: &Info) {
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
        info
    }
}
