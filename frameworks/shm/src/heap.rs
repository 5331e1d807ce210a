//! Blocks of memory that any rank of the node can map.
//!
//! Each block is one extent. A freed extent keeps its place and length and is reused by the same process, so a
//! mapping that a peer has kept never goes stale.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rmpi_base::{Result, bail};

use crate::node::{Extent, Mapping, Node};

#[derive(Default)]
pub(crate) struct Heap(Mutex<Blocks>);

#[derive(Default)]
struct Blocks {
    /// By address.
    live: BTreeMap<usize, Extent>,
    /// The offsets of free extents, by length.
    free: BTreeMap<usize, Vec<u64>>,
}

/// Shared memory that this process owns. Dropping it frees it for all ranks.
pub struct Block {
    node: &'static Node,
    extent: Extent,
    mapping: Mapping,
}

impl Heap {
    fn blocks(&self) -> MutexGuard<'_, Blocks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Node {
    /// A page-aligned block of at least `len` zero bytes.
    pub fn allocate(&'static self, len: usize) -> Result<Block> {
        let system = rustix::system::sysinfo();
        let memory = (system.totalram + system.totalswap) as usize * system.mem_unit as usize;
        if len > memory {
            bail!(NoMem, "{len} bytes of shared memory are needed, but the machine has {memory}");
        }
        // Four lengths to each power of two, so that freed extents find new users.
        let len = len.max(1).next_multiple_of((len.next_power_of_two() / 8).max(rustix::param::page_size()));
        let reused = self.heap.blocks().free.get_mut(&len).and_then(Vec::pop);
        let extent = reused.map_or_else(|| self.reserve(len), |offset| Ok(Extent { offset, len }))?;
        let mapping = self.map(extent)?;
        self.heap.blocks().live.insert(mapping.base().addr(), extent);
        Ok(Block { node: self, extent, mapping })
    }

    /// The block of this process that holds `len` bytes at `address`, if any, and their position in it.
    pub(crate) fn locate(&self, address: *const u8, len: usize) -> Option<(Extent, usize)> {
        let (&base, &extent) = self.heap.blocks().live.range(..=address.addr()).next_back()?;
        let offset = address.addr() - base;
        (offset + len <= extent.len).then_some((extent, offset))
    }
}

impl Block {
    /// The first byte.
    pub fn base(&self) -> *mut u8 {
        self.mapping.base()
    }

    /// What another rank maps to reach the block.
    pub fn extent(&self) -> Extent {
        self.extent
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let cleared = self.node.clear(self.extent).is_ok();
        let mut blocks = self.node.heap.blocks();
        blocks.live.remove(&self.base().addr());
        if cleared {
            blocks.free.entry(self.extent.len).or_default().push(self.extent.offset);
        }
    }
}
