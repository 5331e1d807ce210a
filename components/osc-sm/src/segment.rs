//! The block of shared memory behind a window.

use std::sync::atomic::AtomicUsize;

use rmpi_base::{Result, bail, error};
use rmpi_osc::Control;
use rmpi_shm::{Block, Extent, Mapping, Node};

/// Keeps what different ranks write on different cache lines.
const LINE: usize = 256;

/// How the members' memories lie beside each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// Each starts where the one before ends.
    Contiguous {
        /// The bytes behind the last, by which all may be moved to align the first.
        spare: usize,
    },
    /// They share no cache line, and long ones share no page, so that each can lie near its owner.
    Apart,
}

/// Where things lie in a segment. All members compute the same.
pub struct Plan {
    ranks: usize,
    starts: Vec<usize>,
    len: usize,
}

/// What a member tells the others beside its [`Control`].
#[repr(C)]
pub(crate) struct Notes {
    /// The offset and length of a long transfer of its private memory that it has not yet heard of.
    pub transfer: [AtomicUsize; 2],
    /// The offset and length of the extent that lists its attached regions, and their number.
    pub regions: [AtomicUsize; 3],
}

/// One member's words. They are valid while the [`Segment`] lives.
#[derive(Clone, Copy)]
pub struct Seat {
    /// Its synchronisation words.
    pub control: &'static Control,
    pub(crate) notes: &'static Notes,
}

/// A member's view of the segment.
pub struct Segment {
    plan: Plan,
    memory: Memory,
}

enum Memory {
    Own(Block),
    Joined(Mapping),
}

fn seat_len(ranks: usize) -> usize {
    LINE + Control::size(ranks).next_multiple_of(LINE)
}

impl Plan {
    /// For a window of `ranks` ranks, whose members on this node allocate `sizes` bytes.
    pub fn new(ranks: usize, sizes: &[usize], packing: Packing) -> Result<Self> {
        let page = rustix::param::page_size();
        let (mut len, mut starts) = ((sizes.len() * seat_len(ranks)).next_multiple_of(page), Vec::new());
        let end_of = |start: usize, size| {
            let end = start.checked_add(size).filter(|&end| isize::try_from(end).is_ok());
            end.ok_or_else(|| error!(NoMem, "the sizes of the window on one node add up to more than 2^63"))
        };
        for &size in sizes {
            let alignment = match packing {
                Packing::Contiguous { .. } => 1,
                Packing::Apart if size < page => LINE,
                Packing::Apart => page,
            };
            let start = len.next_multiple_of(alignment);
            starts.push(start);
            len = end_of(start, size)?;
        }
        if let Packing::Contiguous { spare } = packing {
            len = end_of(len, spare)?;
        }
        Ok(Self { ranks, starts, len })
    }

    /// Allocates the segment. One member does so, and keeps it for as long as any uses it.
    pub fn allocate(&self, node: &'static Node) -> Result<Block> {
        node.allocate(self.len)
    }
}

impl Segment {
    /// The view of the member that allocated `block`.
    pub fn own(plan: Plan, block: Block) -> Self {
        Self { plan, memory: Memory::Own(block) }
    }

    /// The view of any other member.
    pub fn join(plan: Plan, node: &Node, extent: Extent) -> Result<Self> {
        if extent.len < plan.len {
            bail!(NotSame, "the ranks of the node disagree about the window; did all make the same call?");
        }
        Ok(Self { plan, memory: Memory::Joined(node.map(extent)?) })
    }

    fn base(&self) -> *mut u8 {
        match &self.memory {
            Memory::Own(block) => block.base(),
            Memory::Joined(mapping) => mapping.base(),
        }
    }

    /// The memory that the window allocated for a member.
    pub fn memory(&self, member: usize) -> *mut u8 {
        self.base().wrapping_add(self.plan.starts[member])
    }

    /// A member's words.
    ///
    /// # Safety
    /// They are not used once the segment is dropped.
    pub unsafe fn seat(&self, member: usize) -> Seat {
        assert!(member < self.plan.starts.len());
        let at = self.base().wrapping_add(member * seat_len(self.plan.ranks));
        // SAFETY: the plan keeps these aligned bytes for the seat, and a block starts as zeros.
        unsafe { Seat { notes: &*at.cast(), control: Control::at(at.add(LINE), self.plan.ranks) } }
    }
}
