//! IEEE 754 arithmetic in software, rounded to the nearest with ties to even.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

/// A binary format of `BYTES` little-endian bytes, of whose bits `FRACTION` follow the exponent.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Soft<const BYTES: usize, const FRACTION: u32>([u8; BYTES]);

pub(crate) type Bfloat16 = Soft<2, 7>;
pub(crate) type Binary16 = Soft<2, 10>;
pub(crate) type Binary128 = Soft<16, 112>;

/// `bits / 2^shift`, rounded to the nearest with ties to even. `shift` is from 1 to 127.
pub(super) fn shift_to_nearest(bits: u128, shift: u32) -> u128 {
    let (kept, dropped, half) = (bits >> shift, bits & ((1 << shift) - 1), 1 << (shift - 1));
    kept + u128::from(dropped + (kept & 1) > half)
}

/// `bits >> shift`, with the lowest bit set if any is lost, which is all that a later rounding needs of them.
fn shift_sticky(bits: u128, shift: u32) -> u128 {
    let kept = bits.unbounded_shr(shift);
    kept | u128::from(kept.unbounded_shl(shift) != bits)
}

impl<const BYTES: usize, const FRACTION: u32> Soft<BYTES, FRACTION> {
    const SIGN: u128 = 1 << (8 * BYTES - 1);
    const INFINITY: u128 = Self::SIGN - (1 << FRACTION);
    const QUIET: u128 = 1 << (FRACTION - 1);
    /// The exponent of the lowest bit of a subnormal number.
    const LOWEST: i32 = 1 - (Self::INFINITY >> (FRACTION + 1)) as i32 - FRACTION as i32;

    pub fn from_bits(bits: u128) -> Self {
        Self(std::array::from_fn(|i| bits.to_le_bytes()[i]))
    }

    fn bits(self) -> u128 {
        let mut bytes = [0; 16];
        bytes[..BYTES].copy_from_slice(&self.0);
        u128::from_le_bytes(bytes)
    }

    fn sign(self) -> u128 {
        self.bits() & Self::SIGN
    }

    fn magnitude(self) -> u128 {
        self.bits() & !Self::SIGN
    }

    /// The first operand that is a NaN, made quiet.
    fn nan_of(self, other: Self) -> Option<Self> {
        let nan = [self, other].into_iter().find(|number| number.magnitude() > Self::INFINITY)?;
        Some(Self::from_bits(nan.bits() | Self::QUIET))
    }

    fn invalid() -> Self {
        Self::from_bits(Self::INFINITY | Self::QUIET)
    }

    /// A finite magnitude as `significand * 2^exponent`.
    fn split(self) -> (u128, i32) {
        let steps = (self.magnitude() >> FRACTION).saturating_sub(1);
        (self.magnitude() - (steps << FRACTION), Self::LOWEST + steps as i32)
    }

    /// The number nearest to `significand * 2^exponent`, where the significand is not zero.
    fn round(sign: u128, significand: u128, exponent: i32) -> Self {
        let lowest = (exponent + significand.ilog2() as i32 - FRACTION as i32).max(Self::LOWEST);
        let rounded = match lowest - exponent {
            shift @ ..=0 => significand << -shift,
            1 => shift_to_nearest(significand, 1),
            shift => shift_to_nearest(shift_sticky(significand, shift as u32 - 2), 2),
        };
        // The leading bit, and any carry out of the rounding, add themselves to the exponent.
        let steps = ((lowest - Self::LOWEST) as u128).min(Self::INFINITY >> FRACTION);
        Self::from_bits(sign | ((steps << FRACTION) + rounded).min(Self::INFINITY))
    }
}

impl<const BYTES: usize, const FRACTION: u32> Add for Soft<BYTES, FRACTION> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        const GUARD: u32 = 3;
        if let Some(nan) = self.nan_of(other) {
            return nan;
        }
        let (large, small) = if self.magnitude() < other.magnitude() { (other, self) } else { (self, other) };
        let opposite = large.sign() != small.sign();
        if opposite && large.magnitude() == small.magnitude() {
            return if large.magnitude() == Self::INFINITY { Self::invalid() } else { Self::from_bits(0) };
        }
        if large.magnitude() == Self::INFINITY || small.magnitude() == 0 {
            return large;
        }
        let ((a, exponent), (b, lesser)) = (large.split(), small.split());
        let (a, b) = (a << GUARD, shift_sticky(b << GUARD, exponent.abs_diff(lesser)));
        Self::round(large.sign(), if opposite { a - b } else { a + b }, exponent - GUARD as i32)
    }
}

impl<const BYTES: usize, const FRACTION: u32> Sub for Soft<BYTES, FRACTION> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(Self::from_bits(other.magnitude() | (Self::SIGN - other.sign())))
    }
}

impl<const BYTES: usize, const FRACTION: u32> Mul for Soft<BYTES, FRACTION> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        if let Some(nan) = self.nan_of(other) {
            return nan;
        }
        let sign = self.sign() ^ other.sign();
        let (small, large) = (self.magnitude().min(other.magnitude()), self.magnitude().max(other.magnitude()));
        match (small == 0, large == Self::INFINITY) {
            (true, true) => Self::invalid(),
            (true, false) => Self::from_bits(sign),
            (false, true) => Self::from_bits(sign | Self::INFINITY),
            (false, false) => {
                let [(a, a_exponent), (b, b_exponent)] = [self, other].map(|number| {
                    let (significand, exponent) = number.split();
                    (significand << significand.leading_zeros(), exponent - significand.leading_zeros() as i32)
                });
                let (low, high) = a.carrying_mul(b, 0);
                Self::round(sign, high | u128::from(low != 0), a_exponent + b_exponent + 128)
            }
        }
    }
}

impl<const BYTES: usize, const FRACTION: u32> PartialEq for Soft<BYTES, FRACTION> {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl<const BYTES: usize, const FRACTION: u32> PartialOrd for Soft<BYTES, FRACTION> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let key = |number: &Self| number.magnitude() as i128 * if number.sign() == 0 { 1 } else { -1 };
        self.nan_of(*other).is_none().then(|| key(self).cmp(&key(other)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_processor_in_binary64() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut number = || {
            let exponent = [0, 1, 2, 511, 970, 1020, 1023, 1024, 1076, 1535, 2045, 2046, 2047, random.u64(..2048)];
            let fraction = [0, u64::MAX, random.u64(..), random.u64(..)][random.usize(..4)];
            let fraction = (fraction << random.u32(..40)) >> 12 >> [0, random.u32(..52)][random.usize(..2)];
            f64::from_bits(random.u64(..2) << 63 | exponent[random.usize(..exponent.len())] << 52 | fraction)
        };
        for _ in 0..300_000 {
            let (a, b) = (number(), number());
            let [x, y] = [a, b].map(|number| Soft::<8, 52>(number.to_le_bytes()));
            assert_eq!(x.partial_cmp(&y), a.partial_cmp(&b));
            for (soft, hard) in [(x + y, a + b), (x - y, a - b), (x * y, a * b)] {
                let soft = f64::from_le_bytes(soft.0);
                assert!(soft.to_bits() == hard.to_bits() || (soft.is_nan() && hard.is_nan()), "{a:e} and {b:e}");
            }
        }
    }
}
