//! The format of a fabric message: an envelope, then frames, each padded to eight bytes. No frame means goodbye.
//!
//! The envelope's tag is a keyed hash of sender, receiver, lane, sequence number and length. It keeps out whoever does
//! not know the job's secret, but not someone who can alter packets on the wire.

use std::hash::Hasher;

use bytemuck::{Pod, Zeroable};
use rmpi_base::Peer;
use rmpi_btl::{Body, Header, Key};
use siphasher::sip::SipHasher24;

/// Ranks of different versions refuse each other.
pub(crate) const VERSION: u32 = 2;
/// The most devices that one lane uses.
pub(crate) const MAX_RAILS: usize = 4;
pub(crate) const ENVELOPE: usize = size_of::<Envelope>();
const PREAMBLE: usize = size_of::<Preamble>();

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Envelope {
    tag: u64,
    from: u32,
    sequence: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Preamble {
    words: [u64; 2],
    len: u32,
    kind: u32,
}

/// The bytes that a frame with a body of `len` takes.
#[inline]
pub(crate) const fn footprint(len: usize) -> usize {
    PREAMBLE + len.next_multiple_of(8)
}

/// Where a body starts within its frame.
pub(crate) const BODY: usize = PREAMBLE;

/// Writes a frame to `room`, which is as long as its [`footprint`].
#[inline]
pub(crate) fn write_frame(room: &mut [u8], header: Header, body: &impl Body) {
    let len = body.size();
    let (preamble, rest) = room.split_at_mut(PREAMBLE);
    let (contents, padding) = rest.split_at_mut(len);
    let fields = Preamble { words: header.words, len: len as u32, kind: header.kind.into() };
    preamble.copy_from_slice(bytemuck::bytes_of(&fields));
    // SAFETY: `contents` is as long as the body.
    unsafe { body.pack(contents.as_mut_ptr()) };
    if !padding.is_empty() {
        padding.fill(0);
    }
}

/// The frames of a message's contents, up to the first that does not fit.
#[inline]
pub(crate) fn frames(mut contents: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    std::iter::from_fn(move || {
        let Preamble { words, len, kind } = bytemuck::pod_read_unaligned(contents.get(..PREAMBLE)?);
        let frame;
        (frame, contents) = contents.split_at_checked(footprint(len as usize))?;
        Some((Header { kind: kind.try_into().ok()?, words }, &frame[PREAMBLE..][..len as usize]))
    })
}

/// An exposed region as a peer reaches it. In a [`Key`], the address is followed by four short keys or two long ones,
/// with all bits set for a rail that is not used.
pub(crate) struct Target {
    pub address: u64,
    pub keys: [u64; MAX_RAILS],
    pub rails: usize,
}

impl Target {
    /// How many keys of `key_bytes` fit.
    pub fn max_rails(key_bytes: usize) -> usize {
        if (1..=4).contains(&key_bytes) { MAX_RAILS } else { 2 }
    }

    pub fn encode(address: u64, keys: impl DoubleEndedIterator<Item = u64>, key_bytes: usize) -> Key {
        let bits = 128 / Self::max_rails(key_bytes);
        let packed = keys.rfold(u128::MAX, |packed, key| packed << bits | u128::from(key));
        Key([address, packed as u64, (packed >> 64) as u64])
    }

    pub fn decode(Key([address, low, high]): Key, key_bytes: usize) -> Self {
        let room = Self::max_rails(key_bytes);
        let (packed, unused) = (u128::from(high) << 64 | u128::from(low), u64::MAX >> (64 - 128 / room));
        let keys = std::array::from_fn(|rail| (packed >> (rail % room * 128 / room)) as u64 & unused);
        Self { address, keys, rails: 1 + keys[1..room].iter().take_while(|&&key| key != unused).count() }
    }
}

/// A message from a rank of this job.
pub(crate) struct Message<'a> {
    pub from: Peer,
    pub sequence: u32,
    pub contents: &'a [u8],
}

/// Makes and checks the envelopes of one endpoint.
pub(crate) struct Seal {
    keyed: SipHasher24,
    me: Peer,
    drawn: u64,
}

impl Seal {
    pub fn new(secret: &[u8; 16], me: Peer, lane: usize) -> Self {
        let mut keyed = SipHasher24::new_with_key(secret);
        keyed.write_u64(lane as u64);
        Self { keyed, me, drawn: 0 }
    }

    #[inline]
    fn hash(&self, words: [u64; 2]) -> u64 {
        let mut hasher = self.keyed;
        words.into_iter().for_each(|word| hasher.write_u64(word));
        hasher.finish()
    }

    #[inline]
    fn tag(&self, from: Peer, to: Peer, sequence: u32, len: usize) -> u64 {
        self.hash([u64::from(from.0) << 32 | u64::from(to.0), u64::from(sequence) << 32 | len as u64])
    }

    /// A number that outsiders cannot guess. No rank is `u32::MAX`, so it is never a message's tag.
    pub fn random(&mut self) -> u64 {
        self.drawn += 1;
        self.hash([u64::MAX << 32 | u64::from(self.me.0), self.drawn])
    }

    /// Fills in the envelope at the start of `message`.
    #[inline]
    pub fn close(&self, message: &mut [u8], to: Peer, sequence: u32) {
        let envelope = Envelope { tag: self.tag(self.me, to, sequence, message.len()), from: self.me.0, sequence };
        message[..ENVELOPE].copy_from_slice(bytemuck::bytes_of(&envelope));
    }

    /// `None` for what is stray, cut short or meant for another endpoint.
    #[inline]
    pub fn open<'a>(&self, message: &'a [u8]) -> Option<Message<'a>> {
        let (envelope, contents) = message.split_at_checked(ENVELOPE)?;
        let Envelope { tag, from, sequence } = bytemuck::pod_read_unaligned(envelope);
        let from = Peer(from);
        (tag == self.tag(from, self.me, sequence, message.len())).then_some(Message { from, sequence, contents })
    }
}
