//! Copies that go straight between two processes' memory.

/// Tells a peer's transport how to reach an exposed region. The layer above carries it unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub [u64; 3]);

/// Memory that a peer may copy from or to.
#[derive(Debug)]
pub struct Region {
    /// What the peer needs.
    pub key: Key,
    /// The transport's own name for the exposure.
    pub handle: u64,
}

/// Which way a copy goes, seen from the process that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the exposed region to local memory.
    Read,
    /// From local memory to the exposed region.
    Write,
}

/// How a large message should travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The sender streams it in frames.
    Frames,
    /// The receiver reads it.
    Read,
    /// The receiver reads this many bytes from the start while the sender writes the rest.
    Split(usize),
}

/// One copy of any length; the transport cuts it up as it must.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// Which way the bytes go.
    pub direction: Direction,
    /// The first local byte.
    pub local: *mut u8,
    /// The peer's region.
    pub key: Key,
    /// The first byte within that region.
    pub offset: usize,
    /// The number of bytes.
    pub len: usize,
    /// Comes back in [`crate::Sink::copied`].
    pub token: u64,
}

/// What became of a [`Transfer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Copied {
    /// It has ended.
    Now,
    /// It is under way or queued.
    Later,
    /// The system does not allow it. The data must go in frames.
    Refused,
}
