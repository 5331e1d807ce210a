//! The types whose values can travel as they lie in memory.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::mem::offset_of;
use std::sync::{PoisonError, RwLock};

use rmpi_datatype::{Datatype, Primitive};

/// A type whose values can be sent as they lie in memory: numbers, `bool`, `char`, and arrays, tuples and
/// [derived](macro@crate::Data) types of those.
///
/// Padding never travels. If a message holds bytes that are no value of the type, such as 7 for a `bool`, the
/// operation fails and the buffer holds a valid value in their place. A type that holds a pointer is not `Data`; send
/// it with [`Comm::send_value`](crate::Comm::send_value).
///
/// ```compile_fail,E0277
/// # use rmpi::prelude::*;
/// # fn f(world: &Comm, name: &mut [&'static str]) -> rmpi::Result<Status> {
/// world.recv(name, 0, 0)
/// # }
/// ```
///
/// # Safety
/// Only the derive macro implements it.
pub unsafe trait Data: Copy + Send + Sync + 'static {
    /// What a value counts in as a buffer: the element of an array, and otherwise the type itself.
    type Item: Data;

    /// The bytes of a value in a message.
    #[doc(hidden)]
    const PACKED: usize;

    /// Whether some bit patterns are no values.
    #[doc(hidden)]
    const CHECKED: bool = false;

    /// Lists the bytes of a value at `offset` that are not padding.
    #[doc(hidden)]
    fn describe(offset: usize, runs: &mut Runs) {
        runs.push(offset, Self::PACKED);
    }

    /// Overwrites the parts of a value that are not valid. Returns whether there were none.
    ///
    /// # Safety
    /// All bytes of the value but its padding are initialised and writable. It need not be aligned.
    #[doc(hidden)]
    #[inline]
    unsafe fn repair(_value: *mut Self) -> bool {
        true
    }
}

/// The displacements and lengths of the bytes of a type that are not padding.
#[doc(hidden)]
#[derive(Default)]
pub struct Runs(Vec<(usize, isize)>);

impl Runs {
    fn push(&mut self, offset: usize, len: usize) {
        match self.0.last_mut() {
            Some((last, start)) if *start as usize + *last == offset => *last += len,
            _ => self.0.push((len, offset as isize)),
        }
    }
}

/// Whether `T` has no padding, so that it travels as plain bytes.
pub(crate) const fn is_dense<T: Data>() -> bool {
    T::PACKED == size_of::<T>()
}

/// The datatype of `T`, made on first use.
pub(crate) fn datatype<T: Data>() -> &'static Datatype {
    static KNOWN: RwLock<BTreeMap<TypeId, &'static Datatype>> = RwLock::new(BTreeMap::new());
    if let Some(known) = KNOWN.read().unwrap_or_else(PoisonError::into_inner).get(&TypeId::of::<T>()) {
        return known;
    }
    let mut runs = Runs::default();
    if is_dense::<T>() {
        runs.push(0, size_of::<T>());
    } else {
        T::describe(0, &mut runs);
    }
    let datatype = Datatype::hindexed(runs.0, Datatype::predefined(Primitive::Byte))
        .and_then(|fields| Datatype::resized(&fields, 0, size_of::<T>() as isize))
        .expect("the size of a Rust type fits an isize");
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    known.entry(TypeId::of::<T>()).or_insert_with(|| Box::leak(Box::new(datatype)))
}

/// [`Data::repair`] for `count` values.
///
/// # Safety
/// As there, for each value.
pub(crate) unsafe fn repair_all<T: Data>(first: *mut T, count: usize) -> bool {
    // SAFETY: the caller's promise.
    !T::CHECKED || (0..count).fold(true, |valid, at| valid & unsafe { T::repair(first.add(at)) })
}

/// [`Data::repair`] for an enum without fields or padding, which has these `variants`.
///
/// # Safety
/// As there.
#[doc(hidden)]
#[inline]
pub unsafe fn repair_enum<T: Copy>(value: *mut T, variants: &[T]) -> bool {
    // SAFETY: the caller's promise; without padding, all bytes of a variant are initialised too.
    let bytes = |value: *const T| unsafe { std::slice::from_raw_parts(value.cast::<u8>(), size_of::<T>()) };
    let valid = variants.iter().any(|variant| bytes(variant) == bytes(value));
    if !valid {
        // SAFETY: the caller's promise.
        unsafe { value.write_unaligned(variants[0]) };
    }
    valid
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        // SAFETY: a number has no padding, and all bit patterns are numbers.
        unsafe impl Data for $number {
            type Item = Self;
            const PACKED: usize = size_of::<Self>();
        }
    )*};
}

numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

macro_rules! checked {
    ($($checked:ty: $bits:ty, $valid:expr;)*) => {$(
        // SAFETY: the type has no padding, and `repair` leaves only values of it.
        unsafe impl Data for $checked {
            type Item = Self;
            const PACKED: usize = size_of::<Self>();
            const CHECKED: bool = true;

            #[inline]
            unsafe fn repair(value: *mut Self) -> bool {
                // SAFETY: the caller's promise; the bits are read as a number.
                let valid = $valid(unsafe { value.cast::<$bits>().read_unaligned() });
                if !valid {
                    // SAFETY: the caller's promise.
                    unsafe { value.write_unaligned(Self::default()) };
                }
                valid
            }
        }
    )*};
}

checked! {
    bool: u8, |bits| bits <= 1;
    char: u32, |bits| char::from_u32(bits).is_some();
}

// SAFETY: an array is its elements, one after the other.
unsafe impl<T: Data, const N: usize> Data for [T; N] {
    type Item = T;
    const PACKED: usize = N * T::PACKED;
    const CHECKED: bool = T::CHECKED;

    fn describe(offset: usize, runs: &mut Runs) {
        if is_dense::<T>() {
            return runs.push(offset, Self::PACKED);
        }
        (0..N).for_each(|at| T::describe(offset + at * size_of::<T>(), runs));
    }

    unsafe fn repair(value: *mut Self) -> bool {
        // SAFETY: the caller's promise.
        unsafe { repair_all::<T>(value.cast(), N) }
    }
}

macro_rules! tuples {
    ($(($($field:ident $at:tt),*))*) => {$(
        // SAFETY: a tuple is its fields and padding.
        unsafe impl<$($field: Data),*> Data for ($($field,)*) {
            type Item = Self;
            const PACKED: usize = 0 $(+ $field::PACKED)*;
            const CHECKED: bool = false $(|| $field::CHECKED)*;

            fn describe(offset: usize, runs: &mut Runs) {
                $($field::describe(offset + offset_of!(Self, $at), runs);)*
            }

            unsafe fn repair(value: *mut Self) -> bool {
                // SAFETY: the caller's promise.
                unsafe { true $(& $field::repair(&raw mut (*value).$at))* }
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
