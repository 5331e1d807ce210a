//! The conversions behind the kinds of parameter.
//!
//! The `unsafe` functions here share one contract, which is MPI's own: an address that the program passes, unless it is
//! null or a sentinel, points to what the function's description says, and objects are not freed during a call that
//! uses them.

pub(crate) mod arrays;
pub(crate) mod blocks;
pub(crate) mod buffers;
mod choice;
pub(crate) mod codes;
pub(crate) mod envelope;
pub(crate) mod memory;
pub(crate) mod number;
pub(crate) mod objects;
pub(crate) mod requests;
pub(crate) mod status;
pub(crate) mod strings;

pub(crate) use choice::{Choice, choices};
use rmpi_base::Result;

/// An address from the program.
pub type Address = *mut std::ffi::c_void;

/// An argument that is checked and converted only if it is asked for.
pub type Lazy<'a, T> = &'a dyn Fn() -> Result<T>;

/// An array that is checked and converted once its length is given.
pub type Unsized<'a, T> = &'a dyn Fn(usize) -> Result<Vec<T>>;
