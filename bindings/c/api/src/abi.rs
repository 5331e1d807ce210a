//! What differs between ABIs.

use std::ops::Range;

pub use rmpi_datatype::Datatype as Layout;
pub use rmpi_fortran_contract::Kind;
pub use rmpi_runtime::datatype::predefined_layout;

include!(concat!(env!("OUT_DIR"), "/constants.rs"));

/// The id of a handle that is neither null nor valid. No object has it.
pub const INVALID: u32 = u32::MAX;

/// One binary form of MPI. Handles are widened to `usize`, and a status is an array of `F_STATUS_SIZE` `int`s.
pub trait Abi: Constants + Copy + Send + Sync + 'static {
    /// An integer as wide as an `MPI_Request`.
    type Request: Copy;

    /// The error classes of the vendor's extensions, which programs may ask about.
    const EXTENSION_CLASSES: Range<i32> = 0..0;

    /// The runtime's id for `handle`: 0 for the null handle, and [`INVALID`] if it cannot be a handle.
    fn id(kind: Kind, handle: usize) -> u32;

    /// The handle for `id`; the null handle for 0.
    fn handle(kind: Kind, id: u32) -> usize;

    /// `handle` as a Fortran integer. By default, every handle fits 32 bits.
    #[inline(always)]
    fn to_int(_kind: Kind, handle: usize) -> i32 {
        handle as i32
    }

    /// The inverse of [`Abi::to_int`].
    #[inline(always)]
    fn from_int(_kind: Kind, integer: i32) -> usize {
        integer as u32 as usize
    }

    /// Whether handles of this kind are `int`s, not pointers.
    fn is_int(kind: Kind) -> bool;

    /// The layout of a predefined datatype, as fast as the ABI allows.
    fn predefined_layout(handle: usize) -> Option<&'static Layout>;

    /// The bytes transferred, and whether the operation was cancelled.
    ///
    /// # Safety
    /// `status` points to a status.
    #[inline(always)]
    unsafe fn load_outcome(status: *const i32) -> (usize, bool) {
        // SAFETY: the caller gives a whole status.
        let Private { cancelled, bytes } = unsafe { status.add(3).cast::<Private>().read() };
        (bytes, cancelled != 0)
    }

    /// Sets what [`Abi::load_outcome`] reads.
    ///
    /// # Safety
    /// `status` points to a status.
    #[inline(always)]
    unsafe fn store_outcome(status: *mut i32, bytes: usize, cancelled: bool) {
        // SAFETY: the caller gives a whole status.
        unsafe { status.add(3).cast::<Private>().write(Private { cancelled: cancelled.into(), bytes }) }
    }
}

/// What follows the three public fields of a status, unless an ABI says otherwise.
#[repr(C, packed(4))]
struct Private {
    cancelled: i32,
    bytes: usize,
}

/// The names that the table of constants uses for ids.
mod predefined {
    pub use rmpi_datatype::{Operation, Primitive};
    pub use rmpi_runtime::comm::Comm;
    pub use rmpi_runtime::datatype::Type;
    pub use rmpi_runtime::errors::Errhandler;
    pub use rmpi_runtime::group::Group;
    pub use rmpi_runtime::info::Info;

    pub const fn datatype(primitive: Primitive) -> u32 {
        Type::handle_of(primitive).id()
    }

    pub const fn op(operation: Operation) -> u32 {
        rmpi_runtime::op::Op::handle_of(operation).id()
    }
}
