//! Moves bytes between user memory and their packed form.

use super::Plan;

/// Packs, or else unpacks, the packed bytes `offset..offset + len` of the array at `base`.
///
/// # Safety
/// Those bytes of the array and `len` bytes at `packed` are valid, and do not overlap.
pub(crate) unsafe fn transfer<const PACK: bool>(
    plan: &Plan,
    base: *mut u8,
    offset: usize,
    mut packed: *mut u8,
    len: usize,
) {
    super::runs(plan, offset, len, &mut |at, len| {
        let user = base.wrapping_offset(at);
        let (from, to) = if PACK { (user, packed) } else { (packed, user) };
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(from, len) };
        packed = packed.wrapping_add(len);
        true
    });
}
