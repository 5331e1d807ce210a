//! A frame is a fixed header and a body of bytes.

/// The part of a frame that the layer above fills in. A transport carries it unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// What the frame is.
    pub kind: u8,
    /// Its meaning depends on `kind`.
    pub words: [u64; 2],
}

/// The body of a frame, which packs itself straight into the transport's memory.
pub trait Body {
    /// The number of bytes.
    fn size(&self) -> usize;

    /// Where the bytes lie, if they are in one piece. The transport may then copy them in its own way.
    fn contiguous(&self) -> Option<*const u8>;

    /// Writes the bytes to `to`.
    ///
    /// # Safety
    /// `to` is valid for [`Body::size`] bytes.
    unsafe fn pack(&self, to: *mut u8);
}

/// A body that stays with its owner until the transport has read it.
#[derive(Clone, Copy, Debug)]
pub struct Lent {
    /// The first byte.
    pub base: *const u8,
    /// The number of bytes.
    pub len: usize,
    /// Comes back in [`crate::Sink::copied`].
    pub token: u64,
}

impl Body for &[u8] {
    #[inline(always)]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn contiguous(&self) -> Option<*const u8> {
        Some(self.as_ptr())
    }

    #[inline(always)]
    unsafe fn pack(&self, to: *mut u8) {
        // SAFETY: the caller gives room for the slice, and transport memory never overlaps a body.
        unsafe { rmpi_base::copy(self.as_ptr(), to, self.len()) }
    }
}
