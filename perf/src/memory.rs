//! The buffers of the benchmarks.

use rmpi::{Buf, Data, SharedVec};

use crate::Result;
use crate::options::Memory;

const PAGE: usize = 4096;

/// Items that start at a page, as OSU's do, or that lie on the shared heap.
pub enum Store<T> {
    Heap { items: Vec<T>, start: usize },
    Shared(SharedVec<T>),
}

impl<T: Data> Store<T> {
    /// Writes every item, so that no page is first touched while the clock runs.
    pub fn new(memory: Memory, value: T, len: usize) -> Result<Self> {
        if memory == Memory::Shared {
            return Ok(Self::Shared(SharedVec::filled(value, len)?));
        }
        let mut items = Vec::<T>::new();
        items.try_reserve_exact(len + PAGE).map_err(|_| format!("cannot allocate {} bytes", len * size_of::<T>()))?;
        let start = items.as_ptr().align_offset(PAGE) % PAGE;
        items.resize(start + len, value);
        Ok(Self::Heap { items, start })
    }
}

impl<T: Data> Buf for Store<T> {
    type Item = T;

    fn items(&self) -> &[T] {
        match self {
            Self::Heap { items, start } => &items[*start..],
            Self::Shared(items) => items,
        }
    }

    fn items_mut(&mut self) -> &mut [T] {
        match self {
            Self::Heap { items, start } => &mut items[*start..],
            Self::Shared(items) => items,
        }
    }
}

/// What validation has `rank` send at `index` in a round. It has no short period, so misplaced data is noticed.
pub fn pattern(rank: usize, round: u32, index: usize) -> u8 {
    let mixed =
        (index as u64 + (rank as u64) * 0x1_0001_0001 + (u64::from(round) << 20)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> 56) as u8
}

/// Compares what arrived with what should have.
pub fn verify<T: PartialEq + std::fmt::Display>(arrived: &[T], expected: impl Fn(usize) -> T) -> Result<()> {
    match (0..arrived.len()).find(|&at| arrived[at] != expected(at)) {
        Some(at) => Err(format!("validation failed: item {at} is {}, not {}", arrived[at], expected(at)).into()),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn validation_notices_stale_foreign_and_shifted_data() {
        let sent: Vec<u8> = (0..4096).map(|at| pattern(1, 5, at)).collect();
        assert!(verify(&sent, |at| pattern(1, 5, at)).is_ok());
        assert!(verify(&sent[..1], |at| pattern(1, 6, at)).is_err());
        assert!(verify(&sent[..1], |at| pattern(2, 5, at)).is_err());
        assert!(verify(&sent[256..], |at| pattern(1, 5, at)).is_err());
    }
}
