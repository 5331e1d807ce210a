//! How a datatype lies in a file whose representation gives the predefined types other sizes.

use std::collections::HashMap;
use std::sync::Arc;

use rmpi_base::Result;

use crate::datatype::{Derived, Kind, Shape};
use crate::{Datatype, Primitive};

impl Datatype {
    /// The layout, in unaligned bytes, that this datatype has if each basic element takes `size_of` bytes.
    /// Displacements that were given in extents scale with those extents; those given in bytes stay.
    pub fn stored(&self, size_of: &dyn Fn(Primitive) -> Result<usize>) -> Result<Datatype> {
        Translation { size_of, done: HashMap::new() }.of(self)
    }

    /// Notes that the displacements of this new datatype were given in extents of `unit`, which is a part of it.
    pub(crate) fn in_units(mut self, unit: &Datatype) -> Self {
        if let Kind::Derived(derived) = &mut self.0 {
            Arc::get_mut(derived).expect("a new datatype is not shared").unit = Some(unit.clone());
        }
        self
    }
}

struct Translation<'a> {
    size_of: &'a dyn Fn(Primitive) -> Result<usize>,
    done: HashMap<*const Derived, Datatype>,
}

impl Translation<'_> {
    fn of(&mut self, datatype: &Datatype) -> Result<Datatype> {
        let derived = match &datatype.0 {
            Kind::Predefined(primitive, _) => return self.predefined(*primitive),
            Kind::Derived(derived) => &**derived,
        };
        if let Some(known) = self.done.get(&(&raw const *derived)) {
            return Ok(known.clone());
        }
        // Children first, so that the recursion passes through this small frame alone.
        for child in derived.shape.children().filter(|child| child.derived().is_some()) {
            self.of(child)?;
        }
        self.derived(derived)
    }

    #[inline(never)]
    fn predefined(&self, primitive: Primitive) -> Result<Datatype> {
        let size = match primitive.parts() {
            _ if primitive.size() == 0 => return Ok(Datatype::predefined(primitive).clone()),
            Some((value, index)) => (self.size_of)(value)?.saturating_add((self.size_of)(index)?),
            None => (self.size_of)(primitive)?,
        };
        Datatype::contiguous(size, Datatype::predefined(Primitive::Byte))
    }

    #[inline(never)]
    fn derived(&mut self, derived: &Derived) -> Result<Datatype> {
        let unit = derived.unit.as_ref().map(|unit| Ok((unit.extent(), self.of(unit)?))).transpose()?;
        let scale = |bytes: isize| match &unit {
            Some((extent, stored)) => stored.extents(bytes.checked_div(*extent).unwrap_or(0)),
            None => Ok(bytes),
        };
        let stored = Datatype::derive(match &derived.shape {
            Shape::Strided { count, length, stride, of } => {
                Shape::Strided { count: *count, length: *length, stride: scale(*stride)?, of: self.of(of)? }
            }
            Shape::Indexed { blocks, of } => {
                let blocks = blocks.iter().map(|&(length, at)| Ok((length, scale(at)?)));
                Shape::Indexed { blocks: blocks.collect::<Result<_>>()?, of: self.of(of)? }
            }
            Shape::Structure(fields) => {
                let fields = fields.iter().map(|(length, at, of)| Ok((*length, scale(*at)?, self.of(of)?)));
                Shape::Structure(fields.collect::<Result<_>>()?)
            }
            Shape::Resized { lb, extent, of } => {
                Shape::Resized { lb: scale(*lb)?, extent: scale(*extent)?, of: self.of(of)? }
            }
        })?;
        self.done.insert(derived, stored.clone());
        Ok(stored)
    }
}
