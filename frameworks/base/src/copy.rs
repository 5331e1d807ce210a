//! A copy that makes no call for the lengths of a few numbers.

/// Copies `len` bytes.
///
/// # Safety
/// As for [`std::ptr::copy`].
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    /// Copies the first and the last `T`, which between them cover all.
    #[inline(always)]
    unsafe fn ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: both lie within the `len` bytes, and any bytes are a valid `T`.
        unsafe {
            let (head, tail) = (from.cast::<T>().read_unaligned(), from.add(last).cast::<T>().read_unaligned());
            to.cast::<T>().write_unaligned(head);
            to.add(last).cast::<T>().write_unaligned(tail);
        }
    }
    use std::mem::MaybeUninit;
    // SAFETY: the caller's promise, and each arm has the length that its type needs.
    unsafe {
        match len {
            8..=16 => ends::<MaybeUninit<u64>>(from, to, len),
            4..8 => ends::<MaybeUninit<u32>>(from, to, len),
            0 => {}
            _ => to.copy_from(from, len),
        }
    }
}
