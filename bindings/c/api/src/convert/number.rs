//! Integers.

use rmpi_base::{Class, Error, Rank, Result, Tag};

use crate::abi::Abi;

/// A value that needs no check.
#[inline(always)]
pub(crate) fn any<T>(value: T) -> Result<T> {
    Ok(value)
}

#[inline(always)]
pub(crate) fn natural(value: impl Into<i64>, class: Class) -> Result<usize> {
    #[cold]
    #[inline(never)]
    fn negative(value: i64, class: Class) -> Error {
        Error::new(class, format_args!("{value} is negative"))
    }
    let value = value.into();
    usize::try_from(value).map_err(|_| negative(value, class))
}

pub(crate) fn defined<A: Abi>(value: i32) -> Result<Option<i32>> {
    Ok((value != A::UNDEFINED).then_some(value))
}

/// What bodies may return for an integer output.
pub(crate) trait Integer {
    fn wide(self) -> i64;
}

macro_rules! integers {
    ($($type:ty $(: $field:tt)?),*) => {$(
        impl Integer for $type {
            #[inline(always)]
            fn wide(self) -> i64 {
                self$(.$field)? as i64
            }
        }
    )*};
}

integers!(i32, u32, i64, u64, isize, usize, Rank: 0, Tag: 0);

#[inline(always)]
pub(crate) fn wide(value: impl Integer) -> i64 {
    value.wide()
}

#[inline(always)]
pub(crate) fn or_undefined<A: Abi>(value: Option<impl Integer>, is_wide: bool) -> i64 {
    value.map(wide).filter(|&value| is_wide || i32::try_from(value).is_ok()).unwrap_or(A::UNDEFINED.into())
}
