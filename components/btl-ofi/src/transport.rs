//! The transport's face, and the way of a frame into the provider.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::time::Instant;

use rmpi_base::{Peer, Result, bail};
use rmpi_btl::{
    Body, Btl, Copied, Direction, Header, Key, Lent, Limits, Post, Region, Route, Sink, Transfer, Urgency, Wake,
};

use crate::fabric::{Completion, Endpoint, Registration};
use crate::link::{Links, Unsent};
use crate::loan::{Gap, Loan};
use crate::pool::{Pool, Ticket};
use crate::progress::{Pulse, Watchdog};
use crate::remote::Remote;
use crate::wire::{self, ENVELOPE, Seal};

/// One peer may take this fraction of the send slots, so that a slow one does not stop the traffic to others.
const PEER_SHARE: usize = 4;

/// One lane of the libfabric transport. Poll while it [needs to](Btl::needs_poll), then drop it: that waits until the
/// peers have all that was sent.
pub struct Ofi {
    pub(crate) lane: ManuallyDrop<Lane>,
    /// The process that opened it.
    pub(crate) owner: u32,
}

// SAFETY: a lane shares no libfabric object and no `Rc` with another, and `FI_THREAD_DOMAIN` allows any one thread at
// a time.
unsafe impl Send for Ofi {}

/// The first five fields must be dropped in this order.
pub(crate) struct Lane {
    pub remote: Remote,
    pub _registration: Option<Registration>,
    pub endpoint: Endpoint,
    /// The further rails, which only read and write.
    pub spares: Vec<Endpoint>,
    pub pool: Pool,
    pub links: Links,
    pub seal: Seal,
    pub limits: Limits,
    /// The receive slots that the provider does not hold.
    pub unposted: Vec<usize>,
    /// The unused send slots, the warmest last.
    pub free: Vec<usize>,
    /// So many of the first of those have not been used since this moment.
    pub cold: (usize, Instant),
    /// The latest peer of each send slot.
    pub destination: Vec<Option<Peer>>,
    /// The bodies that each send slot leaves a gap for.
    pub loans: Vec<Vec<Loan>>,
    pub borrows_from: usize,
    /// The peers with unsent slots.
    pub waiting: Vec<Peer>,
    /// Completions that were read but not yet handled.
    pub ended: VecDeque<Completion>,
    /// Counts the polls.
    pub round: u64,
    pub watchdog: Watchdog,
    pub pulse: Pulse,
    /// An error was reported, so peers cannot be relied on to answer.
    pub failed: bool,
}

impl Lane {
    /// With a `loan`, `body` is the gap for it.
    #[inline]
    fn send(
        &mut self,
        to: Peer,
        header: Header,
        body: impl Body,
        urgency: Urgency,
        loan: Option<Loan>,
    ) -> Result<Post> {
        if body.size() > self.limits.max_body {
            bail!(Intern, "a frame of {} bytes is too long for the ofi transport", body.size());
        }
        let (size, capacity) = (wire::footprint(body.size()), self.pool.shape.slot);
        let link = self.links.reach(to, &self.endpoint)?;
        if link.left {
            return Ok(Post::Done);
        }
        if link.unsent.back().is_none_or(|last| last.len + size > capacity) {
            if link.slots >= self.pool.shape.sends / PEER_SHARE || self.free.is_empty() {
                return Ok(Post::Retry);
            }
            self.start_message(to);
        }
        let link = &mut self.links[to];
        let last = link.unsent.back_mut().expect("a message was just started");
        let start = last.len;
        last.len += size;
        // SAFETY: the slot is unsent.
        wire::write_frame(unsafe { &mut self.pool.bytes(Ticket::Send(last.slot), last.len)[start..] }, header, &body);
        self.loans[last.slot].extend(loan.map(|loan| Loan { at: start + wire::BODY, ..loan }));

        let full = last.len + size > capacity;
        let in_burst = std::mem::replace(&mut link.round, self.round) == self.round;
        if urgency == Urgency::Now || !in_burst || full || link.unsent.len() > 1 {
            return self.flush().map(|_| Post::Done);
        }
        Ok(Post::Held)
    }

    /// Queues an empty message for `to` in a free slot.
    #[inline]
    pub fn start_message(&mut self, to: Peer) {
        let slot = self.free.pop().expect("the caller saw a free slot");
        self.cold.0 = self.cold.0.min(self.free.len());
        let link = &mut self.links[to];
        if link.unsent.is_empty() {
            self.waiting.push(to);
        }
        link.unsent.push_back(Unsent { slot, len: ENVELOPE });
        link.slots += 1;
        self.destination[slot] = Some(to);
    }

