//! Collectives on plain Rust values, for the library's own use.

use bytemuck::Pod;
use rmpi_base::{Rank, Result};
use rmpi_coll::{Blocks, Call, Gather, Reduce, Reduction, Root};
use rmpi_datatype::{Buffer, Datatype, Operation, Primitive};

use crate::comm::Comm;

/// # Safety
/// The buffer is used only while `values` is borrowed, and written only if that borrow is exclusive.
unsafe fn view<T: Pod>(values: *const [T]) -> Buffer {
    // SAFETY: the caller's promise; any bytes are a `Pod` value.
    unsafe { Buffer::bytes(values.cast_mut().cast(), values.len() * size_of::<T>()) }
}

impl Comm {
    /// Waits until every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        self.collective(&Call::Barrier)
    }

    /// Overwrites `values` with those of `root`, on an intracommunicator.
    pub fn bcast_values<T: Pod>(&self, values: &mut [T], root: Rank) -> Result<()> {
        // SAFETY: the call ends within the borrow.
        self.collective(&Call::Bcast(unsafe { view(&raw mut *values) }, Root::Rank(root)))
    }

    /// The `values` of every partner, in rank order. All ranks give as many.
    pub fn allgather_values<T: Pod>(&self, values: &[T]) -> Result<Vec<T>> {
        let mut all = vec![T::zeroed(); values.len() * self.partners()];
        // SAFETY: the call ends within the borrows, and writes only `all`.
        let (send, recv) = unsafe { (view(values), view(&raw mut all[..])) };
        self.collective(&Call::Allgather(Gather { send: Some(send), recv: Blocks::even(recv, self.partners()) }))?;
        Ok(all)
    }

    /// The partners' `values`, reduced element by element.
    pub fn allreduce_values<const N: usize>(&self, values: [i64; N], operation: Operation) -> Result<[i64; N]> {
        let mut result = [0; N];
        let op = Reduction::predefined(operation, Datatype::predefined(Primitive::Int64))?;
        // SAFETY: the call ends within the borrows, and writes only `result`.
        let (send, recv) = unsafe { (view(&values[..]), view(&raw mut result[..])) };
        self.collective(&Call::Allreduce(Reduce { send: Some(send), recv, op }))?;
        Ok(result)
    }
}
