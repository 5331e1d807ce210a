//! Buffered sends, and the buffers that they use.

use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

use rmpi_base::{Class, Rank, Result, Tag, bail};
use rmpi_datatype::Buffer;
use rmpi_runtime::comm::Comm;
use rmpi_runtime::p2p::{Outbox, Space};
use rmpi_runtime::request::Request;
use rmpi_runtime::session::Session;

use crate::abi::Abi;
use crate::convert::{Address, number};

/// What a buffer can be attached to.
pub(crate) trait Holder {
    fn outbox(&self) -> &Outbox;
}

pub(crate) struct Process;

impl Holder for Process {
    fn outbox(&self) -> &Outbox {
        Outbox::process()
    }
}

impl Holder for &Arc<Comm> {
    fn outbox(&self) -> &Outbox {
        Comm::outbox(self)
    }
}

impl Holder for &Arc<Session> {
    fn outbox(&self) -> &Outbox {
        &self.outbox
    }
}

pub(crate) unsafe fn space<A: Abi>(base: Address, size: i64) -> Result<Space> {
    if base.addr() == A::BUFFER_AUTOMATIC {
        return Ok(Space::Automatic);
    }
    let size = number::natural(size, Class::Arg).map_err(|error| error.context("its size"))?;
    if base.is_null() && size > 0 {
        bail!(Buffer, "the pointer is null, but {size} bytes are expected");
    }
    // SAFETY: the program leaves the memory alone until it is detached.
    Ok(Space::Given(unsafe { Buffer::bytes(base.cast(), size) }))
}

pub(crate) fn bsend(buffer: Buffer, to: Option<Rank>, tag: Tag, comm: &Comm) -> Result<()> {
    comm.bsend(&buffer, to, tag)
}

pub(crate) fn ibsend(buffer: Buffer, to: Option<Rank>, tag: Tag, comm: &Comm) -> Result<Request> {
    comm.bsend(&buffer, to, tag).map(|()| Request::COMPLETE)
}

pub(crate) fn bsend_init(buffer: Buffer, to: Option<Rank>, tag: Tag, comm: &Arc<Comm>) -> Result<Request> {
    comm.bsend_init(buffer, to, tag)
}

pub(crate) fn attach(holder: impl Holder, space: Space) -> Result<()> {
    holder.outbox().attach(space)
}

/// With no buffer attached, this gives a null one: libraries detach to save whatever the program may have attached.
pub(crate) fn detach<A: Abi>(holder: impl Holder) -> Result<(Address, Option<usize>)> {
    Ok(match holder.outbox().detach()? {
        Some(Space::Given(space)) => (space.contiguous().unwrap_or_default().cast(), Some(space.len())),
        Some(Space::Automatic) => (without_provenance_mut(A::BUFFER_AUTOMATIC), Some(0)),
        None => (null_mut(), Some(0)),
    })
}

pub(crate) fn flush(holder: impl Holder) -> Result<()> {
    holder.outbox().flush()
}

pub(crate) fn iflush(holder: impl Holder) -> Result<Request> {
    holder.outbox().iflush()
}
