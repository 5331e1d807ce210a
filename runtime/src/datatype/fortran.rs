//! The datatypes of Fortran's parameterised numbers, with gfortran's kinds.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rmpi_base::{Result, bail};
use rmpi_datatype::Primitive::{self, *};

use super::{Combiner, Recipe, Type};
use crate::handle::Handle;
use crate::sync::lock;

/// The classes of `MPI_Type_match_size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberClass {
    /// `INTEGER`.
    Integer,
    /// `REAL`.
    Real,
    /// `COMPLEX`.
    Complex,
}

/// Decimal digits, decimal exponent range, and the real and complex types that have them, narrowest first.
const FLOATS: &[(i32, i32, Primitive, Primitive)] = &[
    (6, 37, Real4, Complex8),
    (15, 307, Real8, Complex16),
    #[cfg(target_arch = "x86_64")]
    (18, 4931, LongDouble, CLongDoubleComplex),
    (33, 4931, Real16, Complex32),
];

/// The decimal range of each integer type, narrowest first.
const INTEGERS: [(i32, Primitive); 5] = [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)];

/// These datatypes are never freed, so equal arguments get the same handle.
static MADE: Mutex<BTreeMap<Vec<i32>, Handle<Type>>> = Mutex::new(BTreeMap::new());

impl Type {
    /// The real or complex type, as `combiner` says, with `digits` and `range`. Either may be `undefined`, which is
    /// negative.
    pub fn f90_float(combiner: Combiner, digits: i32, range: i32, undefined: i32) -> Result<Handle<Type>> {
        if digits == undefined && range == undefined {
            bail!(Arg, "the precision and the range are both MPI_UNDEFINED");
        }
        let Some(&(.., real, complex)) = FLOATS.iter().find(|float| digits <= float.0 && range <= float.1) else {
            bail!(Arg, "no Fortran type has a precision of {digits} and a range of {range}");
        };
        Self::f90(combiner, &[digits, range], if combiner == Combiner::F90Complex { complex } else { real })
    }

    /// The integer type with `range`.
    pub fn f90_integer(range: i32) -> Result<Handle<Type>> {
        match INTEGERS.iter().find(|integer| range <= integer.0) {
            Some(&(_, primitive)) => Self::f90(Combiner::F90Integer, &[range], primitive),
            None => bail!(Arg, "no Fortran integer has a range of {range}"),
        }
    }

    /// The predefined type of `class` that has `size` bytes.
    pub fn match_size(class: NumberClass, size: usize) -> Result<Handle<Type>> {
        let candidates: &[Primitive] = match class {
            NumberClass::Integer => &INTEGERS.map(|integer| integer.1),
            NumberClass::Real => &[Real2, Real4, Real8, Real16],
            NumberClass::Complex => &[Complex4, Complex8, Complex16, Complex32],
        };
        match candidates.iter().find(|primitive| primitive.size() == size) {
            Some(&primitive) => Ok(Self::handle_of(primitive)),
            None => bail!(Arg, "no {class:?} type has {size} bytes"),
        }
    }

    fn f90(combiner: Combiner, arguments: &[i32], primitive: Primitive) -> Result<Handle<Type>> {
        let (mut made, key) = (lock(&MADE), [&[combiner as i32], arguments].concat());
        if let Some(&handle) = made.get(&key) {
            return Ok(handle);
        }
        let recipe = Recipe::new(combiner, false).ints(arguments);
        let handle = Handle::new_with(|handle| Arc::new(Self::permanent(primitive, recipe, handle)))?;
        made.insert(key, handle);
        Ok(handle)
    }
}
