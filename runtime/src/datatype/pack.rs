//! Explicit packing, in the native form and in external32.

use rmpi_base::{Result, bail, error};
use rmpi_datatype::{Buffer, Datatype};

/// A program's buffer of packed bytes, with the position that it has reached.
pub struct Packed {
    start: *mut u8,
    size: usize,
    position: usize,
}

impl Packed {
    /// The `size` bytes at `start`, of which `position` are used.
    ///
    /// # Safety
    /// Those bytes are valid while this lives, writable if packed into, and apart from the other buffer of each call.
    pub unsafe fn new(start: *mut u8, size: usize, position: usize) -> Result<Self> {
        if position > size {
            bail!(Arg, "the position {position} is past the end of a packed buffer of {size} bytes");
        }
        Ok(Self { start, size, position })
    }

    /// Appends `data`, and returns the new position.
    pub fn pack(mut self, data: &Buffer) -> Result<usize> {
        self.advance(data.len())?.copy_from(data);
        Ok(self.position)
    }

    /// Fills `data`, and returns the new position.
    pub fn unpack(mut self, data: &Buffer) -> Result<usize> {
        data.copy_from(&self.advance(data.len())?);
        Ok(self.position)
    }

    /// Appends `data`, which is `count` items of `datatype`, in external32, and returns the new position.
    pub fn pack_external32(mut self, data: &Buffer, count: usize, datatype: &Datatype) -> Result<usize> {
        let len = external32_size(count, datatype)?;
        if let Some(start) = self.advance(len)?.contiguous().filter(|_| len > 0) {
            // SAFETY: the constructor's contract.
            datatype.pack_external32(data, unsafe { std::slice::from_raw_parts_mut(start, len) })?;
        }
        Ok(self.position)
    }

    /// Fills `data`, which is `count` items of `datatype`, from external32, and returns the new position.
    pub fn unpack_external32(mut self, data: &Buffer, count: usize, datatype: &Datatype) -> Result<usize> {
        let len = external32_size(count, datatype)?;
        if let Some(start) = self.advance(len)?.contiguous().filter(|_| len > 0) {
            // SAFETY: the constructor's contract.
            datatype.unpack_external32(unsafe { std::slice::from_raw_parts(start, len) }, data);
        }
        Ok(self.position)
    }

    /// The next `len` bytes.
    fn advance(&mut self, len: usize) -> Result<Buffer> {
        let (position, left) = (self.position, self.size - self.position);
        if len > left {
            bail!(Truncate, "the data takes {len} bytes, but the packed buffer has {left} after position {position}");
        }
        if len > 0 && self.start.is_null() {
            bail!(Arg, "the packed buffer is a null pointer");
        }
        self.position += len;
        // SAFETY: the constructor's contract, and these bytes are within the size.
        Ok(unsafe { Buffer::bytes(self.start.wrapping_add(position), len) })
    }
}

/// The bytes of `count` items in external32.
pub fn external32_size(count: usize, datatype: &Datatype) -> Result<usize> {
    let size = count.checked_mul(datatype.external32_size()).filter(|&size| isize::try_from(size).is_ok());
    size.ok_or_else(|| error!(Count, "{count} items of this datatype do not fit 64 bits"))
}
