//! Buffers, their datatypes, and the operations that reduce them.

use rmpi_base::{Result, bail};
use rmpi_coll::Reduction;
use rmpi_datatype::{Buffer, Datatype, Primitive};
use rmpi_runtime::datatype::Type;
use rmpi_runtime::op::Op;

use super::{Address, objects};
use crate::abi::{Abi, Kind};

/// No program has data in the first page, so what lies there is a null pointer or a sentinel.
const FIRST_PAGE: usize = 4096;

/// The layout of a committed datatype.
#[inline(always)]
pub(crate) unsafe fn datatype<'a, A: Abi>(raw: usize) -> Result<&'a Datatype> {
    #[inline(never)]
    unsafe fn derived<'a, A: Abi>(raw: usize) -> Result<&'a Datatype> {
        // SAFETY: the contract of `convert`.
        unsafe { objects::borrow::<A, Type>(Kind::Datatype, raw) }?.committed()
    }
    // SAFETY: the contract of `convert`.
    A::predefined_layout(raw).map_or_else(|| unsafe { derived::<A>(raw) }, Ok)
}

/// Programs written for MPICH send signals as no items of `MPI_DATATYPE_NULL`.
#[inline(always)]
pub(crate) unsafe fn item<'a, A: Abi>(raw: usize, count: usize) -> Result<&'a Datatype> {
    match A::predefined_layout(raw) {
        Some(layout) => Ok(layout),
        None if count == 0 && A::id(Kind::Datatype, raw) == 0 => Ok(Datatype::predefined(Primitive::Byte)),
        // SAFETY: the contract of `convert`.
        None => unsafe { datatype::<A>(raw) },
    }
}

#[inline(always)]
pub(crate) unsafe fn buffer<A: Abi>(base: Address, count: usize, datatype: &Datatype) -> Result<Buffer> {
    let fits = (count as isize).checked_mul(datatype.size() as isize).is_some();
    if !fits || base.addr() < FIRST_PAGE || base.addr() == A::IN_PLACE {
        check_unusual(base.addr(), base.addr() == A::IN_PLACE, count, datatype)?;
    }
    // SAFETY: the contract of `convert`, and the size fits.
    Ok(unsafe { Buffer::new(base.cast(), count, datatype) })
}

#[inline(always)]
pub(crate) unsafe fn unless_in_place<A: Abi>(base: Address, count: usize, of: &Datatype) -> Result<Option<Buffer>> {
    // SAFETY: the contract of `convert`.
    if base.addr() == A::IN_PLACE { Ok(None) } else { unsafe { buffer::<A>(base, count, of) }.map(Some) }
}

#[cold]
#[inline(never)]
fn check_unusual(base: usize, in_place: bool, count: usize, datatype: &Datatype) -> Result<()> {
    match (count as isize).checked_mul(datatype.size() as isize) {
        None => bail!(Count, "{count} items of {} bytes do not fit 64 bits", datatype.size()),
        Some(0) => Ok(()),
        Some(_) if in_place => bail!(Buffer, "MPI_IN_PLACE is not allowed here"),
        Some(bytes) if base.wrapping_add_signed(datatype.true_lb()) < FIRST_PAGE => {
            bail!(Buffer, "the pointer is null, but {bytes} bytes are expected")
        }
        Some(_) => Ok(()),
    }
}

/// The operation `raw` on items of `datatype`, whose handle is `raw_datatype`.
#[inline(always)]
pub(crate) unsafe fn reduction<A: Abi>(raw: usize, datatype: &Datatype, raw_datatype: usize) -> Result<Reduction> {
    #[inline(never)]
    unsafe fn other<A: Abi>(raw: usize, datatype: &Datatype, raw_datatype: usize) -> Result<Reduction> {
        // SAFETY: the contract of `convert`.
        unsafe { objects::borrow::<A, Op>(Kind::Op, raw) }?.bind(datatype, A::id(Kind::Datatype, raw_datatype))
    }
    match Op::operation_of(A::id(Kind::Op, raw)) {
        Some(operation) => Reduction::predefined(operation, datatype),
        // SAFETY: the contract of `convert`.
        None => unsafe { other::<A>(raw, datatype, raw_datatype) },
    }
}
