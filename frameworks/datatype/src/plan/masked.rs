//! Moves by the byte masks of AVX-512. A masked access neither reads nor writes, nor faults on, the bytes left out.
//!
//! The direction and the conditions of safety are those of [`copy`](super::copy).

use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::*;

use super::Part;
use super::blocks::{direct, uneven_by};

const WIDTH: usize = 64;

/// Whether the processor has what the functions here need.
#[inline]
pub(super) fn available() -> bool {
    has!("avx512vbmi2") && has!("avx512bw") && has!("avx512vl") && has!("bmi2")
}

/// The mask of the first `len` bytes, from 1 to 64.
#[inline(always)]
fn first(len: usize) -> u64 {
    u64::MAX >> (WIDTH - len)
}

/// As [`blocks::uneven`](super::blocks::uneven), with no branch on the lengths of short runs to mispredict.
#[target_feature(enable = "avx512bw,avx512vl,bmi2")]
pub(super) unsafe fn uneven<const PACK: bool>(
    base: *mut u8,
    parts: &[Part<isize>],
    offset: usize,
    packed: *mut u8,
    len: usize,
) {
    uneven_by(base, parts, offset, packed, len, |user, packed, len| {
        let (from, to) = direct::<PACK>(user, packed);
        // SAFETY: either way exactly the bytes of the run are moved.
        unsafe {
            if len <= WIDTH {
                _mm512_mask_storeu_epi8(to.cast(), first(len), _mm512_maskz_loadu_epi8(first(len), from.cast()));
            } else {
                to.copy_from_nonoverlapping(from, len);
            }
        }
    });
}

/// The bytes of `mask` among the 64 from `at`, which are packed in that order into the bytes of `dense` from `packed`.
#[derive(Clone, Copy, Debug)]
struct Window {
    at: isize,
    mask: u64,
    packed: usize,
    dense: u64,
}

/// A group of items, cut into windows that take one load, one shuffle and one store each.
#[derive(Debug)]
pub(super) struct Windows {
    windows: Box<[Window]>,
    items: usize,
    size: usize,
    stride: isize,
}

impl Windows {
    /// The windows for items of these runs, if the processor has the instructions and they save moves.
    pub fn new(runs: &[(isize, usize)], stride: isize) -> Option<Self> {
        if !available() {
            return None;
        }
        let items = usize::try_from(stride).ok().and_then(|stride| WIDTH.checked_div(stride)).unwrap_or(0).max(1);
        let (mut windows, mut size, mut moves) = (Vec::<Window>::new(), 0, 0);
        for item in 0..items as isize {
            for &(at, len) in runs {
                moves += len.div_ceil(1 << len.ilog2().min(4));
                let (mut at, mut len) = (at.wrapping_add(item * stride), len);
                while len > 0 {
                    // A window takes only bytes above those that it has.
                    let room = |window: &Window| window.mask.ilog2() as usize + 1..WIDTH;
                    let place = |window: &Window| at.wrapping_sub(window.at) as usize;
                    if !windows.last().is_some_and(|window| room(window).contains(&place(window))) {
                        windows.push(Window { at, mask: 0, packed: size, dense: 0 });
                    }
                    let window = windows.last_mut()?;
                    let now = len.min(WIDTH - place(window));
                    window.mask |= first(now) << place(window);
                    window.dense = first(window.mask.count_ones() as usize);
                    (at, len, size) = (at.wrapping_add_unsigned(now), len - now, size + now);
                }
            }
        }
        // A window mostly straddles two cache lines on either side, and so costs as much as a few plain moves.
        (moves >= 3 * windows.len()).then(|| Self {
            windows: windows.into(),
            items,
            size,
            stride: stride * items as isize,
        })
    }

    /// Moves the whole groups among `count` items, and returns how many items those are.
    #[target_feature(enable = "avx512bw,avx512vbmi2")]
    pub unsafe fn transfer<const PACK: bool>(&self, user: *mut u8, count: usize, packed: *mut u8) -> usize {
        let groups = count / self.items;
        let (stride, size) = (self.stride, self.size);
        let one = |group: usize, window: &Window| {
            let user = user.wrapping_offset(stride.wrapping_mul(group as isize)).wrapping_offset(window.at).cast();
            let packed = packed.wrapping_add(group * size + window.packed).cast();
            // SAFETY: the masks select bytes of the caller's items only.
            unsafe {
                if PACK {
                    let bytes = _mm512_maskz_loadu_epi8(window.mask, user);
                    _mm512_mask_storeu_epi8(packed, window.dense, _mm512_mask_compress_epi8(bytes, window.mask, bytes));
                } else {
                    let bytes = _mm512_maskz_loadu_epi8(window.dense, packed);
                    _mm512_mask_storeu_epi8(user, window.mask, _mm512_mask_expand_epi8(bytes, window.mask, bytes));
                }
            }
        };
        match *self.windows {
            [only] => (0..groups).for_each(|group| one(group, &only)),
            ref all => (0..groups).for_each(|group| all.iter().for_each(|window| one(group, window))),
        }
        groups * self.items
    }
}
