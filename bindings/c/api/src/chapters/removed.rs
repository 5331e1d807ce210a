//! What the vendors' ABIs have and the standard's lacks.

use rmpi_base::Result;
use rmpi_runtime::datatype::Type;

pub(crate) use super::constructors::{hindexed, hvector, structure};
pub(crate) use super::datatype::get_address;
pub(crate) use super::errors::{comm_set_errhandler, create_errhandler, get_errhandler};
use crate::abi::Abi;
use crate::convert::status::Status;

pub(crate) fn type_extent(datatype: &Type) -> Result<isize> {
    Ok(datatype.layout().extent())
}

pub(crate) fn type_lb(datatype: &Type) -> Result<isize> {
    Ok(datatype.layout().lb())
}

pub(crate) fn type_ub(datatype: &Type) -> Result<isize> {
    Ok(datatype.layout().ub())
}

/// A status has the same layout in C and in both Fortrans.
pub(crate) fn copy_status<A: Abi>(from: Status<A>, to: Status<A>) -> Result<()> {
    (0..A::F_STATUS_SIZE).for_each(|index| to.set_field(index, from.field(index)));
    Ok(())
}
