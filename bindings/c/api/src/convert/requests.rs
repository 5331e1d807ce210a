//! Requests, and the program's variables that hold them.

use rmpi_base::{Class, Result};
use rmpi_runtime::request::{Request, Slot};

use super::{Address, arrays, memory, objects};
use crate::abi::{Abi, Kind};

/// One `MPI_Request` in the program's memory.
#[repr(transparent)]
pub(crate) struct Variable<A: Abi>(A::Request);

impl<A: Abi> Variable<A> {
    /// Runs `complete` on the request, and makes the variable null if that ends it.
    #[inline(always)]
    pub(crate) fn update<R>(&mut self, complete: impl FnOnce(&mut Option<Request>) -> R) -> R {
        let mut request = self.get();
        let result = complete(&mut request);
        if request.is_none() {
            self.clear();
        }
        result
    }

    #[inline(always)]
    fn raw(&self) -> usize {
        // SAFETY: this is a variable of the handle's width.
        unsafe { memory::load_handle::<A>(Kind::Request, (&raw const self.0).cast_mut().cast(), 0) }
    }

    /// The request, which must not be null.
    pub(crate) fn given(&self) -> Result<Request> {
        self.get().ok_or_else(null)
    }
}

impl<A: Abi> Slot for Variable<A> {
    #[inline(always)]
    fn get(&self) -> Option<Request> {
        Request::from_id(A::id(Kind::Request, self.raw()))
    }

    #[inline(always)]
    fn is_null(&self) -> bool {
        self.raw() == A::handle(Kind::Request, 0)
    }

    #[inline(always)]
    fn clear(&mut self) {
        // SAFETY: this is a variable of the handle's width.
        unsafe { memory::store_handle::<A>(Kind::Request, (&raw mut self.0).cast(), 0, 0) }
    }
}

#[inline(always)]
pub(crate) fn request<A: Abi>(raw: usize) -> Result<Request> {
    Request::from_id(A::id(Kind::Request, raw)).ok_or_else(null)
}

#[inline(always)]
pub(crate) fn id(request: Request) -> Result<u32> {
    Ok(request.id())
}

#[inline(always)]
pub(crate) unsafe fn variable<'a, A: Abi>(address: Address) -> Result<&'a mut Variable<A>> {
    // SAFETY: the contract of `convert`.
    Ok(unsafe { &mut *memory::non_null(address)?.cast() })
}

#[inline(always)]
pub(crate) unsafe fn variables<'a, A: Abi>(array: Address, length: usize) -> Result<&'a mut [Variable<A>]> {
    // SAFETY: the contract of `convert`.
    unsafe { arrays::view(array, length) }
}

pub(crate) unsafe fn constants<'a, A: Abi>(array: Address, length: usize) -> Result<&'a [Variable<A>]> {
    arrays::check(array, length)?;
    // SAFETY: the contract of `convert`.
    Ok(if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(array.cast(), length) } })
}

#[cold]
fn null() -> rmpi_base::Error {
    objects::bad_handle(Class::Request, &"request", 0, true)
}
