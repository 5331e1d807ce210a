//! Partitioned communication. No info key applies to it.

use std::sync::Arc;

use rmpi_base::{Rank, Result, Tag, error};
use rmpi_datatype::{Buffer, Datatype};
use rmpi_runtime::comm::Comm;
use rmpi_runtime::info::Info;
use rmpi_runtime::request::Request;

use super::request::on_request;
use crate::abi::Abi;
use crate::call::Failure;
use crate::convert::{Address, buffers};

pub(crate) unsafe fn partitions<A: Abi>(base: Address, parts: usize, count: usize, of: &Datatype) -> Result<Buffer> {
    let total = (parts as isize).checked_mul(count as isize);
    let total = total.ok_or_else(|| error!(Count, "{parts} partitions of {count} items do not fit 64 bits"))?;
    // SAFETY: the contract of `convert`.
    unsafe { buffers::buffer::<A>(base, total as usize, of) }
}

pub(crate) fn psend_init(
    buffer: Buffer,
    partitions: usize,
    to: Option<Rank>,
    tag: Tag,
    comm: &Arc<Comm>,
    _: Option<&Arc<Info>>,
) -> Result<Request> {
    comm.psend_init(buffer, partitions, to, tag)
}

pub(crate) fn precv_init(
    buffer: Buffer,
    partitions: usize,
    from: Option<Rank>,
    tag: Tag,
    comm: &Arc<Comm>,
    _: Option<&Arc<Info>>,
) -> Result<Request> {
    comm.precv_init(buffer, partitions, from, tag)
}

pub(crate) fn pready(partition: usize, request: Request) -> Result<(), Failure> {
    pready_range(partition, partition, request)
}

pub(crate) fn pready_range(low: usize, high: usize, request: Request) -> Result<(), Failure> {
    on_request(request, |request| match low <= high {
        true => request.ready(low..=high),
        false => Err(error!(Arg, "argument partition_low: {low} is above partition_high, which is {high}")),
    })
}

pub(crate) fn pready_list(partitions: Vec<usize>, request: Request) -> Result<(), Failure> {
    on_request(request, |request| request.ready(partitions.into_iter()))
}

pub(crate) fn parrived(request: Option<Request>, partition: usize) -> Result<bool, Failure> {
    request.map_or(Ok(true), |request| on_request(request, |request| request.arrived(partition)))
}
