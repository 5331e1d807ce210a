//! A lock-free channel between two processes: a ring of frames in each direction, and one line that both share.
//!
//! A frame takes one cache line, which holds its mark, its header and a body of up to [`INLINE`] bytes. A longer body
//! goes into a second ring of bytes, at a place that both sides compute alike. The reader publishes how far it has
//! come, and the writer looks at that only when a ring seems full.
//!
//! The shared line is a baton. Its holder may put a frame there instead of into the ring, which passes it to the
//! other side. A reply then goes into the line that the replier has just read and already has in its cache, which
//! saves one of the two line transfers of a hop.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use rmpi_btl::{Body, Header};

const LINE: usize = 64;
/// Keeps apart what different sides write, even from processors that fetch lines in pairs.
const APART: usize = 128;
const HEADER_AT: usize = 8;
const INLINE_AT: usize = 24;
/// The longest body that shares the line of its header.
pub(crate) const INLINE: usize = LINE - INLINE_AT;

/// The channel's memory, all zero at first. Tests put a model in its place.
pub(crate) trait Memory {
    fn load(&self, at: usize, order: Ordering) -> u64;
    fn store(&self, at: usize, value: u64, order: Ordering);
    fn read(&self, at: usize, len: usize) -> *const u8;
    fn write(&self, at: usize, len: usize) -> *mut u8;
}

/// The sizes of one direction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    /// A power of two, below 2^15.
    pub slots: u32,
    /// A power of two, below 2^31, and at least twice the longest body.
    pub bytes: u32,
    /// The distance between the directions: at least [`Geometry::used`].
    pub stride: usize,
}

impl Geometry {
    /// Each direction holds its byte ring, its slots, the reader's position and, in the first, the baton.
    pub fn used(slots: u32, bytes: u32) -> usize {
        bytes as usize + slots as usize * LINE + 2 * APART
    }

    #[inline]
    fn slot(self, count: u32) -> usize {
        self.bytes as usize + (count & (self.slots - 1)) as usize * LINE
    }

    #[inline]
    fn position(self) -> usize {
        self.bytes as usize + self.slots as usize * LINE
    }

    /// Where a body goes when `count` bytes have passed, and the count after it. It never wraps.
    #[inline]
    fn place(self, count: u32, len: usize) -> (usize, u32) {
        let len = len.next_multiple_of(LINE) as u32;
        let at = count & (self.bytes - 1);
        if at + len <= self.bytes {
            (at as usize, count.wrapping_add(len))
        } else {
            (0, count.wrapping_add(self.bytes - at + len))
        }
    }
}

/// How many slots and bytes have passed.
#[derive(Clone, Copy, Default, PartialEq)]
struct Position {
    slots: u32,
    bytes: u32,
}

/// The first word of a frame's line. The stamp tells a new frame from what the line held before.
#[inline]
fn mark(stamp: u32, len: usize, kind: u8) -> u64 {
    u64::from(stamp) << 32 | (len as u64) << 8 | u64::from(kind)
}

/// The baton's stamp names its pass, and the place in the ring's order where its frame belongs.
#[inline]
fn baton_stamp(pass: u16, slots: u32) -> u32 {
    u32::from(pass) << 16 | slots & 0xffff
}

/// One side of a channel.
pub(crate) struct Channel<M> {
    memory: M,
    geometry: Geometry,
    /// Where the two directions start.
    outward: usize,
    inward: usize,
    baton: usize,
    /// How often the baton has been passed.
    passes: u16,
    holds_baton: bool,
    written: Position,
    /// The other side's position when this side last looked.
    freed: Position,
    read: Position,
}

impl<M: Memory> Channel<M> {
    /// Side 0 reads the first direction, and side 1 the second.
    pub fn new(memory: M, geometry: Geometry, side: usize) -> Self {
        let (inward, outward) = (side * geometry.stride, (1 - side) * geometry.stride);
        let (baton, zero) = (geometry.position() + APART, Position::default());
        Self {
            memory,
            geometry,
            outward,
            inward,
            baton,
            passes: 0,
            holds_baton: side == 0,
            written: zero,
            freed: zero,
            read: zero,
        }
    }

