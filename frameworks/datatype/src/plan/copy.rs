//! Moves bytes between user memory and their packed form.
//!
//! Every function here packs if `PACK` and unpacks otherwise. Each is unsafe for the same reason: the bytes that it is
//! told to move must be valid on both sides, and must not overlap.

use super::blocks;
use super::walk::entries;
use super::{Form, Node, Plan};

/// Moves the packed bytes `offset..offset + len` of the array at `base`.
///
/// # Safety
/// Those bytes of the array and `len` bytes at `packed` are valid, and do not overlap.
pub(crate) unsafe fn transfer<const PACK: bool>(
    plan: &Plan,
    base: *mut u8,
    offset: usize,
    packed: *mut u8,
    len: usize,
) {
    if len > 0 {
        // SAFETY: the caller's promise.
        unsafe { plan.array.transfer::<PACK>(base, offset, packed, len) }
    }
}

/// A range of packed bytes, cut at the multiples of a size.
struct Cut {
    /// The item in which the range starts, and its bytes before the range.
    first: usize,
    skip: usize,
    /// The bytes before the first whole item.
    head: usize,
    whole: usize,
    /// The bytes after the last whole item.
    tail: usize,
}

impl Cut {
    #[inline(always)]
    fn new(size: usize, offset: usize, len: usize) -> Self {
        let (first, skip) = if offset == 0 { (0, 0) } else { (offset / size, offset % size) };
        let head = if skip == 0 { 0 } else { len.min(size - skip) };
        Self { first, skip, head, whole: (len - head) / size, tail: (len - head) % size }
    }

    /// Calls `part(item, offset, packed, len)` for the broken items and `whole(item, count, packed)` for the others.
    #[inline(always)]
    fn each(
        self,
        size: usize,
        packed: *mut u8,
        part: impl Fn(usize, usize, *mut u8, usize),
        whole: impl Fn(usize, usize, *mut u8),
    ) {
        let (next, middle) = (self.first + usize::from(self.head > 0), packed.wrapping_add(self.head));
        if self.head > 0 {
            part(self.first, self.skip, packed, self.head);
        }
        if self.whole > 0 {
            whole(next, self.whole, middle);
        }
        if self.tail > 0 {
            part(next + self.whole, 0, middle.wrapping_add(self.whole * size), self.tail);
        }
    }
}

impl Node {
    /// Moves the packed bytes `offset..offset + len`, at least one.
    unsafe fn transfer<const PACK: bool>(&self, base: *mut u8, offset: usize, mut packed: *mut u8, len: usize) {
        let base = base.wrapping_offset(self.at);
        // SAFETY: the calls divide the caller's bytes among them.
        unsafe {
            match &self.form {
                Form::Run => blocks::one::<PACK>(base.wrapping_add(offset), packed, len),
                Form::Loop { stride, body, record } => {
                    let item = |i: usize| base.wrapping_offset(stride.wrapping_mul(i as isize));
                    let part = |i, skip, packed, len| body.transfer::<PACK>(item(i), skip, packed, len);
                    let whole = |first, count, packed: *mut u8| match (&body.form, record) {
                        (_, Some(record)) if count >= record.least => {
                            record.transfer::<PACK>(item(first), count, packed)
                        }
                        (Form::Run, _) => {
                            blocks::strided::<PACK>(item(first), *stride, packed, body.size, body.size, count)
                        }
                        _ => (0..count).for_each(|i| part(first + i, 0, packed.add(i * body.size), body.size)),
                    };
                    Cut::new(body.size, offset, len).each(body.size, packed, part, whole);
                }
                Form::Even { len: each, places } => {
                    let part = |i: usize, skip, packed, len| {
                        blocks::one::<PACK>(base.wrapping_offset(places[i]).wrapping_add(skip), packed, len);
                    };
                    let whole = |first: usize, count, packed| {
                        blocks::listed::<PACK>(base, &places[first..][..count], packed, *each)
                    };
                    Cut::new(*each, offset, len).each(*each, packed, part, whole);
                }
                Form::Uneven(parts) => blocks::uneven::<PACK>(base, parts, offset, packed, len),
                Form::List(parts) => {
                    entries(parts, offset, len, |node, skip, len| {
                        node.transfer::<PACK>(base, skip, packed, len);
                        packed = packed.add(len);
                        true
                    });
                }
            }
        }
    }
}