    /// Gives the provider all unsent messages that it has room for. Returns whether it took any.
    pub fn flush(&mut self) -> Result<bool> {
        let mut moved = false;
        for &peer in &self.waiting {
            let link = &mut self.links[peer];
            while let Some(&Unsent { slot, len }) = link.unsent.front() {
                let ticket = Ticket::Send(slot);
                if link.left {
                    self.ended.push_back(Completion { context: self.pool.context(ticket), outcome: Ok(0) });
                } else {
                    // SAFETY: the slot is unsent. Neither it nor a lent body is touched again until its completion.
                    let posted = unsafe {
                        self.seal.close(self.pool.bytes(ticket, len), peer, link.next_out);
                        let message = self.pool.operation(ticket, len);
                        match &self.loans[slot][..] {
                            [] => self.endpoint.send(message, link.address, len == ENVELOPE),
                            loans => Loan::send(loans, message, &self.endpoint, link.address),
                        }
                    };
                    if !posted.map_err(|cause| link.blame(peer, cause))? {
                        break;
                    }
                    link.next_out = link.next_out.wrapping_add(1);
                }
                link.unsent.pop_front();
                moved = true;
            }
        }
        self.waiting.retain(|&peer| !self.links[peer].unsent.is_empty());
        Ok(moved)
    }

    /// Whether any send slot is in use.
    #[inline]
    pub fn sending(&self) -> bool {
        self.free.len() < self.pool.shape.sends
    }

    #[inline]
    fn note<T>(&mut self, result: Result<T>) -> Result<T> {
        self.failed |= result.is_err();
        result
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.endpoint.stop();
        self.spares.iter_mut().for_each(Endpoint::stop);
    }
}

impl Drop for Ofi {
    fn drop(&mut self) {
        // A forked child shares the sockets and lacks the pool.
        if self.owner != std::process::id() {
            return;
        }
        if !self.lane.failed && !std::thread::panicking() {
            self.lane.say_goodbye();
        }
        // SAFETY: the lane is not used again.
        unsafe { ManuallyDrop::drop(&mut self.lane) }
    }
}

impl Btl for Ofi {
    #[inline]
    fn limits(&self, _: Peer) -> Limits {
        self.lane.limits
    }

    fn send(&mut self, to: Peer, header: Header, body: impl Body, urgency: Urgency) -> Result<Post> {
        let sent = self.lane.send(to, header, body, urgency, None);
        self.lane.note(sent)
    }

    fn borrows_from(&self, _: Peer) -> usize {
        self.lane.borrows_from
    }

    unsafe fn lend(&mut self, to: Peer, header: Header, lent: Lent, urgency: Urgency) -> Result<bool> {
        let lane = &mut *self.lane;
        // A copy lets the sender go on while the peer is too busy to accept a connection.
        if !lane.links.reach(to, &lane.endpoint).is_ok_and(|link| link.connected && !link.left) {
            return Ok(false);
        }
        let sent = lane.send(to, header, Gap(lent.len), urgency, Some(Loan { at: 0, body: lent }));
        lane.note(sent).map(|post| post != Post::Retry)
    }

    fn flush(&mut self) -> Result<()> {
        let flushed = self.lane.flush();
        self.lane.note(flushed).map(drop)
    }

    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool> {
        let polled = self.lane.poll(sink);
        self.lane.note(polled)
    }

    fn needs_poll(&self) -> bool {
        let lane = &self.lane;
        lane.remote.active() || lane.sending() && lane.destination.iter().flatten().any(|&peer| lane.links[peer].busy())
    }

    fn prepare_sleep(&mut self) -> Result<Wake> {
        let wake = self.lane.prepare_sleep();
        self.lane.note(wake)
    }

    unsafe fn expose(&mut self, _: Peer, base: *mut u8, len: usize, access: Direction) -> Option<Region> {
        // SAFETY: the contract is the caller's.
        unsafe { self.lane.expose(base, len, access) }
    }

    fn withdraw(&mut self, _: Peer, region: Region) {
        self.lane.remote.withdraw(region);
    }

    fn route(&mut self, _: Peer, _: &Key, _: *mut u8, _: usize) -> Route {
        Route::Read
    }

    unsafe fn copy(&mut self, peer: Peer, transfer: Transfer) -> Result<Copied> {
        // SAFETY: the contract is the caller's.
        let copied = unsafe { self.lane.copy(peer, transfer) };
        self.lane.note(copied)
    }
}
