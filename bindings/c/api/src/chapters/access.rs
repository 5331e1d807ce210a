//! One-sided accesses.

#![allow(clippy::too_many_arguments, reason = "the standard's parameters")]

use std::sync::Arc;

use rmpi_base::{Rank, Result, error};
pub(crate) use rmpi_datatype::Operation;
use rmpi_datatype::{Buffer, Datatype};
use rmpi_runtime::op::Op;
use rmpi_runtime::request::Request;
use rmpi_runtime::window::{Location, Window};

use crate::abi::{Abi, Kind};
use crate::convert::{Address, Lazy, buffers};

#[inline(always)]
pub(crate) fn read_operation<A: Abi>(raw: usize) -> Result<Operation> {
    Op::operation_of(A::id(Kind::Op, raw)).ok_or_else(|| error!(Op, "{raw:#x} is not a predefined operation"))
}

/// # Safety
/// The contract of `convert`.
pub(crate) unsafe fn operands<'a, A: Abi>(
    base: Address,
    count: Lazy<usize>,
    datatype: Lazy<&'a Datatype>,
    operation: Operation,
) -> Result<Option<(Buffer, &'a Datatype)>> {
    if operation == Operation::NoOp {
        return Ok(None);
    }
    let datatype = datatype()?;
    // SAFETY: the caller's promise.
    Ok(Some((unsafe { buffers::buffer::<A>(base, count()?, datatype) }?, datatype)))
}

/// Defines the body of an access and that of its request form. Both take the origin's arguments, the target's four,
/// any further ones and the window.
macro_rules! accesses {
    ($($plain:ident $requested:ident($($origin:ident: $of:ty),*; $($op:ident)?) |$window:ident, $at:ident| $body:expr;)*) => {$(
        #[inline(always)]
        pub(crate) fn $plain(
            $($origin: $of,)* rank: Option<Rank>, displacement: isize, count: usize, datatype: &Datatype,
            $($op: Operation,)? $window: &Window,
        ) -> Result<()> {
            let $at = Location { rank, displacement, count, datatype };
            $body
        }

        pub(crate) fn $requested(
            $($origin: $of,)* rank: Option<Rank>, displacement: isize, count: usize, datatype: &Datatype,
            $($op: Operation,)? window: &Arc<Window>,
        ) -> Result<Request> {
            window.requested(rank, || $plain($($origin,)* rank, displacement, count, datatype, $($op,)? window))
        }
    )*};
}

accesses! {
    put rput(data: Buffer;) |window, at| window.put(data, at);
    get rget(result: Buffer;) |window, at| window.get(result, at);
    accumulate raccumulate(data: Buffer, layout: &Datatype; op) |window, at| window.accumulate(data, layout, at, op);
    get_accumulate rget_accumulate(data: Option<(Buffer, &Datatype)>, result: Buffer, layout: &Datatype; op)
        |window, at| window.get_accumulate(data, (result, layout), at, op);
}

#[inline(always)]
pub(crate) fn fetch_and_op(
    data: Buffer,
    result: Buffer,
    datatype: &Datatype,
    rank: Option<Rank>,
    displacement: isize,
    operation: Operation,
    window: &Window,
) -> Result<()> {
    window.fetch_and_op(data, result, Location { rank, displacement, count: 1, datatype }, operation)
}

pub(crate) fn compare_and_swap(
    data: Buffer,
    compare: Buffer,
    result: Buffer,
    datatype: &Datatype,
    rank: Option<Rank>,
    displacement: isize,
    window: &Window,
) -> Result<()> {
    window.compare_and_swap(data, &compare, result, Location { rank, displacement, count: 1, datatype })
}
