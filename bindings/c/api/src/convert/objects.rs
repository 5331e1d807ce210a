//! Handles of the runtime's objects.

use std::sync::Arc;

use rmpi_base::{Class, Error, Result};
use rmpi_runtime::handle::{Handle, Object};

use crate::abi::{Abi, Kind};

/// The object behind `raw`, for the length of the call.
#[inline(always)]
pub(crate) unsafe fn borrow<'a, A: Abi, T: Object>(kind: Kind, raw: usize) -> Result<&'a Arc<T>> {
    let id = A::id(kind, raw);
    // SAFETY: the contract of `convert`.
    let object = Handle::from_id(id).and_then(|handle| unsafe { handle.borrow() });
    object.ok_or_else(|| bad_handle(T::CLASS, &T::NOUN, raw, id == 0))
}

/// The handle `raw`, which is live.
#[inline]
pub(crate) unsafe fn handle<A: Abi, T: Object>(kind: Kind, raw: usize) -> Result<Handle<T>> {
    // SAFETY: the contract of `convert`.
    unsafe { borrow::<A, T>(kind, raw) }?;
    Ok(Handle::from_id(A::id(kind, raw)).expect("a live handle is not null"))
}

/// The id of an output.
#[inline(always)]
pub(crate) fn id<T>(handle: impl Into<Option<Handle<T>>>) -> Result<u32> {
    Ok(handle.into().map_or(0, Handle::id))
}

#[cold]
#[inline(never)]
pub(crate) fn bad_handle(class: Class, noun: &&str, raw: usize, is_null: bool) -> Error {
    if is_null {
        Error::new(class, format_args!("the {noun} is the null handle"))
    } else {
        Error::new(class, format_args!("the {noun} {raw:#x} was freed or never existed"))
    }
}
