//! A send and a receive in one call, beyond [`Comm::sendrecv`].

use std::sync::{Arc, Mutex};

use rmpi_base::{Rank, Result, Tag};
use rmpi_datatype::Buffer;

use super::Mode;
use super::packed::Packed;
use crate::comm::{Channel, Comm};
use crate::engine::{Lane, Task};
use crate::handle::Handle;
use crate::request::{Completion, Operation, Phase, Request, Source};
use crate::sync::lock;

/// A receive whose request also stands for a send.
struct Exchange {
    comm: Handle<Comm>,
    lane: &'static Lane,
    send: Request,
    receive: Request,
    /// What the send reads, if not the program's buffer.
    copy: Mutex<Option<Packed>>,
}

impl Comm {
    /// Sends the contents of `buffer`, and receives into it.
    pub fn sendrecv_replace(
        &self,
        buffer: Buffer,
        (to, send_tag): (Option<Rank>, Tag),
        (from, receive_tag): (Source, Option<Tag>),
    ) -> Result<Completion> {
        let copy = copy_if_overwritten(&buffer, to, from)?;
        self.sendrecv(
            (copy.as_ref().map_or(&buffer, Packed::buffer), to, send_tag),
            (buffer.clone(), from, receive_tag),
        )
    }

    /// Starts [`Comm::sendrecv`]. The status is that of the receive, and only the receive can be cancelled.
    pub fn isendrecv(
        &self,
        outgoing: (&Buffer, Option<Rank>, Tag),
        incoming: (Buffer, Source, Option<Tag>),
    ) -> Result<Request> {
        self.start_exchange(outgoing, incoming, None)
    }

    /// Starts [`Comm::sendrecv_replace`].
    pub fn isendrecv_replace(
        &self,
        buffer: Buffer,
        (to, send_tag): (Option<Rank>, Tag),
        (from, receive_tag): (Source, Option<Tag>),
    ) -> Result<Request> {
        let copy = copy_if_overwritten(&buffer, to, from)?;
        let outgoing = copy.as_ref().map_or(&buffer, Packed::buffer).clone();
        self.start_exchange((&outgoing, to, send_tag), (buffer, from, receive_tag), copy)
    }

    fn start_exchange(
        &self,
        (outgoing, to, send_tag): (&Buffer, Option<Rank>, Tag),
        (incoming, from, receive_tag): (Buffer, Source, Option<Tag>),
        copy: Option<Packed>,
    ) -> Result<Request> {
        self.pattern(Channel::PointToPoint, from, receive_tag)?;
        let send = self.isend(outgoing, to, send_tag, Mode::Standard)?;
        let receive = match self.irecv(incoming, from, receive_tag) {
            Ok(receive) if send != Request::COMPLETE => receive,
            alone => {
                let_finish(self.lane, send, copy)?;
                return alone;
            }
        };
        Request::new(Arc::new(Exchange { comm: self.handle(), lane: self.lane, send, receive, copy: Mutex::new(copy) }))
    }
}

fn copy_if_overwritten(buffer: &Buffer, to: Option<Rank>, from: Source) -> Result<Option<Packed>> {
    (to.is_some() && from != Source::Null).then(|| Packed::of(buffer)).transpose()
}

/// Gives up `send`, and keeps `copy` until it has ended.
fn let_finish(lane: &Lane, send: Request, copy: Option<Packed>) -> Result<()> {
    if copy.is_none() || send.phase()? != Phase::Pending {
        return send.free();
    }
    lane.spawn(Task::background(async move {
        // Nobody is left to hear how it ended.
        let _ = send.completion().await;
        drop(copy);
    }));
    Ok(())
}

impl Operation for Exchange {
    fn comm(&self) -> Option<Handle<Comm>> {
        Some(self.comm)
    }

    fn lane(&self) -> usize {
        self.lane.index as usize
    }

    fn inner(&self) -> Option<Request> {
        [self.receive, self.send].into_iter().find(|part| part.phase() == Ok(Phase::Pending))
    }

    fn phase(&self) -> Phase {
        let pending = [self.receive, self.send].iter().any(|part| part.phase() == Ok(Phase::Pending));
        if pending { Phase::Pending } else { Phase::Complete }
    }

    fn peek(&self) -> Completion {
        Completion::of_part(self.receive.peek(), self.comm())
    }

    fn take(&self) -> Completion {
        Completion::of_part(self.send.free().and_then(|()| Request::take(&mut Some(self.receive))), self.comm())
    }

    fn cancel(&self) -> Result<()> {
        self.receive.cancel()
    }

    fn free(&self) -> Result<()> {
        let_finish(self.lane, self.send, lock(&self.copy).take())?;
        self.receive.free()
    }
}
