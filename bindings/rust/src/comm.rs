//! Communicators.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use rmpi_base::{Result, bail};
use rmpi_runtime::comm::{Comm as Raw, SplitType};

use crate::Group;

/// A group of ranks, and a context that keeps their messages apart from all others. Dropping it frees it, and
/// operations in flight go on.
///
/// Threads can share it and send and receive at once. Its collectives must have one order on all ranks, so a
/// collective fails if another thread is in one; give each thread a [`duplicate`](Self::duplicate).
pub struct Comm {
    pub(crate) raw: Arc<Raw>,
    in_collective: AtomicBool,
}

impl Comm {
    pub(crate) fn new(raw: Arc<Raw>) -> Self {
        Self { raw, in_collective: AtomicBool::new(false) }
    }

    /// The runtime's communicator, for starting something.
    #[inline(always)]
    pub(crate) fn live(&self) -> Result<&Arc<Raw>> {
        active().map(|()| &self.raw)
    }

    /// Makes a collective call. The runtime counts on there being one at a time.
    #[inline(always)]
    pub(crate) fn in_turn<R>(&self, call: impl FnOnce(&Arc<Raw>) -> Result<R>) -> Result<R> {
        let raw = self.live()?;
        if self.in_collective.swap(true, Acquire) {
            bail!(Comm, "another thread is in a collective on this communicator; give each thread a duplicate");
        }
        let result = call(raw);
        self.in_collective.store(false, Release);
        result
    }

    /// This process's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.raw.rank().index()
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.raw.size() as usize
    }

    /// A communicator with the same ranks and topology, and a context of its own. All ranks call it.
    pub fn duplicate(&self) -> Result<Comm> {
        self.in_turn(|raw| raw.duplicate()).map(Self::new)
    }

    /// The communicator of the ranks that give the same `color`, ordered by `key` and then by rank. All ranks call it.
    pub fn split(&self, color: usize, key: i32) -> Result<Comm> {
        let Ok(color) = i32::try_from(color) else { bail!(Arg, "the color {color} is above {}", i32::MAX) };
        self.among_own(|raw| raw.split(Some(color as u32), key))
    }

    /// The communicator of the ranks on this rank's node, in their order. All ranks call it.
    pub fn split_by_node(&self) -> Result<Comm> {
        self.among_own(|raw| raw.split_type(Some(SplitType::Shared), 0, None))
    }

    /// The communicator of `group`, or `None` on a rank outside it. All ranks call it, with equal or disjoint groups.
    pub fn subset(&self, group: &Group) -> Result<Option<Comm>> {
        Ok(self.in_turn(|raw| raw.subset(&group.0))?.map(Self::new))
    }

    /// Its ranks.
    pub fn group(&self) -> Group {
        Group(self.raw.group().clone())
    }

    /// Calls a constructor that leaves no rank out.
    pub(crate) fn among_own(&self, make: impl FnOnce(&Arc<Raw>) -> Result<Option<Arc<Raw>>>) -> Result<Comm> {
        Ok(Self::new(self.in_turn(make)?.expect("every rank is in a new communicator")))
    }
}

#[inline(always)]
pub(crate) fn active() -> Result<()> {
    if !rmpi_runtime::life::is_active() {
        bail!(Other, "MPI was already finalized");
    }
    Ok(())
}

impl Drop for Comm {
    fn drop(&mut self) {
        if !self.raw.handle().is_predefined() {
            // It has no attributes whose callbacks could fail.
            _ = self.raw.free();
        }
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
