//! Loads and stores in the program's variables and arrays.

use rmpi_base::{Error, Result, error};

use super::Address;
use crate::abi::{Abi, Kind};

#[inline(always)]
pub(crate) fn non_null(address: Address) -> Result<Address> {
    #[cold]
    #[inline(never)]
    fn null() -> Error {
        error!(Arg, "the pointer is null")
    }
    if address.is_null() { Err(null()) } else { Ok(address) }
}

#[inline(always)]
pub(crate) unsafe fn load<T>(array: Address, index: usize) -> T {
    // SAFETY: the contract of `convert`.
    unsafe { array.cast::<T>().add(index).read_unaligned() }
}

#[inline(always)]
pub(crate) unsafe fn store<T>(array: Address, index: usize, value: T) {
    // SAFETY: the contract of `convert`.
    unsafe { array.cast::<T>().add(index).write_unaligned(value) }
}

#[inline(always)]
pub(crate) unsafe fn load_integer(array: Address, index: usize, wide: bool) -> i64 {
    // SAFETY: the contract of `convert`.
    unsafe { if wide { load(array, index) } else { load::<i32>(array, index).into() } }
}

#[inline(always)]
pub(crate) unsafe fn store_integer(array: Address, index: usize, wide: bool, value: i64) -> Result<()> {
    #[cold]
    #[inline(never)]
    fn too_large(value: i64) -> Error {
        error!(ValueTooLarge, "{value} does not fit an int; use the function's _c form")
    }
    // SAFETY: the contract of `convert`.
    unsafe {
        match i32::try_from(value) {
            _ if wide => store(array, index, value),
            Ok(narrow) => store(array, index, narrow),
            Err(_) => return Err(too_large(value)),
        }
    }
    Ok(())
}

#[inline(always)]
pub(crate) unsafe fn load_handle<A: Abi>(kind: Kind, array: Address, index: usize) -> usize {
    // SAFETY: the contract of `convert`.
    unsafe { load_integer(array, index, !A::is_int(kind)) as usize }
}

/// Stores the handle for `id`.
#[inline(always)]
pub(crate) unsafe fn store_handle<A: Abi>(kind: Kind, array: Address, index: usize, id: u32) {
    let handle = A::handle(kind, id);
    // SAFETY: the contract of `convert`.
    unsafe { if A::is_int(kind) { store(array, index, handle as i32) } else { store(array, index, handle) } }
}

/// Calls `callback` with the address of a variable that holds the handle for `id`.
pub(crate) fn with_handle<A: Abi>(kind: Kind, id: u32, callback: impl FnOnce(Address)) {
    let mut variable = 0usize;
    let address = (&raw mut variable).cast();
    // SAFETY: no handle is wider than the variable.
    unsafe { store_handle::<A>(kind, address, 0, id) };
    callback(address);
}

pub(crate) unsafe fn store_address(variable: Address, address: Address) -> Result<()> {
    if !variable.is_null() {
        // SAFETY: the contract of `convert`.
        unsafe { store(variable, 0, address) };
    }
    Ok(())
}
