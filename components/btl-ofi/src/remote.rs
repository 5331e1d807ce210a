//! Exposed regions, and reads and writes of other ranks' regions.

use std::collections::VecDeque;
use std::ptr::null_mut;

use libfabric_sys::{FI_READ, FI_REMOTE_READ, FI_REMOTE_WRITE, FI_WRITE};
use rmpi_base::{Error, Peer, Result, bail};
use rmpi_btl::{Copied, Direction, Key, Region, Sink, Transfer};
use slab::Slab;

use crate::fabric::{Operation, Registration};
use crate::pool::Ticket;
use crate::transport::Lane;

/// The longest single read or write. Each one that ends shows the watchdog that the peer lives.
const MAX_PIECE: usize = 64 << 20;

/// A transfer that has not ended.
struct Copy {
    peer: Peer,
    transfer: Transfer,
    local: Option<Registration>,
    /// The bytes given to the provider.
    posted: usize,
    /// The pieces that it holds.
    pieces: usize,
    failure: Option<Error>,
}

pub(crate) struct Remote {
    exposed: Slab<Registration>,
    copies: Slab<Copy>,
    /// The copies with bytes to post.
    queue: VecDeque<usize>,
    /// The copy of each piece that the provider holds, by ticket.
    pieces: Slab<usize>,
    max_pieces: usize,
}

impl Remote {
    pub fn new(max_pieces: usize) -> Self {
        Self { exposed: Slab::new(), copies: Slab::new(), queue: VecDeque::new(), pieces: Slab::new(), max_pieces }
    }

    #[inline]
    pub fn copying(&self) -> bool {
        !self.copies.is_empty()
    }

    /// Software providers serve a peer's reads and writes only while this process polls.
    #[inline]
    pub fn active(&self) -> bool {
        self.copying() || !self.exposed.is_empty()
    }

    /// Whether a piece waits for room in the provider.
    pub fn refused(&self) -> bool {
        !self.queue.is_empty() && self.pieces.len() < self.max_pieces
    }

    pub fn withdraw(&mut self, region: Region) {
        self.exposed.try_remove(region.handle as usize);
    }
}

impl Lane {
    /// # Safety
    /// As for [`rmpi_btl::Btl::expose`].
    pub unsafe fn expose(&mut self, base: *mut u8, len: usize, access: Direction) -> Option<Region> {
        let access = if access == Direction::Read { FI_REMOTE_READ } else { FI_REMOTE_WRITE };
        // SAFETY: the memory is valid until the registration is withdrawn. Frames need none, so a failure is no error.
        let registration = unsafe { self.endpoint.register(base, len, access, || self.seal.random()) }.ok()?;
        let key = Key([registration.address, registration.key(), len as u64]);
        Some(Region { key, handle: self.remote.exposed.insert(registration) as u64 })
    }

    /// # Safety
    /// As for [`rmpi_btl::Btl::copy`].
    pub unsafe fn copy(&mut self, peer: Peer, transfer: Transfer) -> Result<Copied> {
        let Transfer { local, len, offset, key: Key([.., exposed]), .. } = transfer;
        if offset.checked_add(len).is_none_or(|end| end as u64 > exposed) {
            bail!(Intern, "a copy of {len} bytes at {offset} exceeds the {exposed} that rank {peer} exposed");
        }
        if len == 0 {
            return Ok(Copied::Now);
        }
        let link = self.links.reach(peer, &self.endpoint)?;
        let access = if transfer.direction == Direction::Read { FI_READ } else { FI_WRITE };
        // SAFETY: the memory is valid until the transfer ends, which drops the registration.
        let register = || unsafe { self.endpoint.register(local, len, access, || self.seal.random()) };
        let Ok(local) = self.endpoint.registers_local().then(register).transpose() else { return Ok(Copied::Refused) };
        link.transfers += 1;
        let copy = self.remote.copies.insert(Copy { peer, transfer, local, posted: 0, pieces: 0, failure: None });
        self.remote.queue.push_back(copy);
        self.post_copies()?;
        Ok(Copied::Later)
    }

    /// Posts pieces until the provider has no room. The copy that it refused goes to the back, lest a peer that is
    /// slow to connect hold up the others.
    pub fn post_copies(&mut self) -> Result<()> {
        let Remote { copies, queue, pieces, max_pieces, .. } = &mut self.remote;
        while let Some(&index) = queue.front().filter(|_| pieces.len() < *max_pieces) {
            let copy = &mut copies[index];
            let Transfer { direction, local, key: Key([address, key, _]), offset, len, .. } = copy.transfer;
            let piece = Operation {
                base: local.wrapping_add(copy.posted),
                len: (len - copy.posted).min(MAX_PIECE).min(self.endpoint.offer.max_message),
                descriptor: copy.local.as_ref().map_or(null_mut(), Registration::descriptor),
                context: self.pool.context(Ticket::Copy(pieces.vacant_key())),
            };
            let (link, target) = (&self.links[copy.peer], address.wrapping_add((offset + copy.posted) as u64));
            // SAFETY: the caller of `copy` vouched for the memory, and the ticket is unused.
            let posted = unsafe { self.endpoint.copy(piece, direction, link.address, (target, key)) };
            if !posted.map_err(|cause| link.blame(copy.peer, cause))? {
                queue.rotate_left(1);
                break;
            }
            pieces.insert(index);
            copy.pieces += 1;
            copy.posted += piece.len;
            if copy.posted == len {
                queue.pop_front();
            }
        }
        Ok(())
    }

    pub fn piece_ended(&mut self, ticket: usize, outcome: Result<()>, sink: &mut impl Sink) {
        let Some(index) = self.remote.pieces.try_remove(ticket) else { return };
        let copy = &mut self.remote.copies[index];
        let link = &mut self.links[copy.peer];
        link.silence = 0;
        copy.pieces -= 1;
        if let Err(cause) = outcome {
            copy.failure.get_or_insert(link.blame(copy.peer, cause));
            copy.posted = copy.transfer.len;
            self.remote.queue.retain(|&queued| queued != index);
            self.failed = true;
        }
        if copy.pieces == 0 && copy.posted == copy.transfer.len {
            link.transfers -= 1;
            let Copy { transfer, local, failure, .. } = self.remote.copies.remove(index);
            drop(local);
            sink.copied(transfer.token, failure.map_or(Ok(()), Err));
        }
    }
}
