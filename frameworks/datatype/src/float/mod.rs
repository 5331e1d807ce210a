//! The floating-point formats for which Rust has no type.

mod soft;
#[cfg(target_arch = "x86_64")]
mod x87;

#[cfg(not(target_arch = "x86_64"))]
pub(crate) use soft::Binary128 as LongDouble;
pub(crate) use soft::{Bfloat16, Binary16, Binary128};
#[cfg(target_arch = "x86_64")]
pub(crate) use x87::X87 as LongDouble;

// Both formats have the same exponent. The x87 spells out the leading bit and has 63 bits after it.
const DROPPED: u32 = 112 - 63;
const X87_FRACTION: u128 = (1 << 63) - 1;

/// Exact. The six bytes of padding are ignored.
pub(crate) fn x87_to_binary128(bits: u128) -> u128 {
    let (top, leading) = (bits >> 64 & 0xffff, bits >> 63 & 1);
    // The x87 reads a leading one with the exponent zero as if the exponent were one.
    let top = if top & 0x7fff == 0 { top | leading } else { top };
    top << 112 | (bits & X87_FRACTION) << DROPPED
}

/// Rounds to the nearest, and ties to even.
pub(crate) fn binary128_to_x87(bits: u128) -> u128 {
    let (sign, magnitude) = (bits >> 127, bits & (u128::MAX >> 1));
    let is_nan = magnitude > 0x7fff << 112;
    let short = if is_nan { magnitude >> DROPPED | 1 << 62 } else { soft::shift_to_nearest(magnitude, DROPPED) };
    let exponent = short >> 63;
    sign << 79 | exponent << 64 | u128::from(exponent != 0) << 63 | short & X87_FRACTION
}
