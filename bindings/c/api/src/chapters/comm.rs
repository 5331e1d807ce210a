//! Communicators.

use std::sync::Arc;

use rmpi_base::{Rank, Result, Tag, bail};
use rmpi_runtime::comm::{Comm, SplitType, hardware_info};
use rmpi_runtime::errors::{Errhandler, ErrhandlerSlot};
use rmpi_runtime::group::{Comparison, Group};
use rmpi_runtime::handle::Handle;
use rmpi_runtime::info::Info;
use rmpi_runtime::request::Request;

use super::errors::under_errhandler;
use crate::abi::Abi;
use crate::call::Failure;
use crate::convert::{Lazy, choices};

/// An info argument, which may be `MPI_INFO_NULL`.
pub(crate) type Hints<'a> = Option<&'a Arc<Info>>;
/// A new communicator, or `MPI_COMM_NULL`.
pub(crate) type Made = Option<Handle<Comm>>;

choices!(SplitType, Arg: Shared = COMM_TYPE_SHARED, Guided = COMM_TYPE_HW_GUIDED, Unguided = COMM_TYPE_HW_UNGUIDED,
    ResourceGuided = COMM_TYPE_RESOURCE_GUIDED);

pub(crate) fn read_color<A: Abi>(color: i32) -> Result<Option<u32>> {
    if color < 0 && color != A::UNDEFINED {
        bail!(Arg, "{color} is negative and not MPI_UNDEFINED");
    }
    Ok(color.try_into().ok())
}

/// The handle of a new communicator, which gets `hints`.
pub(crate) fn hinted(comm: Arc<Comm>, hints: Hints) -> Handle<Comm> {
    hints.inspect(|info| comm.set_info(info));
    comm.handle()
}

pub(crate) fn made(comm: Option<Arc<Comm>>) -> Made {
    comm.map(|comm| comm.handle())
}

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

pub(crate) fn comm_disconnect(comm: Handle<Comm>) -> Result<()> {
    comm.get()?.disconnect()
}

pub(crate) fn comm_compare(one: &Comm, other: &Comm) -> Result<Comparison> {
    Ok(one.compare(other))
}

pub(crate) fn comm_set_info(comm: &Comm, hints: Hints) -> Result<()> {
    hints.inspect(|info| comm.set_info(info));
    Ok(())
}

pub(crate) fn comm_get_info(comm: &Comm) -> Result<Handle<Info>> {
    Handle::new(comm.info())
}

pub(crate) fn comm_dup_with_info(comm: &Comm, hints: Hints) -> Result<Handle<Comm>> {
    Ok(hinted(comm.duplicate()?, hints))
}

pub(crate) fn comm_idup(comm: &Comm) -> Result<(Handle<Comm>, Request)> {
    comm_idup_with_info(comm, None)
}

/// Duplication waits for nobody, so it is complete at once.
pub(crate) fn comm_idup_with_info(comm: &Comm, hints: Hints) -> Result<(Handle<Comm>, Request)> {
    Ok((comm_dup_with_info(comm, hints)?, Request::COMPLETE))
}

pub(crate) fn comm_create(comm: &Comm, group: &Group) -> Result<Made> {
    comm.subset(group).map(made)
}

pub(crate) fn comm_create_group(comm: &Comm, group: &Group, tag: Tag) -> Result<Made> {
    comm.create_group(group, tag).map(made)
}

pub(crate) fn comm_split(comm: &Comm, color: Option<u32>, key: i32) -> Result<Made> {
    comm.split(color, key).map(made)
}

pub(crate) fn comm_split_type(comm: &Comm, kind: Option<SplitType>, key: i32, hints: Hints) -> Result<Made> {
    Ok(comm.split_type(kind, key, hints.map(Arc::as_ref))?.map(|comm| hinted(comm, hints)))
}

pub(crate) fn get_hw_resource_info() -> Result<Handle<Info>> {
    Handle::new(hardware_info()?)
}

/// Makes a communicator that has no parent to take its errors or its handler from.
fn parentless(
    hints: Lazy<Hints>,
    handler: Handle<Errhandler>,
    make: impl FnOnce(ErrhandlerSlot) -> Result<Option<Arc<Comm>>>,
) -> Result<Made, Failure> {
    under_errhandler::<Comm, _>(handler, |slot| {
        let hints = hints()?;
        Ok(make(slot)?.map(|comm| hinted(comm, hints)))
    })
}

pub(crate) fn comm_create_from_group(
    group: Lazy<&Arc<Group>>,
    name: Lazy<&str>,
    hints: Lazy<Hints>,
    handler: Handle<Errhandler>,
) -> Result<Made, Failure> {
    parentless(hints, handler, |slot| Comm::from_group(group()?, name()?.as_bytes(), slot))
}

pub(crate) fn comm_test_inter(comm: &Comm) -> Result<bool> {
    Ok(comm.remote_group().is_some())
}

pub(crate) fn comm_remote_size(comm: &Comm) -> Result<u32> {
    Ok(comm.require_inter()?.size())
}

pub(crate) fn comm_remote_group(comm: &Comm) -> Result<Handle<Group>> {
    comm.require_inter()?.clone().in_session(comm.session()).into_handle()
}

pub(crate) fn intercomm_create(
    local: &Comm,
    leader: i32,
    bridge: Lazy<&Arc<Comm>>,
    remote_leader: i32,
    tag: Lazy<Tag>,
) -> Result<Handle<Comm>> {
    Ok(local.join(leader, || Ok((bridge()?, remote_leader, tag()?)))?.handle())
}

pub(crate) fn intercomm_create_from_groups(
    local: Lazy<&Arc<Group>>,
    leader: i32,
    remote: Lazy<&Arc<Group>>,
    remote_leader: i32,
    name: Lazy<&str>,
    hints: Lazy<Hints>,
    handler: Handle<Errhandler>,
) -> Result<Made, Failure> {
    parentless(hints, handler, |slot| {
        Comm::from_groups((local()?, leader), || Ok((remote()?, remote_leader)), name()?.as_bytes(), slot)
    })
}

pub(crate) fn intercomm_merge(comm: &Comm, high: bool) -> Result<Handle<Comm>> {
    Ok(comm.merge(high)?.handle())
}
