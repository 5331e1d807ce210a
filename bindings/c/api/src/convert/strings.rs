//! C strings.

use std::ffi::CStr;

use rmpi_base::{Class, Error, Result, error};

use super::number::{self, Integer};
use super::{Address, memory};

pub(crate) unsafe fn bytes<'a>(string: Address) -> Result<&'a [u8]> {
    // SAFETY: the contract of `convert`.
    Ok(unsafe { CStr::from_ptr(memory::non_null(string)?.cast()) }.to_bytes())
}

pub(crate) unsafe fn text<'a>(string: Address) -> Result<&'a str> {
    // SAFETY: the contract of `convert`.
    let bytes = unsafe { bytes(string) }?;
    str::from_utf8(bytes).map_err(|_| error!(Arg, "\"{}\" is not UTF-8", bytes.escape_ascii()))
}

/// Text that fits `room` bytes with its terminator.
pub(crate) unsafe fn short_text<'a>(string: Address, room: i32, class: Class) -> Result<&'a str> {
    // SAFETY: the contract of `convert`.
    match unsafe { text(string) } {
        Ok(text) if text.len() < room as usize => Ok(text),
        Ok(text) => Err(Error::new(class, format_args!("{} bytes are more than the {} allowed", text.len(), room - 1))),
        Err(error) => Err(Error::new(class, error)),
    }
}

/// Stores as much of `text` as fits `room` bytes with a terminator, and gives its length.
pub(crate) unsafe fn copy(to: Address, room: usize, text: &[u8]) -> usize {
    let Some(most) = room.checked_sub(1).filter(|_| !to.is_null()) else { return 0 };
    let mut length = text.len().min(most);
    if let Ok(text) = str::from_utf8(text) {
        length = text.floor_char_boundary(length);
    }
    // SAFETY: the contract of `convert`.
    unsafe {
        to.cast::<u8>().copy_from_nonoverlapping(text.as_ptr(), length);
        memory::store(to, length, 0u8);
    }
    length
}

pub(crate) unsafe fn store(to: Address, room: impl Integer, text: &dyn AsRef<[u8]>) -> Result<()> {
    // SAFETY: the contract of `convert`.
    unsafe { copy(to, room.wide() as usize, text.as_ref()) };
    Ok(())
}

pub(crate) unsafe fn store_measured(to: Address, room: i32, length: Address, text: &dyn AsRef<[u8]>) -> Result<()> {
    // SAFETY: the contract of `convert`.
    unsafe { memory::store(length, 0, copy(to, room as usize, text.as_ref()) as i32) };
    Ok(())
}

/// `room` holds the size of `to`, which may be null if that is 0, and gets the size that all of `text` needs.
pub(crate) unsafe fn store_sized(to: Address, room: Address, text: &dyn AsRef<[u8]>) -> Result<()> {
    // SAFETY: the contract of `convert`.
    unsafe {
        let size = number::natural(memory::load::<i32>(room, 0), Class::Arg)?;
        super::arrays::check(to, size)?;
        copy(to, size, text.as_ref());
        memory::store_integer(room, 0, false, text.as_ref().len() as i64 + 1)
    }
}
