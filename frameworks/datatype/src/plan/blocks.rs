//! The inner loops. The length of the blocks is looked at once, and picks a loop of fixed-width moves. A length
//! between two widths takes two moves that overlap each other, so no byte outside a block is touched.
//!
//! The direction and the conditions of safety are those of [`copy`](super::copy).

use std::mem::MaybeUninit;

use super::Part;
use super::walk::entries;

/// The longest block for which a call of `memcpy` costs more than it gains.
const INLINE: usize = 256;

#[inline(always)]
pub(super) fn direct<const PACK: bool>(user: *mut u8, packed: *mut u8) -> (*const u8, *mut u8) {
    if PACK { (user, packed) } else { (packed, user) }
}

#[inline(always)]
unsafe fn exactly<const WIDTH: usize>(from: *const u8, to: *mut u8, at: usize) {
    // SAFETY: the caller has `WIDTH` bytes from `at` on both sides.
    unsafe {
        to.add(at).cast::<MaybeUninit<[u8; WIDTH]>>().write(from.add(at).cast::<MaybeUninit<[u8; WIDTH]>>().read())
    }
}

/// Moves from `WIDTH` to `2 * WIDTH` bytes.
#[inline(always)]
unsafe fn twice<const WIDTH: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: both moves lie within `len`.
    unsafe {
        exactly::<WIDTH>(from, to, 0);
        exactly::<WIDTH>(from, to, len - WIDTH);
    }
}

/// Moves from 64 to `INLINE` bytes.
#[inline(always)]
unsafe fn several(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every move lies within `len`.
    unsafe {
        exactly::<64>(from, to, 0);
        for at in [64, 128] {
            if len > at + 64 {
                exactly::<64>(from, to, at);
            }
        }
        exactly::<64>(from, to, len - 64);
    }
}

/// Moves `count` blocks of `len` bytes, at least one, where `block(i)` gives the source and the destination.
#[inline(always)]
unsafe fn many(count: usize, len: usize, block: impl Fn(usize) -> (*const u8, *mut u8)) {
    macro_rules! each {
        ($move:expr, $argument:expr) => {
            for i in 0..count {
                let (from, to) = block(i);
                // SAFETY: the arm's lengths are those that its move takes.
                unsafe { $move(from, to, $argument) }
            }
        };
    }
    match len {
        1 => each!(exactly::<1>, 0),
        2 => each!(exactly::<2>, 0),
        3 => each!(twice::<2>, len),
        4 => each!(exactly::<4>, 0),
        5..8 => each!(twice::<4>, len),
        8 => each!(exactly::<8>, 0),
        9..16 => each!(twice::<8>, len),
        16 => each!(exactly::<16>, 0),
        17..=32 => each!(twice::<16>, len),
        33..=64 => each!(twice::<32>, len),
        65..=INLINE => each!(several, len),
        _ => each!(std::ptr::copy_nonoverlapping, len),
    }
}

/// Moves one block.
#[inline(always)]
pub(super) unsafe fn one<const PACK: bool>(user: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = direct::<PACK>(user, packed);
    // SAFETY: the arm's lengths are those that its move takes.
    unsafe {
        match len {
            8..=16 => twice::<8>(from, to, len),
            17..=32 => twice::<16>(from, to, len),
            4..8 => twice::<4>(from, to, len),
            _ => to.copy_from_nonoverlapping(from, len),
        }
    }
}

/// Moves `count` blocks of `len` bytes, which are `stride` apart in user memory and `step` apart when packed.
#[inline(never)]
pub(super) unsafe fn strided<const PACK: bool>(
    user: *mut u8,
    stride: isize,
    packed: *mut u8,
    step: usize,
    len: usize,
    count: usize,
) {
    let block = move |i: usize| {
        direct::<PACK>(user.wrapping_offset(stride.wrapping_mul(i as isize)), packed.wrapping_add(i * step))
    };
    // SAFETY: the caller's promise.
    unsafe {
        match if len <= 32 && count >= 16 { stride.trailing_zeros() } else { 0 } {
            ..9 => many(count, len, block),
            9 => paced::<2>(count, len, block),
            10 => paced::<4>(count, len, block),
            11 => paced::<8>(count, len, block),
            _ => paced::<12>(count, len, block),
        }
    }
}

/// As [`many`], for a stride that is a multiple of a large power of two. Such blocks share a few sets of the
/// first-level cache, and a full store queue fetches more lines than those hold, so they evict each other before they
/// are written. `IDLE` stores to the stack for each block keep the queue from getting that far ahead.
#[inline(never)]
unsafe fn paced<const IDLE: usize>(count: usize, len: usize, block: impl Fn(usize) -> (*const u8, *mut u8)) {
    let mut sink = 0;
    let sink = &raw mut sink;
    // SAFETY: the caller's promise, and `sink` is a local.
    unsafe {
        many(count, len, |i| {
            (0..IDLE).for_each(|_| sink.write_volatile(i));
            block(i)
        });
    }
}

/// Moves a block of `len` bytes at each of `places`.
#[inline(never)]
pub(super) unsafe fn listed<const PACK: bool>(base: *mut u8, places: &[isize], packed: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { many(places.len(), len, |i| direct::<PACK>(base.wrapping_offset(places[i]), packed.add(i * len))) }
}

/// Moves the packed bytes `offset..offset + len` of runs of several lengths.
#[inline(never)]
pub(super) unsafe fn uneven<const PACK: bool>(
    base: *mut u8,
    parts: &[Part<isize>],
    offset: usize,
    packed: *mut u8,
    len: usize,
) {
    // SAFETY: the caller's promise, and the processor has the instructions.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if super::masked::available() {
            return super::masked::uneven::<PACK>(base, parts, offset, packed, len);
        }
        uneven_by(base, parts, offset, packed, len, |user, packed, len| one::<PACK>(user, packed, len));
    }
}

/// Calls `copy(user, packed, len)` for each run of [`uneven`].
#[inline(always)]
pub(super) fn uneven_by(
    base: *mut u8,
    parts: &[Part<isize>],
    offset: usize,
    mut packed: *mut u8,
    len: usize,
    copy: impl Fn(*mut u8, *mut u8, usize),
) {
    entries(parts, offset, len, |&at, skip, len| {
        copy(base.wrapping_offset(at).wrapping_add(skip), packed, len);
        packed = packed.wrapping_add(len);
        true
    });
}
