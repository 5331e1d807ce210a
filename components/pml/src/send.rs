//! Starting a send.

use rmpi_base::{Peer, Result};
use rmpi_btl::{Btl, Post, Urgency};
use rmpi_datatype::Buffer;
use rmpi_pml::{Caller, Envelope, Mode};

use crate::link::{Outgoing, cost};
use crate::request::{RequestId, Stage};
use crate::wire::{Kind, Piece};
use crate::{Pml, State};

#[inline]
pub(crate) fn urgency(caller: Caller) -> Urgency {
    if caller == Caller::Waits { Urgency::Now } else { Urgency::Soon }
}

impl<T: Btl> Pml<T> {
    /// Starts a send. `None` means that it has already completed. `owner` comes back from [`Pml::owner`].
    #[inline(always)]
    pub fn send(
        &mut self,
        to: Peer,
        envelope: Envelope,
        buffer: &Buffer,
        mode: Mode,
        caller: Caller,
        owner: u32,
    ) -> Result<Option<RequestId>> {
        let len = buffer.len();
        if let Some(Some(link)) = self.state.links.get_mut(to.index())
            && len < link.direct_below
            && cost(len) <= link.credit
            && mode == Mode::Standard
        {
            let body = Piece { buffer, offset: 0, len };
            if self.btl.send(to, Kind::Eager.header(envelope.words()), body, urgency(caller))? == Post::Done {
                link.credit -= cost(len);
                return Ok(None);
            }
        }
        self.queue_send(to, envelope, buffer, mode, caller, owner)
    }

    #[inline(never)]
    fn queue_send(
        &mut self,
        to: Peer,
        envelope: Envelope,
        buffer: &Buffer,
        mode: Mode,
        caller: Caller,
        owner: u32,
    ) -> Result<Option<RequestId>> {
        let (id, send) = self.state.new_request(buffer.clone(), Stage::Queued, owner)?;
        (send.peer, send.envelope, send.mode, send.caller) = (to, envelope, mode, caller);
        self.state.long_sends += 1;
        self.state.enqueue(to, Outgoing::Start(id.index()));
        self.drain_queue(to)?;
        Ok(self.take(id).is_none().then_some(id))
    }
}

impl State {
    /// Notes that one of the things a send waits for has happened.
    pub(crate) fn advance_send(&mut self, index: u32) {
        let send = &mut self.requests[index];
        send.remaining -= 1;
        if send.remaining == 0 {
            self.end_send(index, Stage::Sent);
        }
    }

    pub(crate) fn end_send(&mut self, index: u32, stage: Stage) {
        self.long_sends -= 1;
        self.complete(index, stage);
    }
}
