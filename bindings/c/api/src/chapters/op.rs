//! Reduction operations.

use std::ffi::c_void;
use std::sync::Arc;

use rmpi_base::Result;
use rmpi_coll::Reduction;
use rmpi_datatype::Buffer;
use rmpi_runtime::handle::Handle;
use rmpi_runtime::op::Op;

use crate::abi::{Abi, Kind};
use crate::convert::Address;
use crate::fortran;

type Callback = unsafe extern "C" fn(*const u8, *mut u8, Address, Address);

pub(crate) fn op_create<A: Abi>(large: bool, function: Address, commutative: bool) -> Result<Handle<Op>> {
    // SAFETY: the program passes a function of this type, and it is not null.
    let function = unsafe { std::mem::transmute::<*mut c_void, Callback>(function) };
    let caller = fortran::caller();
    let call = move |input, inout, count: usize, datatype| {
        let (mut wide, mut narrow) = (count as i64, count as i32);
        let count = if large { (&raw mut wide).cast() } else { (&raw mut narrow).cast() };
        // SAFETY: these are the arguments that the standard gives the callback.
        fortran::with_handle::<A>(caller, Kind::Datatype, datatype, |datatype| unsafe {
            function(input, inout, count, datatype)
        });
    };
    let most = if large { isize::MAX as usize } else { i32::MAX as usize };
    Handle::new(Op::User { commutative, most, function: Arc::new(call) })
}

pub(crate) fn op_free(op: Handle<Op>) -> Result<()> {
    Op::free(op)
}

pub(crate) fn op_commutative(op: &Op) -> Result<bool> {
    Ok(op.commutative())
}

pub(crate) fn reduce_local(input: Buffer, inout: Buffer, op: Reduction) -> Result<()> {
    rmpi_runtime::coll::distinct(&input, &inout)?;
    op.combine(&input, &inout);
    Ok(())
}
