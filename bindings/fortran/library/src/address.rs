//! The program's variables.

use std::ptr::with_exposed_provenance_mut;

/// An argument as Fortran passes it, or the address of a call's own memory.
///
/// It is never made from anything else, and is used only as the type and length that MPI gives that argument. That is
/// the program's promise, and the reason why these methods are safe.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address(pub usize);

impl Address {
    pub const NULL: Self = Self(0);

    #[inline(always)]
    pub fn of<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }

    #[inline(always)]
    pub fn pointer<T>(self) -> *mut T {
        with_exposed_provenance_mut(self.0)
    }

    /// The element at `index` in an array of `T`.
    #[inline(always)]
    pub fn at<T>(self, index: usize) -> Self {
        Self(self.0 + index * size_of::<T>())
    }

    #[inline(always)]
    pub fn get<T: Copy>(self) -> T {
        // SAFETY: the type's contract.
        unsafe { self.pointer::<T>().read_unaligned() }
    }

    #[inline(always)]
    pub fn set<T: Copy>(self, value: T) {
        // SAFETY: the type's contract.
        unsafe { self.pointer::<T>().write_unaligned(value) }
    }

    pub fn bytes<'a>(self, length: usize) -> &'a [u8] {
        // SAFETY: the type's contract.
        if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.pointer(), length) } }
    }

    pub fn copy_from(self, source: Self, length: usize) {
        if length > 0 {
            // SAFETY: the type's contract.
            unsafe { self.pointer::<u8>().copy_from(source.pointer(), length) }
        }
    }
}
