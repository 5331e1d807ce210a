//! Temporary memory that costs neither an allocation when small nor page faults when large.

use std::cell::RefCell;
use std::mem::MaybeUninit;

use rmpi_base::{Result, error};
use rmpi_datatype::{Buffer, Datatype};

const INLINE: usize = 256;
/// A thread keeps at most this many blocks for later calls, of at most this many bytes together.
const KEPT_BLOCKS: usize = 6;
const KEPT_BYTES: usize = 64 << 20;
const LINE: usize = 64;

thread_local! {
    /// Free blocks, the most recently used last.
    static FREE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// The owner of one temporary buffer. The buffer may lie inside it, so it must stay where it is, as a local variable
/// of an `async fn` does, and be declared before the operations that use the buffer.
pub struct Scratch {
    inline: MaybeUninit<[u128; INLINE / 16]>,
    /// Only its capacity is used. The zeros of an empty vector would make the compiler clear the bytes beside them too.
    block: Option<Vec<u8>>,
}

impl Default for Scratch {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl Scratch {
    /// No memory yet.
    #[inline]
    pub const fn new() -> Self {
        Self { inline: MaybeUninit::uninit(), block: None }
    }

    /// `len` bytes of unspecified value, in place of any earlier buffer.
    #[inline]
    pub fn bytes(&mut self, len: usize) -> Result<Buffer> {
        // SAFETY: the memory lasts as long as this scratch, which outlives the buffer's use.
        Ok(unsafe { Buffer::bytes(self.reserve(len)?, len) })
    }

    /// `count` items, laid out and aligned as in a program's array of `datatype`.
    pub(crate) fn items(&mut self, count: usize, datatype: &Datatype) -> Result<Buffer> {
        let (lowest, span) =
            datatype.span(count).ok_or_else(|| error!(Count, "the operand spans more than 63 bits"))?;
        // A user's function may assign whole structures, with the fields and padding that the datatype leaves out.
        let margin = datatype.extent().unsigned_abs().min(4096).next_multiple_of(16);
        let first = margin + lowest.rem_euclid(16) as usize;
        let memory = self.reserve(span.saturating_add(first + margin))?;
        // SAFETY: as in `bytes`; the items' lowest byte is `first` bytes into the memory.
        Ok(unsafe { Buffer::new(memory.wrapping_add(first).wrapping_offset(lowest.wrapping_neg()), count, datatype) })
    }

    #[inline]
    fn reserve(&mut self, len: usize) -> Result<*mut u8> {
        if len <= INLINE { Ok(self.inline.as_mut_ptr().cast()) } else { self.reserve_block(len) }
    }

    fn reserve_block(&mut self, len: usize) -> Result<*mut u8> {
        let needed = len.saturating_add(LINE);
        let reuse = |free: &RefCell<Vec<Vec<u8>>>| {
            let free = &mut *free.borrow_mut();
            let fitting = (0..free.len()).rev().filter(|&index| free[index].capacity() >= needed);
            fitting.min_by_key(|&index| free[index].capacity()).map(|index| free.remove(index))
        };
        let block = self.block.insert(FREE.try_with(reuse).ok().flatten().unwrap_or_default());
        block.try_reserve_exact(needed).map_err(|_| error!(NoMem, "no room for {len} bytes of scratch memory"))?;
        let start = block.as_mut_ptr();
        Ok(start.wrapping_add(start.align_offset(LINE)))
    }

    fn keep(block: Vec<u8>) {
        // A thread that is ending just frees the block.
        let _ = FREE.try_with(|free| {
            let free = &mut *free.borrow_mut();
            free.push(block);
            while free.len() > KEPT_BLOCKS || free.iter().map(Vec::capacity).sum::<usize>() > KEPT_BYTES {
                free.remove(0);
            }
        });
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.block.take_if(|block| (1..=KEPT_BYTES).contains(&block.capacity())) {
            Self::keep(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use rmpi_base::Class;

    use super::*;

    #[test]
    fn large_blocks_are_reused_and_few_are_kept() {
        let address = |len| Scratch::new().bytes(len).unwrap().contiguous();
        assert_eq!(address(1 << 20), address(1 << 19));
        let mut many: Vec<_> = (0..20).map(|_| Scratch::new()).collect();
        many.iter_mut().for_each(|scratch| drop(scratch.bytes(20 << 20).unwrap()));
        drop(many);
        assert_eq!(FREE.with_borrow(Vec::len), 3);
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert_eq!(Scratch::new().bytes(usize::MAX / 2).unwrap_err().class(), Class::NoMem);
    }
}
