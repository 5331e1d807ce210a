//! Counts the frames that pass through the fabric, so that the launcher can tell whether any is in flight.

use rmpi_base::{Peer, Result};
use rmpi_btl::{Header, Sink};

#[derive(Default)]
pub(crate) struct Traffic {
    /// By peer, up to the last that there was traffic with: the frames sent less those received.
    pub balances: Vec<i64>,
    /// The copies and lent bodies whose end the fabric has yet to report.
    pub tokens: isize,
}

impl Traffic {
    #[inline]
    pub fn sent(&mut self, to: Peer) {
        self.add(to, 1);
    }

    #[inline]
    fn add(&mut self, peer: Peer, frames: i64) {
        if peer.index() >= self.balances.len() {
            self.balances.resize(peer.index() + 1, 0);
        }
        self.balances[peer.index()] += frames;
    }
}

/// A sink that counts the frames which it passes on.
pub(super) struct Counting<'a, S>(pub &'a mut Traffic, pub &'a mut S);

impl<S: Sink> Sink for Counting<'_, S> {
    #[inline]
    fn frame(&mut self, from: Peer, header: Header, body: &[u8]) {
        self.0.add(from, -1);
        self.1.frame(from, header, body);
    }

    fn copied(&mut self, token: u64, outcome: Result<()>) {
        self.0.tokens -= 1;
        self.1.copied(token, outcome);
    }

    fn satisfied(&self) -> bool {
        self.1.satisfied()
    }

    fn patient(&self) -> bool {
        self.1.patient()
    }
}
