//! A private copy of a message.

use rmpi_base::{Result, error};
use rmpi_datatype::Buffer;

/// The packed bytes of a buffer, which a send can read while the program reuses the original.
pub(crate) struct Packed {
    copy: Buffer,
    _storage: Vec<u8>,
}

impl Packed {
    pub fn of(original: &Buffer) -> Result<Self> {
        let (len, mut storage) = (original.len(), Vec::new());
        storage.try_reserve_exact(len).map_err(|_| error!(NoMem, "no memory for a copy of {len} bytes"))?;
        // SAFETY: the storage has this room and never moves; the owner keeps it until its send has ended.
        let copy = unsafe { Buffer::bytes(storage.as_mut_ptr(), len) };
        copy.copy_from(original);
        Ok(Self { copy, _storage: storage })
    }

    /// Valid for as long as `self` lives.
    pub fn buffer(&self) -> &Buffer {
        &self.copy
    }
}
