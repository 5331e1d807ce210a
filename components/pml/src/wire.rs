//! The frames of the protocol.
//!
//! A message that fits one frame is a [`Kind::Eager`]. Any other starts with an [`Offer`]. Its data then either follows
//! at once, or waits for the receive: the receiver reads it, or asks for a range with a [`Clear`], or both.

use bytemuck::{Pod, Zeroable};
use rmpi_btl::{Body, Header, Key};
use rmpi_datatype::Buffer;

/// What a frame is, and what its two header words hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The envelope. The body is the whole message.
    Eager,
    /// The envelope. The body is an [`Offer`].
    Offer,
    /// Nothing. The body continues the last offer that had [`Offer::FOLLOWS`].
    More,
    /// The send and the receive. The body is a [`Clear`].
    Clear,
    /// The receive and an offset into it. The body is data.
    Data,
    /// The receive and the number of bytes that the sender has written into it.
    Written,
    /// The send, of which the receiver needs no more.
    Taken,
    /// The number of bytes that the sender may again send unasked.
    Credit,
    /// The send, which should be dropped if no receive has matched it.
    Cancel,
    /// The send, which has been dropped.
    Cancelled,
}

impl Kind {
    #[inline]
    pub fn of(header: Header) -> Option<Kind> {
        use Kind::*;
        [Eager, Offer, More, Clear, Data, Written, Taken, Credit, Cancel, Cancelled]
            .get(usize::from(header.kind))
            .copied()
    }

    #[inline]
    pub fn header(self, words: [u64; 2]) -> Header {
        Header { kind: self as u8, words }
    }
}

/// Announces a message.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Offer {
    pub len: u64,
    pub send: u32,
    pub flags: u32,
    pub key: [u64; 3],
}

impl Offer {
    /// The data follows unasked.
    pub const FOLLOWS: u32 = 1;
    /// Though the data follows, the sender waits for [`Kind::Taken`].
    pub const SYNCHRONOUS: u32 = 2;
    /// `key` reaches the data.
    pub const EXPOSED: u32 = 4;
    /// The sender polls until the send completes.
    pub const WAITS: u32 = 8;

    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    pub fn key(&self) -> Option<Key> {
        self.has(Self::EXPOSED).then_some(Key(self.key))
    }
}

/// Asks the sender for a range of its message.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Clear {
    pub start: u64,
    pub end: u64,
    pub key: [u64; 3],
}

/// Set beside the receive's id in a [`Kind::Clear`] header: `key` reaches the receive buffer, and [`Kind::Taken`]
/// will follow. Without it, the frame also stands for `Taken`.
pub(crate) const CLEAR_EXPOSED: u64 = 1 << 32;

/// A range of a buffer, as the body of a frame.
pub(crate) struct Piece<'a> {
    pub buffer: &'a Buffer,
    pub offset: usize,
    pub len: usize,
}

impl Body for Piece<'_> {
    #[inline]
    fn size(&self) -> usize {
        self.len
    }

    #[inline]
    fn contiguous(&self) -> Option<*const u8> {
        self.buffer.contiguous().map(|base| base.wrapping_add(self.offset).cast_const())
    }

    #[inline]
    unsafe fn pack(&self, to: *mut u8) {
        // SAFETY: a piece lies within its buffer, and the caller gives room for it.
        unsafe { self.buffer.pack(self.offset, to, self.len) }
    }
}

/// A body in one piece. Unlike a slice, it may be null while empty, and uninitialised.
pub(crate) struct Bytes(pub *const u8, pub usize);

impl Body for Bytes {
    #[inline(always)]
    fn size(&self) -> usize {
        self.1
    }

    #[inline(always)]
    fn contiguous(&self) -> Option<*const u8> {
        Some(self.0)
    }

    #[inline(always)]
    unsafe fn pack(&self, to: *mut u8) {
        // SAFETY: the bytes are those of a buffer, and the caller gives room for them.
        unsafe { rmpi_base::copy(self.0, to, self.1) }
    }
}
