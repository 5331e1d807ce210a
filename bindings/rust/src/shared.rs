//! Buffers on the node's shared heap.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use rmpi_base::{Result, error};
use rmpi_runtime::memory::Allocation;

use crate::Data;

/// A buffer of fixed length that other ranks of the node can copy to and from directly, as memory from
/// `MPI_Alloc_mem` is. Long messages between such buffers take one copy and no system call. It is a slice otherwise.
pub struct SharedVec<T> {
    memory: Allocation,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Data> SharedVec<T> {
    /// `len` copies of `value`.
    pub fn filled(value: T, len: usize) -> Result<Self> {
        Self::from_fn(len, |_| value)
    }

    /// The items `item(0)` to `item(len - 1)`.
    pub fn from_fn(len: usize, mut item: impl FnMut(usize) -> T) -> Result<Self> {
        let bytes = len.checked_mul(size_of::<T>()).ok_or_else(|| error!(NoMem, "cannot allocate {len} items"))?;
        let memory = Allocation::new(bytes, align_of::<T>())?;
        for at in 0..len {
            // SAFETY: the allocation has room and alignment for `len` items.
            unsafe { memory.base().cast::<T>().add(at).write(item(at)) };
        }
        Ok(Self { memory, len, items: PhantomData })
    }
}

impl<T> Deref for SharedVec<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `from_fn` has written all items.
        unsafe { std::slice::from_raw_parts(self.memory.base().cast(), self.len) }
    }
}

impl<T> DerefMut for SharedVec<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.memory.base().cast(), self.len) }
    }
}

impl<T: fmt::Debug> fmt::Debug for SharedVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}
