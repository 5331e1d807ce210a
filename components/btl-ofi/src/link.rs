//! The state of the way to each peer, made on first use.

use std::collections::{BTreeMap, VecDeque};

use libfabric_sys::fi_addr_t;
use rmpi_base::{Error, Peer, Result, bail, error};
use rmpi_boot::Boot;
use rmpi_btl::Sink;

use crate::card::Card;
use crate::fabric::Endpoint;
use crate::wire::{self, Message};

/// The most bytes of one peer's messages that may wait for an earlier one.
const MAX_EARLY: usize = 256 << 20;

/// A send slot that the provider has not taken yet.
#[derive(Clone, Copy)]
pub(crate) struct Unsent {
    pub slot: usize,
    pub len: usize,
}

#[derive(Default)]
pub(crate) struct Link {
    pub address: fi_addr_t,
    /// Its further rails as published, and as many of them as have been resolved.
    spare_names: Vec<Vec<u8>>,
    pub spare_addresses: Vec<fi_addr_t>,
    place: String,
    /// A message has got through, so no later one waits for the connection.
    pub connected: bool,
    /// Oldest first. The last may still take frames.
    pub unsent: VecDeque<Unsent>,
    /// The sequence number of the first of them.
    pub next_out: u32,
    /// The send slots in use, posted or not.
    pub slots: usize,
    /// The transfers that have not ended.
    pub transfers: usize,
    /// The poll after which the last frame was sent.
    pub round: u64,
    /// The watchdog's visits since the last sign of life.
    pub silence: u32,
    /// The peer has said goodbye, and wants nothing more.
    pub left: bool,
    next_in: u32,
    early: BTreeMap<u32, Vec<u8>>,
    early_bytes: usize,
}

impl Link {
    /// Hands the frames of `message` to `sink` in their turn, with those that waited for them.
    #[inline]
    pub fn accept(&mut self, message: Message<'_>, sink: &mut impl Sink) -> Result<()> {
        if message.sequence != self.next_in {
            return self.keep(message);
        }
        self.silence = 0;
        self.deliver(message.from, message.contents, sink);
        while let Some(contents) = self.early.remove(&self.next_in) {
            self.early_bytes -= contents.len();
            self.deliver(message.from, &contents, sink);
        }
        Ok(())
    }

    #[inline]
    fn deliver(&mut self, from: Peer, contents: &[u8], sink: &mut impl Sink) {
        self.next_in = self.next_in.wrapping_add(1);
        self.left |= contents.is_empty();
        wire::frames(contents).for_each(|(header, body)| sink.frame(from, header, body));
    }

    /// Copies a message that overtook another, so that its slot can receive that one. Drops a replay.
    fn keep(&mut self, Message { from, sequence, contents }: Message<'_>) -> Result<()> {
        if sequence.wrapping_sub(self.next_in).cast_signed() < 0 || self.early.contains_key(&sequence) {
            return Ok(());
        }
        self.early_bytes += contents.len();
        if self.early_bytes > MAX_EARLY {
            return Err(self.blame(from, error!(Other, "a message was lost")));
        }
        self.early.insert(sequence, contents.to_vec());
        Ok(())
    }

    /// Pairs the peer's further rails with `spares`, in order. Returns the number of rails in all.
    pub fn widen(&mut self, spares: &[Endpoint]) -> Result<usize> {
        for (spare, name) in spares.iter().zip(&self.spare_names).skip(self.spare_addresses.len()) {
            // SAFETY: a rank of this job published the address, and all its rails have the terms of the first.
            self.spare_addresses.push(unsafe { spare.resolve(name) }?);
        }
        Ok(1 + self.spare_addresses.len())
    }

    /// Whether this process waits for the peer.
    pub fn busy(&self) -> bool {
        self.transfers > 0 || self.slots > 0 && !self.left
    }

    /// Puts the name of the peer on an error.
    pub fn blame(&self, peer: Peer, cause: Error) -> Error {
        cause.context(format_args!("the connection to rank {peer} on {} failed", self.place))
    }
}

/// All links of an endpoint.
pub(crate) struct Links {
    boot: &'static dyn Boot,
    lane: usize,
    own: Card,
    by_peer: Vec<Option<Box<Link>>>,
    /// The peers that have a link.
    pub known: Vec<Peer>,
}

impl Links {
    /// Publishes `own`.
    pub fn new(boot: &'static dyn Boot, lane: usize, own: Card) -> Result<Self> {
        boot.publish(&Card::key(lane), &own.encode())?;
        let by_peer = std::iter::repeat_with(|| None).take(boot.job().size()).collect();
        Ok(Self { boot, lane, own, by_peer, known: Vec::new() })
    }

    /// The link to `peer`, made now if need be.
    #[inline]
    pub fn reach(&mut self, peer: Peer, endpoint: &Endpoint) -> Result<&mut Link> {
        if !matches!(self.by_peer.get(peer.index()), Some(Some(_))) {
            self.make(peer, endpoint).map_err(|cause| cause.context(format_args!("ofi cannot reach rank {peer}")))?;
        }
        Ok(&mut self[peer])
    }

    #[cold]
    fn make(&mut self, peer: Peer, endpoint: &Endpoint) -> Result<()> {
        if peer.index() >= self.by_peer.len() {
            bail!(Rank, "the job has {} ranks", self.by_peer.len());
        }
        let Some(card) = self.boot.lookup(peer, &Card::key(self.lane))? else {
            bail!(Other, "it has published no address; give all ranks the same btl list and thread level");
        };
        let Card { terms, place, mut addresses } = Card::decode(&card)?;
        if terms != self.own.terms {
            bail!(
                Other,
                "on {place} it uses {terms}, but this rank uses {}; make them agree, for example with --mca \
                 btl_ofi_provider_include NAME",
                self.own.terms
            );
        }
        // SAFETY: a rank of this job published the address, under the same terms.
        let address = unsafe { endpoint.resolve(&addresses.remove(0)) }?;
        self.by_peer[peer.index()] = Some(Box::new(Link { address, spare_names: addresses, place, ..Link::default() }));
        self.known.push(peer);
        Ok(())
    }
}

impl std::ops::Index<Peer> for Links {
    type Output = Link;

    #[inline]
    fn index(&self, peer: Peer) -> &Link {
        self.by_peer[peer.index()].as_deref().expect("the peer was reached before")
    }
}

impl std::ops::IndexMut<Peer> for Links {
    #[inline]
    fn index_mut(&mut self, peer: Peer) -> &mut Link {
        self.by_peer[peer.index()].as_deref_mut().expect("the peer was reached before")
    }
}
