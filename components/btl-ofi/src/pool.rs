//! The memory that the provider works in: message slots, and a context for each operation.

use std::ffi::c_void;
use std::ptr::null_mut;

use libfabric_sys::{FI_RECV, FI_SEND, fi_context2};
use memmap2::{Advice, MmapMut, MmapRaw, UncheckedAdvice};
use rmpi_base::{Result, error};

use crate::fabric::{Endpoint, Operation, Registration};
use crate::wire::Seal;

const CONTEXT: usize = size_of::<fi_context2>();

/// The sizes of a pool.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// The bytes of one slot: the longest fabric message.
    pub slot: usize,
    pub receives: usize,
    pub sends: usize,
    /// The reads and writes under way at a time.
    pub copies: usize,
}

impl Shape {
    pub fn operations(&self) -> usize {
        self.receives + self.sends + self.copies
    }
}

/// An operation's place in the pool, numbered within its kind.
#[derive(Clone, Copy)]
pub(crate) enum Ticket {
    Receive(usize),
    Send(usize),
    Copy(usize),
}

/// One mapping: the contexts, then the receive slots, then the send slots. Pages cost memory once touched or pinned.
pub(crate) struct Pool {
    pub shape: Shape,
    memory: MmapRaw,
    descriptor: *mut c_void,
    is_pinned: bool,
}

impl Pool {
    /// A pool, and its registration if the provider needs one.
    ///
    /// # Safety
    /// The registration is dropped before the pool and the endpoint.
    pub unsafe fn new(shape: Shape, endpoint: &Endpoint, seal: &mut Seal) -> Result<(Self, Option<Registration>)> {
        let len = shape.operations() * CONTEXT + (shape.receives + shape.sends) * shape.slot.next_multiple_of(64);
        let memory = MmapMut::map_anon(len).map_err(|cause| error!(NoMem, "no memory for buffers: {cause}"))?;
        // After a fork, copy-on-write must not move pages under the device. Huge pages would make a short message cost
        // megabytes. Neither hint is vital where the kernel lacks it.
        let _ = memory.advise(Advice::DontFork);
        let _ = memory.advise(Advice::NoHugePage);
        let memory = MmapRaw::from(memory);
        // SAFETY: by the contract.
        let register = || unsafe { endpoint.register(memory.as_mut_ptr(), len, FI_SEND | FI_RECV, || seal.random()) };
        let registration = endpoint.registers_local().then(register).transpose().map_err(|cause| {
            error!(NoMem, "{cause}; {} KiB must be locked in memory, so check `ulimit -l`", len >> 10)
        })?;
        let descriptor = registration.as_ref().map_or(null_mut(), Registration::descriptor);
        Ok((
            Self { shape, memory, descriptor, is_pinned: registration.is_some() || !endpoint.offer.is_tcp() },
            registration,
        ))
    }

    #[inline]
    fn index(&self, ticket: Ticket) -> usize {
        match ticket {
            Ticket::Receive(index) => index,
            Ticket::Send(index) => self.shape.receives + index,
            Ticket::Copy(index) => self.shape.receives + self.shape.sends + index,
        }
    }

    #[inline]
    pub fn context(&self, ticket: Ticket) -> *mut fi_context2 {
        self.memory.as_mut_ptr().wrapping_add(self.index(ticket) * CONTEXT).cast()
    }

    /// The ticket whose context this is, if any.
    #[inline]
    pub fn ticket(&self, context: *mut fi_context2) -> Option<Ticket> {
        let Shape { receives, sends, .. } = self.shape;
        match context.addr().wrapping_sub(self.memory.as_ptr().addr()) / CONTEXT {
            index if index < receives => Some(Ticket::Receive(index)),
            index if index < receives + sends => Some(Ticket::Send(index - receives)),
            index if index < self.shape.operations() => Some(Ticket::Copy(index - receives - sends)),
            _ => None,
        }
    }

    /// An operation on the first `len` bytes of a receive or send slot.
    #[inline]
    pub fn operation(&self, ticket: Ticket, len: usize) -> Operation {
        assert!(len <= self.shape.slot && self.index(ticket) < self.shape.receives + self.shape.sends);
        let offset = self.shape.operations() * CONTEXT + self.index(ticket) * self.shape.slot.next_multiple_of(64);
        let base = self.memory.as_mut_ptr().wrapping_add(offset);
        Operation { base, len, descriptor: self.descriptor, context: self.context(ticket) }
    }

    /// Gives the pages of a slot back to the system, unless they are pinned.
    ///
    /// # Safety
    /// The provider does not hold the slot, and nobody needs its contents.
    pub unsafe fn release(&mut self, ticket: Ticket) {
        let (page, start) =
            (rustix::param::page_size(), self.operation(ticket, 0).base.addr() - self.memory.as_ptr().addr());
        let (first, end) = (start.next_multiple_of(page), (start + self.shape.slot) / page * page);
        if !self.is_pinned && first < end {
            // SAFETY: the pages lie wholly within the slot. A refusal only leaves them in place.
            let _ = unsafe { self.memory.unchecked_advise_range(UncheckedAdvice::DontNeed, first, end - first) };
        }
    }

    /// The first `len` bytes of a receive or send slot.
    ///
    /// # Safety
    /// The provider does not hold the slot.
    #[inline]
    pub unsafe fn bytes(&mut self, ticket: Ticket, len: usize) -> &mut [u8] {
        // SAFETY: the slot lies in the mapping, and nobody else uses it.
        unsafe { std::slice::from_raw_parts_mut(self.operation(ticket, len).base, len) }
    }
}
