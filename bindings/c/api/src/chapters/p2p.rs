//! Sends, receives and probes.

use std::sync::Arc;

use rmpi_base::{Rank, Result, Tag, bail};
use rmpi_datatype::{Buffer, Datatype};
use rmpi_runtime::comm::Comm;
use rmpi_runtime::handle::Handle;
pub(crate) use rmpi_runtime::p2p::{Message, Mode};
use rmpi_runtime::request::{self, Request, Source};

use crate::abi::{Abi, Kind};
use crate::call::{Failure, named};
use crate::convert::status::Status;
use crate::convert::{Address, memory, objects};

#[inline(always)]
pub(crate) fn send(mode: Mode, buffer: Buffer, to: Option<Rank>, tag: Tag, comm: &Comm) -> Result<()> {
    comm.send(&buffer, to, tag, mode)
}

#[inline(always)]
pub(crate) fn isend(mode: Mode, buffer: Buffer, to: Option<Rank>, tag: Tag, comm: &Comm) -> Result<Request> {
    comm.isend(&buffer, to, tag, mode)
}

#[inline(always)]
pub(crate) fn recv<A: Abi>(
    buffer: Buffer,
    datatype: &Datatype,
    from: Source,
    tag: Option<Tag>,
    comm: &Comm,
    status: Status<A>,
) -> Result<(), Failure> {
    let scatters = buffer.contiguous().is_none();
    let completion = comm.recv(buffer, from, tag)?;
    let len = completion.status.len;
    status.report(completion)?;
    if scatters {
        ends_on_an_element(len, datatype)?;
    }
    Ok(())
}

/// Signatures do not travel, but this mismatch shows without them.
#[inline(never)]
pub(crate) fn ends_on_an_element(len: usize, datatype: &Datatype) -> Result<()> {
    if len > 0 && datatype.elements(len).is_none() {
        bail!(Type, "argument datatype: the message's {len} bytes end inside an element, so the sender's type differs");
    }
    Ok(())
}

#[inline(always)]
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

pub(crate) fn mprobe<A: Abi>(
    from: Source,
    tag: Option<Tag>,
    comm: &Comm,
    status: Status<A>,
) -> Result<Option<Handle<Message>>> {
    Ok(claimed(comm.matched_probe(from, tag, true)?, status))
}

pub(crate) fn improbe<A: Abi>(
    from: Source,
    tag: Option<Tag>,
    comm: &Comm,
    status: Status<A>,
) -> Result<(bool, Option<Handle<Message>>)> {
    let message = claimed(comm.matched_probe(from, tag, false)?, status);
    Ok((message.is_some(), message))
}

fn claimed<A: Abi>(found: Option<(Handle<Message>, request::Status)>, status: Status<A>) -> Option<Handle<Message>> {
    found.inspect(|found| status.fill(&found.1)).map(|found| found.0)
}

pub(crate) fn mrecv<A: Abi>(buffer: Buffer, message: Address, status: Status<A>) -> Result<(), Failure> {
    status.report(Request::wait(&mut Some(imrecv::<A>(buffer, message)?))?)
}

pub(crate) fn imrecv<A: Abi>(buffer: Buffer, variable: Address) -> Result<Request> {
    // SAFETY: the program passes the address of an `MPI_Message`.
    let raw = unsafe { memory::load_handle::<A>(Kind::Message, variable, 0) };
    let message = match Handle::from_id(A::id(Kind::Message, raw)) {
        Some(message) if message == Message::NO_PROC => message,
        // SAFETY: no other thread receives the same message.
        _ => named(unsafe { objects::handle::<A, Message>(Kind::Message, raw) }, &"message")?,
    };
    let request = Message::irecv(message, buffer)?;
    // SAFETY: as above.
    unsafe { memory::store_handle::<A>(Kind::Message, variable, 0, 0) };
    Ok(request)
}

pub(crate) fn sendrecv_replace<A: Abi>(
    buffer: Buffer,
    to: Option<Rank>,
    send_tag: Tag,
    from: Source,
    receive_tag: Option<Tag>,
    comm: &Comm,
    status: Status<A>,
) -> Result<(), Failure> {
    status.report(comm.sendrecv_replace(buffer, (to, send_tag), (from, receive_tag))?)
}

pub(crate) fn isendrecv(
    outgoing: Buffer,
    to: Option<Rank>,
    send_tag: Tag,
    incoming: Buffer,
    from: Source,
    receive_tag: Option<Tag>,
    comm: &Comm,
) -> Result<Request> {
    comm.isendrecv((&outgoing, to, send_tag), (incoming, from, receive_tag))
}

pub(crate) fn isendrecv_replace(
    buffer: Buffer,
    to: Option<Rank>,
    send_tag: Tag,
    from: Source,
    receive_tag: Option<Tag>,
    comm: &Comm,
) -> Result<Request> {
    comm.isendrecv_replace(buffer, (to, send_tag), (from, receive_tag))
}

pub(crate) fn send_init(mode: Mode, buffer: Buffer, to: Option<Rank>, tag: Tag, comm: &Arc<Comm>) -> Result<Request> {
    comm.send_init(buffer, to, tag, mode)
}

pub(crate) fn recv_init(buffer: Buffer, from: Source, tag: Option<Tag>, comm: &Arc<Comm>) -> Result<Request> {
    comm.recv_init(buffer, from, tag)
}
