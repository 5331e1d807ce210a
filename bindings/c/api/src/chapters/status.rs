//! Reading and setting statuses.

use rmpi_base::{Result, error};
use rmpi_runtime::datatype::Type;

use crate::abi::Abi;
use crate::convert::status::Status;

pub(crate) fn get_count<A: Abi>(status: Status<A>, datatype: &Type) -> Result<Option<usize>> {
    Ok(datatype.items_in(status.outcome().0))
}

pub(crate) fn get_elements<A: Abi>(status: Status<A>, datatype: &Type) -> Result<Option<usize>> {
    Ok(datatype.layout().elements(status.outcome().0))
}

pub(crate) fn test_cancelled<A: Abi>(status: Status<A>) -> Result<bool> {
    Ok(status.outcome().1)
}

pub(crate) fn status_set_elements<A: Abi>(status: Status<A>, datatype: &Type, count: usize) -> Result<()> {
    let bytes = if count == 0 { Some(0) } else { datatype.layout().bytes_of_elements(count) };
    let bytes = bytes.ok_or_else(|| error!(Count, "no message of this datatype has {count} elements"))?;
    status.set_outcome(bytes, status.outcome().1);
    Ok(())
}

pub(crate) fn status_set_cancelled<A: Abi>(status: Status<A>, cancelled: bool) -> Result<()> {
    status.set_outcome(status.outcome().0, cancelled);
    Ok(())
}

pub(crate) fn get_field<A: Abi>(index: i32, status: Status<A>) -> Result<i32> {
    Ok(status.field(index))
}

pub(crate) fn set_field<A: Abi>(index: i32, status: Status<A>, value: i32) -> Result<()> {
    status.set_field(index, value);
    Ok(())
}
