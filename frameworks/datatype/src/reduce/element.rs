//! What each operation does to one element.

use std::marker::PhantomData;
use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

/// An operation on two elements of the type `T`, whose size is their distance in an array.
pub(super) trait Combine<T> {
    fn combine(left: T, right: T) -> T;
}

pub(super) type Int<T> = Wrapping<T>;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T>(T, T);

impl<T: Add<Output = T>> Add for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Mul for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0 - self.1 * other.1, self.0 * other.1 + self.1 * other.0)
    }
}

macro_rules! operations {
    ($($name:ident [$($bounds:tt)*] |$a:pat_param, $b:pat_param| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl<T: $($bounds)*> Combine<T> for $name {
            #[inline(always)]
            fn combine($a: T, $b: T) -> T {
                $result
            }
        }
    )*};
}

operations! {
    Sum [Add<Output = T>] |a, b| a + b;
    Prod [Mul<Output = T>] |a, b| a * b;
    Min [PartialOrd] |a, b| if a < b { a } else { b };
    Max [PartialOrd] |a, b| if a > b { a } else { b };
    Band [BitAnd<Output = T>] |a, b| a & b;
    Bor [BitOr<Output = T>] |a, b| a | b;
    Bxor [BitXor<Output = T>] |a, b| a ^ b;
    Land [From<bool> + PartialEq] |a, b| T::from((a != false.into()) & (b != false.into()));
    Lor [From<bool> + PartialEq] |a, b| T::from((a != false.into()) | (b != false.into()));
    Lxor [From<bool> + PartialEq] |a, b| T::from((a != false.into()) ^ (b != false.into()));
    Left [Sized] |a, _| a;
    Right [Sized] |_, b| b;
}

/// `MPI_MAXLOC`, or else `MPI_MINLOC`: of equal values, the one with the lower index.
pub(super) struct Loc<const MAX: bool>;

impl<V: PartialOrd, I: PartialOrd, const MAX: bool> Combine<(V, I)> for Loc<MAX> {
    #[inline(always)]
    fn combine(a: (V, I), b: (V, I)) -> (V, I) {
        let better = if MAX { a.0 > b.0 } else { a.0 < b.0 };
        std::hint::select_unpredictable(better | ((a.0 == b.0) & (a.1 < b.1)), a, b)
    }
}

/// A loop over arrays.
pub(super) trait Loop {
    /// # Safety
    /// As for [`Kernel::apply`](super::Kernel::apply).
    unsafe fn run(left: *const u8, right: *const u8, out: *mut u8, count: usize);
}

/// The operation `O` on arrays of `T`.
pub(super) struct Each<O, T>(PhantomData<(O, T)>);

impl<O: Combine<T>, T: Copy> Each<O, T> {
    /// Combines `N` elements from the one at `i`. Every load comes before the first store, which lets the compiler
    /// use vectors although `out` may be an input.
    #[inline(always)]
    unsafe fn step<const N: usize>(left: *const T, right: *const T, out: *mut T, i: usize) {
        // SAFETY: the caller has `N` more elements in each array.
        unsafe {
            let mut a = left.add(i).cast::<[T; N]>().read_unaligned();
            let b = right.add(i).cast::<[T; N]>().read_unaligned();
            for lane in 0..N {
                a[lane] = O::combine(a[lane], b[lane]);
            }
            out.add(i).cast::<[T; N]>().write_unaligned(a);
            // This keeps the compiler from vectorising across steps too, which it would do with slow gathers.
            #[cfg(not(miri))]
            std::arch::asm!("", options(nomem, nostack, preserves_flags));
        }
    }

    #[inline(always)]
    unsafe fn steps<const WIDE: usize, const NARROW: usize>(
        left: *const T,
        right: *const T,
        out: *mut T,
        count: usize,
    ) {
        let mut i = 0;
        // SAFETY: each step stays below `count`.
        unsafe {
            // A store that straddles two cache lines costs two.
            while count >= 16 * WIDE && i + 1 < WIDE && !out.add(i).addr().is_multiple_of(64) {
                Self::step::<1>(left, right, out, i);
                i += 1;
            }
            while count - i >= WIDE {
                Self::step::<WIDE>(left, right, out, i);
                i += WIDE;
            }
            while count - i >= NARROW {
                Self::step::<NARROW>(left, right, out, i);
                i += NARROW;
            }
            while i < count {
                Self::step::<1>(left, right, out, i);
                i += 1;
            }
        }
    }
}

impl<O: Combine<T>, T: Copy> Loop for Each<O, T> {
    #[inline(always)]
    unsafe fn run(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        let (left, right, out) = (left.cast(), right.cast(), out.cast());
        // SAFETY: the caller's promise.
        unsafe {
            match const { size_of::<T>() } {
                1 => Self::steps::<64, 8>(left, right, out, count),
                2 => Self::steps::<32, 8>(left, right, out, count),
                4 => Self::steps::<16, 4>(left, right, out, count),
                8 => Self::steps::<8, 2>(left, right, out, count),
                16 if const { align_of::<T>() == 8 } => Self::steps::<4, 1>(left, right, out, count),
                _ => Self::steps::<1, 1>(left, right, out, count),
            }
        }
    }
}

/// The operation `O` on packed pairs of a value `V` and an index `I`.
pub(super) struct Pairs<O, V, I>(PhantomData<(O, V, I)>);

impl<O: Combine<(V, I)>, V, I> Loop for Pairs<O, V, I> {
    #[inline(always)]
    unsafe fn run(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        let (index_at, stride) = (size_of::<V>(), size_of::<V>() + size_of::<I>());
        for at in (0..count).map(|i| i * stride) {
            // SAFETY: the caller's promise.
            unsafe {
                let load = |array: *const u8| {
                    (array.add(at).cast::<V>().read_unaligned(), array.add(at + index_at).cast::<I>().read_unaligned())
                };
                let (value, index) = O::combine(load(left), load(right));
                out.add(at).cast::<V>().write_unaligned(value);
                out.add(at + index_at).cast::<I>().write_unaligned(index);
            }
        }
    }
}
