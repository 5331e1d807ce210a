//! The operations of reductions.

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rmpi_base::Result;
use rmpi_datatype::{Datatype, Operation, Primitive};
use rmpi_runtime::coll::Reduction;

use crate::data::{Data, datatype};
use crate::life::{PANICKED, abort};

/// How a reduction combines two items: one of this module's operations, or a closure `Fn(T, T) -> T`.
///
/// A closure must be associative. Its first argument comes from lower ranks than its second, unless it is wrapped in
/// [`Commutative`]. A panic in it ends the job.
pub trait Op<T: Data> {
    #[doc(hidden)]
    fn bind(self) -> Result<Bound<T>>;
}

/// An operation on items of type `T`, which only this module makes.
#[doc(hidden)]
pub struct Bound<T>(pub(crate) Reduction, std::marker::PhantomData<fn(T) -> T>);

impl<T: Data, F: Fn(T, T) -> T + Send + Sync + 'static> Op<T> for F {
    fn bind(self) -> Result<Bound<T>> {
        Ok(closure(self, false))
    }
}

/// A closure whose operands may be combined in any order, which allows faster algorithms.
#[derive(Clone, Copy, Debug)]
pub struct Commutative<F>(pub F);

impl<T: Data, F: Fn(T, T) -> T + Send + Sync + 'static> Op<T> for Commutative<F> {
    fn bind(self) -> Result<Bound<T>> {
        Ok(closure(self.0, true))
    }
}

fn closure<T: Data>(combine: impl Fn(T, T) -> T + Send + Sync + 'static, commutative: bool) -> Bound<T> {
    let datatype = datatype::<T>();
    // The library's own operands may be unaligned, and lack the padding at their ends.
    let (first, len) = (datatype.true_lb() as usize, datatype.true_extent() as usize);
    let apply = move |input: *const u8, inout: *mut u8, count: usize| {
        let load = |from: *const u8| {
            let mut item = MaybeUninit::<T>::uninit();
            // SAFETY: `from` has the item's data, and it is a value once repaired.
            unsafe {
                item.as_mut_ptr().cast::<u8>().add(first).copy_from_nonoverlapping(from.wrapping_add(first), len);
                assert!(T::repair(item.as_mut_ptr()), "another rank's operand is no {}", std::any::type_name::<T>());
                item.assume_init()
            }
        };
        let all = || {
            for at in (0..count).map(|item| item * size_of::<T>()) {
                let result = combine(load(input.wrapping_add(at)), load(inout.wrapping_add(at)));
                // SAFETY: `inout` has room for the data of `count` items.
                unsafe { inout.wrapping_add(at + first).copy_from((&raw const result).cast::<u8>().add(first), len) };
            }
        };
        // Unwinding would end borrows that messages in flight still use.
        catch_unwind(AssertUnwindSafe(all)).unwrap_or_else(|_| abort(PANICKED, "a reduction's closure panicked"));
    };
    Bound(Reduction::user(datatype, commutative, Box::new(apply)), std::marker::PhantomData)
}

pub(crate) const USIZE: Primitive = if usize::BITS == 64 { Primitive::Uint64 } else { Primitive::Uint32 };
pub(crate) const ISIZE: Primitive = if isize::BITS == 64 { Primitive::Int64 } else { Primitive::Int32 };

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident: $($group:ident $operation:ident),*;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;
        $(operations!(@$group $name $operation);)*
    )*};
    (@integers $name:ident $operation:ident) => {
        operations!(@each $name $operation: u8 Primitive::Uint8, u16 Primitive::Uint16, u32 Primitive::Uint32,
            u64 Primitive::Uint64, usize USIZE, i8 Primitive::Int8, i16 Primitive::Int16, i32 Primitive::Int32,
            i64 Primitive::Int64, isize ISIZE);
    };
    (@floats $name:ident $operation:ident) => {
        operations!(@each $name $operation: f32 Primitive::Float, f64 Primitive::Double);
    };
    (@bool $name:ident $operation:ident) => {
        operations!(@each $name $operation: bool Primitive::CBool);
    };
    (@each $name:ident $operation:ident: $($item:ident $primitive:expr),*) => {$(
        impl Op<$item> for $name {
            #[inline]
            fn bind(self) -> Result<Bound<$item>> {
                let reduction = Reduction::predefined(Operation::$operation, Datatype::predefined($primitive))?;
                Ok(Bound(reduction, std::marker::PhantomData))
            }
        }
    )*};
}

operations! {
    /// The sum. Integers wrap around.
    Sum: integers Sum, floats Sum;
    /// The product. Integers wrap around.
    Product: integers Prod, floats Prod;
    /// The least.
    Min: integers Min, floats Min;
    /// The greatest.
    Max: integers Max, floats Max;
    /// `&` of integers or `bool`s.
    And: integers Band, bool Land;
    /// `|` of integers or `bool`s.
    Or: integers Bor, bool Lor;
    /// `^` of integers or `bool`s.
    Xor: integers Bxor, bool Lxor;
}
