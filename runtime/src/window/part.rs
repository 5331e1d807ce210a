//! This rank's part of a window: all that serving the other ranks needs.

use std::sync::{Arc, Mutex};

use rmpi_base::{Peer, Rank, Result};
use rmpi_btl::Region;
use rmpi_datatype::Buffer;
use rmpi_osc::{Control, Host, Place};
use rmpi_osc_rdma::Server;
use rmpi_osc_sm::{Attached, Regions, Seat, Segment};
use rmpi_shm::{Doorbell, Node};
use rustc_hash::FxHashMap;

use crate::comm::Comm;
use crate::sync::lock;

pub(super) struct Part {
    /// The window's own communicator.
    pub comm: Arc<Comm>,
    pub node: &'static Node,
    /// The base and the size, unless the window is dynamic.
    pub memory: Option<(*mut u8, usize)>,
    pub seat: Seat,
    /// Of all ranks that share the segment, this one included.
    pub doorbells: Vec<&'static Doorbell>,
    pub attached: Mutex<Attached>,
    pub regions: Mutex<FxHashMap<Rank, Regions>>,
    pub server: Mutex<Server>,
    /// The memory as the fabric knows it, with a peer that the fabric reaches.
    pub exposed: Mutex<Vec<(Peer, Region)>>,
    /// Every seat of the window lies in it.
    pub _segment: Segment,
}

// SAFETY: its address is of memory that MPI's rules, and not a thread, guard.
unsafe impl Send for Part {}
// SAFETY: as for `Send`.
unsafe impl Sync for Part {}

impl Part {
    /// Whether `rank`, which has `seat`, has attached all of `place`.
    pub fn is_attached(&self, rank: Rank, seat: Seat, place: Place<'_>) -> Result<bool> {
        lock(&self.regions).entry(rank).or_default().hold(self.node, seat, place)
    }
}

/// Whether `place` lies within `size` bytes.
#[inline]
pub(super) fn fits(place: Place<'_>, size: usize) -> bool {
    place.span().is_some_and(|(start, len)| start + len <= size)
}

impl Host for Part {
    fn memory(&self, place: Place<'_>) -> Result<Option<Buffer>> {
        let (base, held) = match self.memory {
            Some((base, size)) => (base, fits(place, size)),
            None => (std::ptr::null_mut(), self.is_attached(self.comm.rank(), self.seat, place)?),
        };
        // SAFETY: the place lies in memory that the program has opened to such accesses.
        Ok(held.then(|| unsafe { place.buffer(base) }))
    }

    fn control(&self) -> &Control {
        self.seat.control
    }

    fn wake(&self) {
        self.doorbells.iter().for_each(|doorbell| doorbell.ring());
    }
}
