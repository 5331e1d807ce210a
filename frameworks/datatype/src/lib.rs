//! Type maps, packing and reduction kernels.
//!
//! A [`Datatype`] describes a layout, a [`Buffer`] is a run of packed bytes that lies in memory in such a layout, and a
//! [`Kernel`] reduces arrays of one [`Primitive`]. Handles, names, attributes and envelopes belong to the runtime.
//! This crate calls only `rmpi-base`, and keeps these invariants:
//!
//! - A datatype never changes, and its memory follows its description, not the number of its elements.
//! - The size and the bounds of a datatype fit an `isize`, and it nests no deeper than [`MAX_DEPTH`].
//! - Packing reads, and unpacking writes, only bytes of the type map. User memory is never viewed as a slice: it may
//!   be uninitialised, and its base may be null (`MPI_BOTTOM`).

mod array;
mod buffer;
mod construct;
mod datatype;
mod external32;
mod float;
mod plan;
mod primitive;
mod reduce;
mod signature;
mod stored;
mod summary;
mod wire;

pub use array::{Axis, Distribution, Order};
pub use buffer::Buffer;
pub use datatype::{Datatype, MAX_DEPTH};
pub use primitive::{Primitive, TypeClass};
pub use reduce::{Kernel, Operation};
