//! Exposed regions, and reads and writes of other ranks' regions, striped over the rails.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::rc::Rc;

use libfabric_sys::{FI_READ, FI_REMOTE_READ, FI_REMOTE_WRITE, FI_WRITE};
use rmpi_base::{Error, Peer, Result};
use rmpi_btl::{Copied, Direction, Region, Sink, Transfer};
use slab::Slab;

use crate::cache::{Cache, Pinned};
use crate::fabric::Operation;
use crate::pool::Ticket;
use crate::transport::Lane;
use crate::wire::{MAX_RAILS, Target};

/// The longest single read or write. Each one that ends shows the watchdog that the peer lives.
const MAX_PIECE: usize = 64 << 20;
/// Shorter buffers use the first rail only.
const STRIPE_FROM: usize = 256 << 10;
/// A rail holds at most `STRIPES` pieces of `STRIPE` bytes of one transfer, so a faster one takes more of them.
const STRIPE: usize = 1 << 20;
const STRIPES: usize = 4;

/// A transfer that has not ended.
struct Copy {
    peer: Peer,
    transfer: Transfer,
    target: Target,
    local: Option<Rc<Pinned>>,
    /// How many rails reach both buffers.
    rails: usize,
    /// The bytes given to the provider.
    posted: usize,
    /// The pieces that each rail holds.
    pieces: [usize; MAX_RAILS],
    failure: Option<Error>,
}

pub(crate) struct Remote {
    exposed: Slab<Rc<Pinned>>,
    copies: Slab<Copy>,
    pub cache: Cache,
    /// The copies with bytes to post.
    queue: VecDeque<usize>,
    /// The copy and the rail of each piece that the provider holds, by ticket.
    pieces: Slab<(usize, usize)>,
    max_pieces: usize,
}

