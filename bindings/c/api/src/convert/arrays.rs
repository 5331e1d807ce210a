//! Arrays of any kind.

use rmpi_base::{Error, Result, bail, error};

use super::Address;

/// An array may be null only if it is empty.
#[inline(always)]
pub(crate) fn check(array: Address, length: usize) -> Result<()> {
    #[cold]
    fn null(length: usize) -> Error {
        error!(Arg, "the pointer is null, but {length} elements are expected")
    }
    if array.is_null() && length > 0 { Err(null(length)) } else { Ok(()) }
}

/// The `length` elements of `array`, each converted by `element` from its index.
#[inline]
pub(crate) fn read<T>(array: Address, length: usize, element: impl Fn(usize) -> Result<T>) -> Result<Vec<T>> {
    check(array, length)?;
    let mut values = Vec::new();
    values.try_reserve_exact(length).map_err(|_| too_long(length))?;
    for index in 0..length {
        values.push(element(index).map_err(|error| at(error, index))?);
    }
    Ok(values)
}

/// Gives each of `values` to `store` with its index, if `array` has room for them all.
#[inline]
pub(crate) fn write<T>(
    array: Address,
    room: usize,
    values: Vec<T>,
    store: impl Fn(usize, T) -> Result<()>,
) -> Result<()> {
    fits(values.len(), room)?;
    check(array, values.len())?;
    values.into_iter().enumerate().try_for_each(|(index, value)| store(index, value).map_err(|error| at(error, index)))
}

pub(crate) fn fits(length: usize, room: usize) -> Result<()> {
    if length > room {
        bail!(Arg, "{length} elements do not fit an array of {room}");
    }
    Ok(())
}

#[cold]
pub(crate) fn at(error: Error, index: usize) -> Error {
    error.context(format_args!("element {index}"))
}

#[cold]
fn too_long(length: usize) -> Error {
    error!(NoMem, "no memory for {length} elements")
}

/// The program's array itself.
#[inline(always)]
pub(crate) unsafe fn view<'a, T>(array: Address, length: usize) -> Result<&'a mut [T]> {
    check(array, length)?;
    // SAFETY: the contract of `convert`.
    Ok(if length == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(array.cast(), length) } })
}
