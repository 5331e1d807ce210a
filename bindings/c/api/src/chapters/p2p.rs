//! Sends, receives and probes.

use rmpi_base::{Rank, Result, Tag};
use rmpi_datatype::Buffer;
use rmpi_runtime::comm::Comm;
pub(crate) use rmpi_runtime::p2p::Mode;
use rmpi_runtime::request::{Request, Source};

use crate::abi::Abi;
use crate::call::Failure;
use crate::convert::status::Status;

#[inline]
pub(crate) fn send(mode: Mode, buffer: Buffer, to: Option<Rank>, tag: Tag, comm: &Comm) -> Result<()> {
    comm.send(&buffer, to, tag, mode)
}

#[inline]
pub(crate) fn isend(mode: Mode, buffer: Buffer, to: Option<Rank>, tag: Tag, comm: &Comm) -> Result<Request> {
    comm.isend(&buffer, to, tag, mode)
}

#[inline]
pub(crate) fn recv<A: Abi>(
    buffer: Buffer,
    from: Source,
    tag: Option<Tag>,
    comm: &Comm,
    status: Status<A>,
) -> Result<(), Failure> {
    status.report(comm.recv(buffer, from, tag)?)
}

#[inline]
pub(crate) fn irecv(buffer: Buffer, from: Source, tag: Option<Tag>, comm: &Comm) -> Result<Request> {
    comm.irecv(buffer, from, tag)
}

#[expect(clippy::too_many_arguments, reason = "the standard's")]
pub(crate) fn sendrecv<A: Abi>(
    outgoing: Buffer,
    to: Option<Rank>,
    send_tag: Tag,
    incoming: Buffer,
    from: Source,
    receive_tag: Option<Tag>,
    comm: &Comm,
    status: Status<A>,
) -> Result<(), Failure> {
    status.report(comm.sendrecv((&outgoing, to, send_tag), (incoming, from, receive_tag))?)
}

pub(crate) fn probe<A: Abi>(from: Source, tag: Option<Tag>, comm: &Comm, status: Status<A>) -> Result<()> {
    comm.probe(from, tag, true)?.inspect(|found| status.fill(found));
    Ok(())
}

pub(crate) fn iprobe<A: Abi>(from: Source, tag: Option<Tag>, comm: &Comm, status: Status<A>) -> Result<bool> {
    Ok(comm.probe(from, tag, false)?.inspect(|found| status.fill(found)).is_some())
}
