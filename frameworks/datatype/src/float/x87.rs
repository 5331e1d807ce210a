//! The `long double` of x86-64, computed by the processor as C does.

use std::arch::asm;
use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

use super::{Binary128, x87_to_binary128};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct X87(u128);

macro_rules! arithmetic {
    ($($trait:ident $method:ident $instruction:literal,)*) => {$(
        impl $trait for X87 {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                let mut result = 0u128;
                // SAFETY: reads and writes ten bytes of locals, and leaves the x87's stack empty.
                unsafe {
                    asm!(
                        "fld tbyte ptr [{right}]",
                        "fld tbyte ptr [{left}]",
                        concat!($instruction, " st(0), st(1)"),
                        "fstp tbyte ptr [{result}]",
                        "fstp st(0)",
                        left = in(reg) &self.0,
                        right = in(reg) &other.0,
                        result = in(reg) &mut result,
                        out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                        out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                        options(nostack),
                    );
                }
                Self(result)
            }
        }
    )*};
}

arithmetic! {
    Add add "fadd",
    Sub sub "fsub",
    Mul mul "fmul",
}

impl PartialEq for X87 {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for X87 {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let widen = |number: &Self| Binary128::from_bits(x87_to_binary128(number.0));
        widen(self).partial_cmp(&widen(other))
    }
}
