//! Communicators.

use rmpi_base::{Rank, Result};
use rmpi_runtime::comm::Comm;
use rmpi_runtime::group::Group;
use rmpi_runtime::handle::Handle;

#[inline]
pub(crate) fn comm_rank(comm: &Comm) -> Result<Rank> {
    Ok(comm.rank())
}

#[inline]
pub(crate) fn comm_size(comm: &Comm) -> Result<u32> {
    Ok(comm.size())
}

pub(crate) fn comm_group(comm: &Comm) -> Result<Handle<Group>> {
    comm.group().clone().into_handle()
}

pub(crate) fn comm_dup(comm: &Comm) -> Result<Handle<Comm>> {
    Ok(comm.duplicate()?.handle())
}

pub(crate) fn comm_free(comm: Handle<Comm>) -> Result<()> {
    comm.get()?.free()
}