impl Remote {
    pub fn new(max_pieces: usize) -> Self {
        let (exposed, copies, cache, queue, pieces) = Default::default();
        Self { exposed, copies, cache, queue, pieces, max_pieces }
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
    /// Registers a buffer on the first rail and, if it is long, on as many more as will have it.
    ///
    /// # Safety
    /// The memory is valid while the result is held.
    unsafe fn pin(&mut self, base: *mut u8, len: usize, access: u32) -> Option<Rc<Pinned>> {
        let bytes = base.addr()..base.addr() + len;
        let mut register = || {
            let endpoints = [&self.endpoint].into_iter().chain(self.spares.iter().filter(|_| len >= STRIPE_FROM));
            // SAFETY: by the contract, and the cache uses no registration whose pages have changed.
            let rails = endpoints.map_while(|it| unsafe { it.register(base, len, access, || self.seal.random()) }.ok());
            Some(Pinned { bytes: bytes.clone(), rails: rails.collect() }).filter(|pinned| !pinned.rails.is_empty())
        };
        // Over TCP a registration pins nothing.
        if self.endpoint.offer.is_tcp() {
            register().map(Rc::new)
        } else {
            self.remote.cache.get(bytes.clone(), access, register)
        }
    }

    /// # Safety
    /// As for [`rmpi_btl::Btl::expose`].
    pub unsafe fn expose(&mut self, base: *mut u8, len: usize, access: Direction) -> Option<Region> {
        let access = if access == Direction::Read { FI_REMOTE_READ } else { FI_REMOTE_WRITE };
        // SAFETY: the memory is valid until the region is withdrawn. Frames need none, so a failure is no error.
        let pinned = unsafe { self.pin(base, len, access) }?;
        let address = pinned.rails[0].address + (base.addr() - pinned.bytes.start) as u64;
        let key = Target::encode(address, pinned.rails.iter().map(|it| it.key()), self.endpoint.offer.key_bytes);
        Some(Region { key, handle: self.remote.exposed.insert(pinned) as u64 })
    }

    /// # Safety
    /// As for [`rmpi_btl::Btl::copy`].
    pub unsafe fn copy(&mut self, peer: Peer, transfer: Transfer) -> Result<Copied> {
        let Transfer { direction, local: base, len, key, .. } = transfer;
        if len == 0 {
            return Ok(Copied::Now);
        }
        let mut local = None;
        if self.endpoint.registers_local() {
            // SAFETY: the memory is valid until the transfer ends, which lets go of the registration.
            local = unsafe { self.pin(base, len, if direction == Direction::Read { FI_READ } else { FI_WRITE }) };
            if local.is_none() {
                return Ok(Copied::Refused);
            }
        }
        let link = self.links.reach(peer, &self.endpoint)?;
        let target = Target::decode(key, self.endpoint.offer.key_bytes);
        let rails = match target.rails.min(local.as_ref().map_or(MAX_RAILS, |local| local.rails.len())) {
            rails if rails > 1 && len >= STRIPE_FROM => rails.min(link.widen(&self.spares)?),
            _ => 1,
        };
        link.transfers += 1;
        let copy = Copy { peer, transfer, target, local, rails, posted: 0, pieces: [0; _], failure: None };
        self.remote.queue.push_back(self.remote.copies.insert(copy));
        self.post_copies()?;
        Ok(Copied::Later)
    }

    /// Posts pieces until the provider has no room. The copy that it refused goes to the back, lest a peer that is
    /// slow to connect hold up the others.
    pub fn post_copies(&mut self) -> Result<()> {
        while let Some(&index) = self.remote.queue.front().filter(|_| self.remote.refused()) {
            let Copy { rails, pieces, .. } = self.remote.copies[index];
            let mut order: [usize; MAX_RAILS] = std::array::from_fn(|rail| rail);
            order[..rails].sort_by_key(|&rail| pieces[rail]);
            let with_room = order[..rails].iter().filter(|&&rail| rails == 1 || pieces[rail] < STRIPES);
            if with_room.map(|&rail| self.post_piece(index, rail)).find(|it| *it != Ok(false)).transpose()?.is_none() {
                self.remote.queue.rotate_left(1);
                break;
            }
        }
        Ok(())
    }

    /// Offers `rail` the next piece of the copy at the head of the queue. A rail that is still connecting refuses it.
    fn post_piece(&mut self, index: usize, rail: usize) -> Result<bool> {
        let Remote { copies, queue, pieces, .. } = &mut self.remote;
        let copy = &mut copies[index];
        let Transfer { direction, local, offset, len, .. } = copy.transfer;
        let link = &self.links[copy.peer];
        let (endpoint, peer) = match rail {
            0 => (&self.endpoint, link.address),
            _ => (&self.spares[rail - 1], link.spare_addresses[rail - 1]),
        };
        let longest = if copy.rails == 1 { MAX_PIECE } else { STRIPE.min(len.div_ceil(copy.rails)) };
        let piece = Operation {
            base: local.wrapping_add(copy.posted),
            len: (len - copy.posted).min(longest).min(endpoint.offer.max_message),
            descriptor: copy.local.as_ref().map_or(null_mut(), |local| local.rails[rail].descriptor()),
            context: self.pool.context(Ticket::Copy(pieces.vacant_key())),
        };
        let target = (copy.target.address.wrapping_add((offset + copy.posted) as u64), copy.target.keys[rail]);
        // SAFETY: the caller of `copy` vouched for the memory, and the ticket is unused.
        if !unsafe { endpoint.copy(piece, direction, peer, target) }.map_err(|cause| link.blame(copy.peer, cause))? {
            return Ok(false);
        }
        pieces.insert((index, rail));
        copy.pieces[rail] += 1;
        copy.posted += piece.len;
        if copy.posted == len {
            queue.pop_front();
        }
        Ok(true)
    }

    pub fn piece_ended(&mut self, ticket: usize, outcome: Result<()>, sink: &mut impl Sink) {
        let Some((index, rail)) = self.remote.pieces.try_remove(ticket) else { return };
        let copy = &mut self.remote.copies[index];
        let link = &mut self.links[copy.peer];
        link.silence = 0;
        copy.pieces[rail] -= 1;
        if let Err(cause) = outcome {
            copy.failure.get_or_insert(link.blame(copy.peer, cause));
            copy.posted = copy.transfer.len;
            self.remote.queue.retain(|&queued| queued != index);
            self.failed = true;
        }
        if copy.pieces == [0; MAX_RAILS] && copy.posted == copy.transfer.len {
            link.transfers -= 1;
            let Copy { transfer, local, failure, .. } = self.remote.copies.remove(index);
            drop(local);
            sink.copied(transfer.token, failure.map_or(Ok(()), Err));
        }
    }
}
