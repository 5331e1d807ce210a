//! Partitioned communication.
//!
//! Both sides count their initialisations for each rank and tag, and derive a context from that count: so requests
//! match in order, without a handshake. In that context each of the sender's partitions is a message of its own, tagged
//! with its number, and rounds keep their order as all messages do. The first round also says how the sender has cut
//! its buffer, so that the receiver can post one receive for each piece.

mod receive;
mod send;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rmpi_base::{ContextId, Rank, Result, Tag, bail};
use rmpi_datatype::Buffer;
use rustc_hash::FxHashMap;

use crate::comm::{Channel, Comm};
use crate::hang::Dependence;
use crate::request::Request;
use crate::sync::Sparse;

/// The tag of the message that holds a [`Cut`]. No partition has this number.
const CUT: Tag = Tag(1 << 31);

/// How many requests a communicator has initialised, by side, the other side's rank, and tag.
#[derive(Default)]
pub(crate) struct Ordinals(Sparse<FxHashMap<(Side, u32, u32), u32>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Send,
    Receive,
}

/// What both kinds of request know from their initialisation.
struct Stream {
    comm: Arc<Comm>,
    buffer: Buffer,
    partitions: usize,
    tag: Tag,
    /// The other side and the pair's own context, unless that side is `MPI_PROC_NULL`.
    other: Option<(Rank, ContextId)>,
}

impl Stream {
    fn new(
        comm: &Arc<Comm>,
        side: Side,
        buffer: Buffer,
        partitions: usize,
        other: Option<Rank>,
        tag: Tag,
    ) -> Result<Self> {
        if partitions > CUT.0 as usize || !buffer.len().is_multiple_of(partitions) {
            bail!(Arg, "{} bytes cannot be cut into {partitions} partitions", buffer.len());
        }
        other.map(|rank| comm.addressed(rank, if side == Side::Send { "dest" } else { "source" })).transpose()?;
        let other = other.map(|rank| {
            let mut ordinals = comm.p2p.ordinals.0.write();
            let ordinal = ordinals.entry((side, rank.0, tag.0)).or_default();
            *ordinal = ordinal.wrapping_add(1);
            (rank, comm.context.derive(u64::from(tag.0) << 32 | u64::from(*ordinal)).id(Channel::Partitioned))
        });
        Ok(Self { comm: comm.clone(), buffer, partitions, tag, other })
    }

    fn partner(&self, sends: Option<usize>) -> Dependence {
        self.other.map_or(Dependence::Unknown, |(rank, _)| Dependence::Partner(rank, self.tag, sends))
    }

    fn partition_len(&self) -> usize {
        self.buffer.len().checked_div(self.partitions).unwrap_or(0)
    }

    /// The bytes of a partition that the program names.
    fn bytes_of(&self, partition: usize) -> Result<Range<usize>> {
        if partition >= self.partitions {
            bail!(Arg, "there is no partition {partition} in a request of {} partitions", self.partitions);
        }
        Ok(partition * self.partition_len()..(partition + 1) * self.partition_len())
    }
}

/// The sender's number of partitions and their length, in memory that a message can read or write.
#[derive(Default)]
struct Cut([AtomicU64; 2]);

impl Cut {
    /// Valid while the request is active, since it cannot be freed then.
    fn buffer(&self) -> Buffer {
        // SAFETY: atomics may be written through a shared reference, and nothing reads them while a receive is active.
        unsafe { Buffer::bytes(self.0.as_ptr().cast_mut().cast(), size_of::<Self>()) }
    }
}

/// Completes `transfers` from the front, as far as they have ended. Returns whether all have.
fn reap(transfers: &mut VecDeque<Option<Request>>) -> bool {
    while transfers.pop_front_if(has_ended).is_some() {}
    transfers.is_empty()
}

/// A transfer can fail only by truncation, which the receiver foresees from the [`Cut`].
fn has_ended(transfer: &mut Option<Request>) -> bool {
    !matches!(Request::take(transfer), Ok(None))
}

fn refuse_if_active(active: bool) -> Result<()> {
    if active {
        bail!(Request, "a partitioned request cannot be freed while it is active");
    }
    Ok(())
}
