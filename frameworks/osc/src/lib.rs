//! The vocabulary of one-sided communication (osc): what an access does to a window's memory, and the words by which
//! ranks synchronise on it.
//!
//! This crate names no component. Whichever way an atomic access travels, it is made under the target's
//! [`Control::update`], and that is what makes it atomic among origins on and off the target's node.

mod access;
mod control;

use rmpi_base::Result;
use rmpi_datatype::{Buffer, Datatype};

pub use access::{Access, Verb};
pub use control::{Attempt, Control, Lock, Updating};

/// Where an access lands: `count` items of `datatype`.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// The bytes from the window's base, which is address 0 in a dynamic window.
    pub offset: usize,
    /// The number of items.
    pub count: usize,
    /// Their layout.
    pub datatype: &'a Datatype,
}

impl Place<'_> {
    /// The offset of the lowest byte and the bytes from there to the highest, unless they leave the address space.
    #[inline]
    pub fn span(&self) -> Option<(usize, usize)> {
        isize::try_from(self.count.checked_mul(self.datatype.size())?).ok()?;
        let (lowest, len) = self.datatype.span(self.count)?;
        let start = self.offset.checked_add_signed(lowest)?;
        start.checked_add(len).map(|_| (start, len))
    }

    /// The bytes, in a window that starts at `base`.
    ///
    /// # Safety
    /// [`Place::span`] is not `None`. If the bytes are read or written, the promise of [`Buffer`] holds.
    #[inline]
    pub unsafe fn buffer(&self, base: *mut u8) -> Buffer {
        // SAFETY: the caller's promise.
        unsafe { Buffer::new(base.wrapping_add(self.offset), self.count, self.datatype) }
    }
}

/// This rank's part of a window, as the code that serves other ranks sees it.
pub trait Host {
    /// The bytes at `place`, or `None` if the window does not hold them all.
    fn memory(&self, place: Place<'_>) -> Result<Option<Buffer>>;

    /// Its synchronisation words.
    fn control(&self) -> &Control;

    /// Wakes the ranks that may be waiting for those words to change.
    fn wake(&self);
}
