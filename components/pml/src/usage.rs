//! What tools may ask. The queues are counted on demand, so that messages pay nothing for it.

use rmpi_base::Peer;

use crate::Pml;
use crate::request::Stage;

impl<T> Pml<T> {
    /// How many receives wait for a message.
    pub fn posted_receives(&self) -> usize {
        self.state.requests.iter().filter(|request| request.stage == Stage::Posted).count()
    }

    /// How many messages wait for a receive.
    pub fn unexpected_messages(&self) -> usize {
        self.state.unexpected.ids().count()
    }

    /// How many sends have started and not completed.
    pub fn pending_sends(&self) -> usize {
        self.state.long_sends
    }

    /// The bytes of all sends that were started, for each peer that this process has exchanged messages with.
    pub fn bytes_sent(&self) -> Vec<(Peer, usize)> {
        let links = self.state.links.iter().zip(0..);
        links.filter_map(|(link, peer)| Some((Peer(peer), link.as_ref()?.sent))).collect()
    }
}
