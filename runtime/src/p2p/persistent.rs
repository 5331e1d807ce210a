//! Sends and receives that are described once and started many times.

use std::sync::Arc;

use rmpi_base::{Rank, Result, Tag};
use rmpi_datatype::Buffer;

use super::Mode;
use crate::comm::{Channel, Comm};
use crate::request::{Request, Source};

impl Comm {
    /// A persistent send.
    pub fn send_init(self: &Arc<Self>, buffer: Buffer, to: Option<Rank>, tag: Tag, mode: Mode) -> Result<Request> {
        to.map(|to| self.addressed(to, "dest")).transpose()?;
        Request::persistent(self.clone(), move |comm| comm.isend(&buffer, to, tag, mode))
    }

    /// A persistent buffered send.
    pub fn bsend_init(self: &Arc<Self>, buffer: Buffer, to: Option<Rank>, tag: Tag) -> Result<Request> {
        to.map(|to| self.addressed(to, "dest")).transpose()?;
        Request::persistent(self.clone(), move |comm| comm.bsend(&buffer, to, tag).map(|()| Request::COMPLETE))
    }

    /// A persistent receive.
    pub fn recv_init(self: &Arc<Self>, buffer: Buffer, from: Source, tag: Option<Tag>) -> Result<Request> {
        self.pattern(Channel::PointToPoint, from, tag)?;
        Request::persistent(self.clone(), move |comm| comm.irecv(buffer.clone(), from, tag))
    }
}
