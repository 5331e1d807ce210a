//! The vocabulary of the point-to-point messaging layer (pml): what addresses a message, and what a receive reports.
//!
//! This crate names no component and calls nothing.

use rmpi_base::{ContextId, Error, Rank, Tag};

/// What a message is matched by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Envelope(u64, u64);

impl Envelope {
    /// The envelope of a message from `source`, which is the sender's rank in its own group.
    #[inline]
    pub fn new(context: ContextId, source: Rank, tag: Tag) -> Self {
        Self(context.0, u64::from(source.0) << 32 | u64::from(tag.0))
    }

    /// The envelope that [`Envelope::words`] gave.
    #[inline]
    pub fn from_words(words: [u64; 2]) -> Self {
        Self(words[0], words[1])
    }

    /// The envelope as it travels.
    #[inline]
    pub fn words(self) -> [u64; 2] {
        [self.0, self.1]
    }

    /// The communicator's context.
    #[inline]
    pub fn context(self) -> ContextId {
        ContextId(self.0)
    }

    /// The sender's rank.
    #[inline]
    pub fn source(self) -> Rank {
        Rank((self.1 >> 32) as u32)
    }

    /// The tag.
    #[inline]
    pub fn tag(self) -> Tag {
        Tag(self.1 as u32)
    }

    /// The pattern of the given shape that matches this envelope.
    #[inline]
    pub fn pattern(self, shape: Shape) -> Pattern {
        const MASKS: [u64; Shape::COUNT] = [0, ANY as u64, (ANY as u64) << 32, u64::MAX];
        Pattern(self.0, self.1 | MASKS[shape.index()])
    }
}

const ANY: u32 = u32::MAX;

/// The envelopes that a receive or a probe accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pattern(u64, u64);

impl Pattern {
    /// `None` is a wildcard.
    #[inline]
    pub fn new(context: ContextId, source: Option<Rank>, tag: Option<Tag>) -> Self {
        Envelope::new(context, source.unwrap_or(Rank(ANY)), tag.unwrap_or(Tag(ANY))).pattern(Shape::EXACT)
    }

    /// The source, unless it is a wildcard.
    pub fn source(self) -> Option<Rank> {
        Some(Envelope(self.0, self.1).source()).filter(|source| source.0 != ANY)
    }

    /// The tag, unless it is a wildcard.
    pub fn tag(self) -> Option<Tag> {
        Some(Envelope(self.0, self.1).tag()).filter(|tag| tag.0 != ANY)
    }

    /// Which fields are wildcards.
    #[inline]
    pub fn shape(self) -> Shape {
        let fields = Envelope(self.0, self.1);
        Shape(u8::from(fields.tag().0 == ANY) | u8::from(fields.source().0 == ANY) << 1)
    }

    /// Whether a message with this envelope is accepted.
    #[inline]
    pub fn matches(self, envelope: Envelope) -> bool {
        envelope.pattern(Shape::EXACT) == self || envelope.pattern(self.shape()) == self
    }

    /// The pattern as numbers, for hashing.
    #[inline]
    pub fn words(self) -> [u64; 2] {
        [self.0, self.1]
    }
}

/// One of the four combinations of wildcards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape(u8);

impl Shape {
    /// How many there are.
    pub const COUNT: usize = 4;
    /// No wildcard.
    pub const EXACT: Shape = Shape(0);
    /// All of them.
    pub const ALL: [Shape; Self::COUNT] = [Shape(0), Shape(1), Shape(2), Shape(3)];

    /// The position in [`Shape::ALL`].
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0) % Self::COUNT
    }
}

/// When a send may complete. A ready send is a standard one, and a buffered send is a standard send of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As soon as the buffer may be reused.
    Standard,
    /// Not before a receive has matched it.
    Synchronous,
}

/// What the caller does after it starts a send. It guides speed, never meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// It polls until the send completes, so it can help to copy.
    Waits,
    /// It may start more operations or compute.
    GoesOn,
    /// The same, and it is likely to send more to this peer.
    SendsMore,
}

/// A message as a receive or a probe sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arrival {
    /// The sender's rank.
    pub source: Rank,
    /// The tag.
    pub tag: Tag,
    /// The bytes received, or waiting to be.
    pub len: usize,
}

/// How a send or a receive ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The send buffer is free again.
    Sent,
    /// The message is in the buffer.
    Received(Arrival),
    /// The buffer holds as much of the message as fits.
    Truncated(Arrival, Error),
    /// Nothing was sent or received.
    Cancelled,
    /// It was no message but an operation of the owner's, which moved this many bytes or failed.
    Ended(Result<usize, Error>),
}
