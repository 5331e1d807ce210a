//! Matches messages with receives in MPI's order, in constant time at any depth.
//!
//! Both queues try their oldest entry first, which is all that a program in step ever needs. Entries move into a hash
//! index only once a search has passed over them.

mod index;
mod posted;
mod unexpected;

pub(crate) use posted::Posted;
pub(crate) use unexpected::Unexpected;

/// The end of a list.
const NONE: u32 = u32::MAX;
