//! Gathers a burst of small frames, and sends them as one.
//!
//! Between dies, each frame with a body of its own stalls its writer for a whole transfer, and one of 16 KiB costs
//! hardly more. So a writer in a burst appends its frames to a batch, in lines that stay in its own cache, and flushes
//! that as one frame. The batch is in the channel's memory too: a reader that tires of waiting takes the frames from
//! there, so none depends on the writer calling again. All that is in the batch comes after all that is in the ring.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rmpi_btl::{Body, Header};
use rmpi_shm::copy::prefetch;

use super::{BODY_AT, Channel, LINE, Mark, Memory, READ_AHEAD, Visitor};

/// The words of a batch's state: the bytes written, the bytes that the reader took, and a lock that a side holds to
/// take or to flush. Neither side ever waits for the lock.
const END: usize = 0;
const TAKEN: usize = 8;
const LOCK: usize = 16;

#[inline(always)]
fn footprint(len: usize) -> usize {
    BODY_AT + len.next_multiple_of(8)
}

impl<M: Memory> Channel<M> {
    /// The bytes that [`Channel::flush`] has yet to send.
    #[inline(always)]
    pub fn batched(&self) -> usize {
        self.batched
    }

    /// Whether a frame with this body fits into the batch.
    #[inline(always)]
    pub fn can_append(&self, len: usize) -> bool {
        self.batched + footprint(len) <= self.geometry.longest
    }

    /// Adds a frame to the batch, if [`Channel::can_append`] allows.
    #[inline(always)]
    pub fn append(&mut self, header: Header, body: impl Body) {
        let (frame, len) = (self.outward.batch + self.batched, body.size());
        assert!(self.can_append(len));
        self.put_header(frame, header.words);
        // SAFETY: the place is within the batch and behind its end, so the other side does not read it.
        unsafe {
            self.memory.write(frame, 8).cast::<u64>().write(Mark::new(header.kind, len).0);
            body.pack(self.memory.write(frame + BODY_AT, len));
        }
        self.batched += footprint(len);
        self.memory.store(self.outward.batch_state + END, self.batched as u64, Release);
    }

    /// Sends what the reader has not taken of the batch. Returns `false` if that has to wait.
    #[inline(never)]
    pub fn flush(&mut self) -> bool {
        let state = self.outward.batch_state;
        if !self.memory.try_lock(state + LOCK) {
            self.ask_for_ring();
            return false;
        }
        let taken = self.memory.load(state + TAKEN, Relaxed) as usize;
        let len = self.batched - taken;
        // SAFETY: this side wrote the range, and the batch stays as it is until the call returns.
        let rest = unsafe { std::slice::from_raw_parts(self.memory.read(self.outward.batch + taken, len), len) };
        let flushed = len == 0 || self.put(Mark(Mark::new(0, len).0 | Mark::BATCH), [0; 2], rest);
        if flushed {
            self.batched = 0;
            self.memory.store(state + END, 0, Relaxed);
            self.memory.store(state + TAKEN, 0, Relaxed);
        }
        self.memory.store(state + LOCK, 0, Release);
        flushed
    }

    /// Whether the other side's batch seems to hold frames.
    #[inline(always)]
    pub fn has_batch(&self) -> bool {
        let state = self.inward.batch_state;
        self.memory.load(state + END, Relaxed) != self.memory.load(state + TAKEN, Relaxed)
    }

    /// Takes the frames out of the other side's batch, unless any come before them. Returns whether it did.
    #[inline(never)]
    pub fn read_batch(&mut self, visitor: &mut impl Visitor) -> bool {
        let state = self.inward.batch_state;
        if !self.memory.try_lock(state + LOCK) {
            return false;
        }
        let (taken, end) = (self.memory.load(state + TAKEN, Relaxed), self.memory.load(state + END, Acquire));
        let takes = taken < end && !self.has_frame();
        if takes {
            self.deliver_batch(self.inward.batch + taken as usize..self.inward.batch + end as usize, visitor);
            self.memory.store(state + TAKEN, end, Relaxed);
        }
        self.memory.store(state + LOCK, 0, Release);
        takes
    }

    #[inline(never)]
    pub(super) fn deliver_batch(&self, Range { mut start, end }: Range<usize>, visitor: &mut impl Visitor) {
        while start < end {
            let frame = self.memory.read(start, 8);
            // SAFETY: a frame starts here, and has been published.
            let mark = Mark(unsafe { frame.cast::<u64>().read() });
            let mut ahead = READ_AHEAD;
            while ahead < (READ_AHEAD + footprint(mark.len())).min(end - start) {
                prefetch(frame.wrapping_add(ahead));
                ahead += LINE;
            }
            self.deliver(start, mark, start + BODY_AT, visitor);
            start += footprint(mark.len());
        }
    }
}