    /// Writes a frame. Returns `false`, with the body unread, if there is no room.
    #[inline(always)]
    pub fn write(&mut self, header: Header, body: impl Body) -> bool {
        let (len, geometry) = (body.size(), self.geometry);
        let mut next =
            Position { slots: self.written.slots.wrapping_add(u32::from(!self.holds_baton)), ..self.written };
        let (line, stamp) = if self.holds_baton {
            (self.baton, baton_stamp(self.passes.wrapping_add(1), next.slots))
        } else {
            (self.outward + geometry.slot(self.written.slots), next.slots)
        };
        let mut body_at = line + INLINE_AT;
        if len > INLINE {
            let at;
            (at, next.bytes) = geometry.place(next.bytes, len);
            body_at = self.outward + at;
        }
        if !self.fits(next) && !self.look_for_room(next) {
            return false;
        }
        // SAFETY: the other side has freed both places, and reads neither before it sees the mark.
        unsafe {
            let to = self.memory.write(body_at, len);
            match body.contiguous() {
                Some(from) if len > INLINE => rmpi_shm::copy::overwrite(from, to, len),
                _ => body.pack(to),
            }
            self.memory.write(line + HEADER_AT, size_of::<[u64; 2]>()).cast::<[u64; 2]>().write(header.words);
        }
        self.memory.store(line, mark(stamp, len, header.kind), Release);
        self.passes = self.passes.wrapping_add(u16::from(self.holds_baton));
        (self.written, self.holds_baton) = (next, false);
        true
    }

    #[inline]
    fn fits(&self, next: Position) -> bool {
        next.slots.wrapping_sub(self.freed.slots) <= self.geometry.slots
            && next.bytes.wrapping_sub(self.freed.bytes) <= self.geometry.bytes
    }

    /// Without room, leaves word that this side waits for some.
    #[inline(never)]
    fn look_for_room(&mut self, next: Position) -> bool {
        let at = self.outward + self.geometry.position();
        let word = self.memory.load(at, Acquire);
        self.freed = Position { slots: (word >> 32) as u32, bytes: word as u32 };
        let fits = self.fits(next);
        if !fits && self.memory.load(at + 8, Relaxed) == 0 {
            self.memory.store(at + 8, 1, Relaxed);
        }
        fits
    }

    /// The line and the mark of the next frame, if there is one.
    #[inline(always)]
    fn next(&self) -> Option<(usize, u64)> {
        // The slot comes first: once it is visible, so is any baton frame that was written before it.
        let slot = self.inward + self.geometry.slot(self.read.slots);
        let in_slot = self.memory.load(slot, Acquire);
        if !self.holds_baton {
            let in_baton = self.memory.load(self.baton, Acquire);
            if (in_baton >> 32) as u32 == baton_stamp(self.passes.wrapping_add(1), self.read.slots) {
                return Some((self.baton, in_baton));
            }
        }
        ((in_slot >> 32) as u32 == self.read.slots.wrapping_add(1)).then_some((slot, in_slot))
    }

    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        self.next().is_some()
    }

    /// Hands the next frame to `visit`, if there is one. Its room stays taken until [`Channel::release`].
    #[inline(always)]
    pub fn read(&mut self, visit: impl FnOnce(Header, &[u8])) -> bool {
        let Some((line, mark)) = self.next() else { return false };
        let len = ((mark as u32) >> 8) as usize;
        let mut body_at = line + INLINE_AT;
        if len > INLINE {
            let at;
            (at, self.read.bytes) = self.geometry.place(self.read.bytes, len);
            body_at = self.inward + at;
        }
        if line == self.baton {
            (self.passes, self.holds_baton) = (self.passes.wrapping_add(1), true);
        } else {
            self.read.slots = self.read.slots.wrapping_add(1);
        }
        // SAFETY: the mark was seen, and the other side leaves both places alone until they are released.
        let (words, body) = unsafe {
            let words = self.memory.read(line + HEADER_AT, size_of::<[u64; 2]>()).cast::<[u64; 2]>().read();
            (words, std::slice::from_raw_parts(self.memory.read(body_at, len), len))
        };
        visit(Header { kind: mark as u8, words }, body);
        true
    }

    /// Frees the room of all frames read. Returns whether the other side has been waiting for room.
    #[inline(always)]
    pub fn release(&mut self) -> bool {
        let at = self.inward + self.geometry.position();
        self.memory.store(at, u64::from(self.read.slots) << 32 | u64::from(self.read.bytes), Release);
        let waits = self.memory.load(at + 8, Relaxed) != 0;
        if waits {
            self.memory.store(at + 8, 0, Relaxed);
        }
        waits
    }
}

#[cfg(test)]
mod tests;
