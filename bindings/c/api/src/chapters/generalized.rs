//! Generalized requests.

use std::marker::PhantomData;
use std::mem::transmute;

use rmpi_base::{Rank, Result, Tag};
use rmpi_runtime::request::{self, Callbacks, Request, Source};

use crate::abi::Abi;
use crate::convert::status::Status;
use crate::convert::{Address, codes, envelope};

type Query = unsafe extern "C" fn(Address, Address) -> i32;
type Free = unsafe extern "C" fn(Address) -> i32;
type Cancel = unsafe extern "C" fn(Address, i32) -> i32;

struct Functions<A> {
    query: Query,
    free: Free,
    cancel: Cancel,
    state: Address,
    abi: PhantomData<A>,
}

// SAFETY: the state is only handed back to the program, which guards it.
unsafe impl<A> Send for Functions<A> {}
// SAFETY: as for `Send`.
unsafe impl<A> Sync for Functions<A> {}

impl<A: Abi> Callbacks for Functions<A> {
    fn query(&self, result: &mut request::Status) -> Result<()> {
        let mut storage = vec![0u64; (A::F_STATUS_SIZE as usize).div_ceil(2)];
        let address = storage.as_mut_ptr().cast();
        // SAFETY: the storage has a status's size.
        let status = unsafe { Status::<A>::given(address) }?;
        status.fill(result);
        // SAFETY: these are the arguments that the standard gives the callback.
        let code = unsafe { (self.query)(self.state, address) };
        // The program may store any numbers, and gets them back as they are.
        let (source, tag, (len, cancelled)) = (status.field(A::F_SOURCE), status.field(A::F_TAG), status.outcome());
        let source = envelope::source::<A>(source).unwrap_or(Source::Rank(Rank(source as u32)));
        *result = request::Status { source, tag: (tag != A::ANY_TAG).then_some(Tag(tag as u32)), len, cancelled };
        codes::returned::<A>("the request's query function", code)
    }

    fn free(&self) -> Result<()> {
        // SAFETY: as for `query`.
        codes::returned::<A>("the request's free function", unsafe { (self.free)(self.state) })
    }

    fn cancel(&self, complete: bool) -> Result<()> {
        // SAFETY: as for `query`.
        codes::returned::<A>("the request's cancel function", unsafe { (self.cancel)(self.state, complete.into()) })
    }
}

pub(crate) fn grequest_start<A: Abi>(
    query: Address,
    free: Address,
    cancel: Address,
    state: Address,
) -> Result<Request> {
    // SAFETY: the program passes functions of these types, and none is null.
    let (query, free, cancel) = unsafe {
        (transmute::<Address, Query>(query), transmute::<Address, Free>(free), transmute::<Address, Cancel>(cancel))
    };
    Request::generalized(Functions::<A> { query, free, cancel, state, abi: PhantomData })
}

pub(crate) fn grequest_complete(request: Request) -> Result<()> {
    request.complete()
}
