//! Integers that stand for one of a few constants.

use rmpi_base::Result;

use crate::abi::Abi;

/// An enum whose variants are constants in C.
pub(crate) trait Choice: Sized {
    fn read<A: Abi>(value: i32) -> Result<Self>;
    fn write<A: Abi>(self) -> i32;
}

/// Implements [`Choice`]: `choices!(Order, Arg: C = ORDER_C, Fortran = ORDER_FORTRAN)`, where `Arg` is the class of
/// the error for any other value.
macro_rules! choices {
    ($type:ty, $class:ident: $($variant:ident = $constant:ident),+ $(,)?) => {
        impl $crate::convert::Choice for $type {
            fn read<A: $crate::abi::Abi>(value: i32) -> rmpi_base::Result<Self> {
                $(if value == A::$constant {
                    return Ok(Self::$variant);
                })+
                let names = [$(concat!("MPI_", stringify!($constant))),+];
                rmpi_base::bail!($class, "{value} is none of {}", names.join(", "))
            }

            fn write<A: $crate::abi::Abi>(self) -> i32 {
                match self {
                    $(Self::$variant => A::$constant,)+
                }
            }
        }
    };
}

pub(crate) use choices;
