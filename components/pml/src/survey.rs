//! What the pml holds, for reports on a rank that waits.

use rmpi_base::Peer;
use rmpi_btl::Btl;
use rmpi_pml::{Envelope, Pattern};

use crate::Pml;
use crate::request::{RequestId, Stage};

/// What a request waits for.
#[derive(Clone, Copy, Debug)]
pub enum Awaited {
    /// A message.
    Message(Pattern),
    /// This peer's receive of a message with this envelope and length.
    Receive(Peer, Envelope, usize),
}

impl<T: Btl> Pml<T> {
    /// The request's owner and what it waits for, unless it has met its counterpart.
    pub fn awaited(&self, id: RequestId) -> Option<(u32, Awaited)> {
        let (owner, request) = (self.owner(id)?, &self.state.requests[id.index()]);
        match request.stage {
            Stage::Posted => Some((owner, Awaited::Message(request.pattern))),
            Stage::Queued | Stage::Sending => {
                Some((owner, Awaited::Receive(request.peer, request.envelope, request.buffer.len())))
            }
            _ => None,
        }
    }

    /// Whether data is on its way, or waits for room. This looks at every request.
    pub fn is_transferring(&self) -> bool {
        let mut stages = self.state.requests.iter().map(|request| request.stage);
        !self.state.backlog.is_empty() || stages.any(|stage| matches!(stage, Stage::Receiving | Stage::Copying))
    }

    /// The senders and envelopes of the messages that wait for a receive, newest first.
    pub fn unmatched(&self) -> impl Iterator<Item = (Peer, Envelope)> {
        self.state.unexpected.ids().map(|id| (self.state.messages[id].peer, self.state.messages[id].envelope))
    }
}
