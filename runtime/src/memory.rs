//! Memory for `MPI_Alloc_mem`. Large allocations are on the node's shared heap, where other ranks copy them directly.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::Mutex;

use rmpi_base::{Result, bail, error};
use rmpi_shm::Block;

use crate::engine::Engine;
use crate::info::Info;
use crate::sync::lock;

/// Shorter messages are copied through the rings wherever they lie.
const SHARED_FROM: usize = 64 << 10;
const LEAST_ALIGNMENT: usize = 64;

/// Uninitialised memory that is freed on drop.
pub struct Allocation {
    base: NonNull<u8>,
    backing: Backing,
}

enum Backing {
    Private(Layout),
    Shared { _block: Block },
}

// SAFETY: an allocation owns its memory.
unsafe impl Send for Allocation {}
// SAFETY: a shared reference gives only the address.
unsafe impl Sync for Allocation {}

static LENT: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());

/// The alignment that `info` asks of new memory.
pub fn least_alignment(info: Option<&Info>) -> Result<usize> {
    const KEY: &str = "mpi_minimum_memory_alignment";
    let Some(text) = info.and_then(|info| info.get(KEY)) else { return Ok(1) };
    let alignment = text.trim().parse().ok().filter(|alignment: &usize| alignment.is_power_of_two());
    alignment.ok_or_else(|| error!(InfoValue, "{KEY} is {text:?}, not a power of two"))
}

impl Allocation {
    /// `len` bytes, aligned to a cache line and to `alignment`.
    pub fn new(len: usize, alignment: usize) -> Result<Self> {
        if !alignment.is_power_of_two() {
            bail!(Arg, "the alignment {alignment} is not a power of two");
        }
        let exhausted = || error!(NoMem, "cannot allocate {len} bytes");
        let node = Engine::get().ok().map(Engine::node).filter(|node| node.job().neighbours.len() > 1);
        // Where the limits on files or mappings refuse a block, private memory still serves.
        if let Some(node) = node.filter(|_| len >= SHARED_FROM && alignment <= rustix::param::page_size())
            && let Ok(block) = node.allocate(len)
        {
            return Ok(Self {
                base: NonNull::new(block.base()).ok_or_else(exhausted)?,
                backing: Backing::Shared { _block: block },
            });
        }
        let layout = Layout::from_size_align(len.max(1), alignment.max(LEAST_ALIGNMENT)).map_err(|_| exhausted())?;
        // SAFETY: the size is not zero.
        let base = NonNull::new(unsafe { std::alloc::alloc(layout) }).ok_or_else(exhausted)?;
        Ok(Self { base, backing: Backing::Private(layout) })
    }

    /// The first byte.
    pub fn base(&self) -> *mut u8 {
        self.base.as_ptr()
    }

    /// Hands the memory to a program, which gives it back to [`Allocation::reclaim`].
    pub fn lend(self) -> *mut u8 {
        let base = self.base();
        lock(&LENT).insert(base.addr(), self);
        base
    }

    /// Takes back what [`Allocation::lend`] gave.
    pub fn reclaim(base: *mut u8) -> Result<Self> {
        let allocation = lock(&LENT).remove(&base.addr());
        allocation.ok_or_else(|| error!(Base, "{base:p} did not come from MPI_Alloc_mem, or was already freed"))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Backing::Private(layout) = self.backing {
            // SAFETY: it was allocated with this layout.
            unsafe { std::alloc::dealloc(self.base(), layout) };
        }
    }
}
