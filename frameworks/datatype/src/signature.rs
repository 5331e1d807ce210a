//! The sequence of predefined types in a datatype, without their displacements.

use std::ops::ControlFlow;

use crate::datatype::{Kind, Shape};
use crate::summary::Summary;
use crate::{Datatype, Primitive};

type Measure = fn(&Summary) -> usize;

impl Datatype {
    /// The basic elements in the first `bytes` packed bytes of an array of this datatype, or `None` if those end inside
    /// an element (`MPI_Get_elements`). A pair is two elements.
    pub fn elements(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, |summary| summary.size, |summary| summary.elements)
    }

    /// The packed bytes of the first `elements` basic elements (`MPI_Status_set_elements`), or `None` if the datatype
    /// has no data or the bytes are too many.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        self.convert(elements, |summary| summary.elements, |summary| summary.size)
    }

    /// Measures by `to` the start of the signature that measures `amount` by `from`.
    fn convert(&self, mut amount: usize, from: Measure, to: Measure) -> Option<usize> {
        let (mut datatype, mut total) = (self, 0usize);
        while amount > 0 {
            let (unit, worth) = (from(datatype.summary()), to(datatype.summary()));
            total = total.checked_add(amount.checked_div(unit)?.checked_mul(worth)?)?;
            amount %= unit;
            datatype = match &datatype.0 {
                _ if amount == 0 => break,
                Kind::Predefined(primitive, _) => {
                    let value = Self::predefined(primitive.parts()?.0);
                    (amount == from(value.summary())).then_some(value)?
                }
                Kind::Derived(derived) => match &derived.shape {
                    Shape::Structure(fields) => fields.iter().find_map(|(length, _, of)| {
                        let Some(rest) = amount.checked_sub(length * from(of.summary())) else { return Some(of) };
                        (amount, total) = (rest, total.saturating_add(length * to(of.summary())));
                        None
                    })?,
                    shape => shape.children().next()?,
                },
            };
        }
        Some(total)
    }

    /// Visits the signature of `count` items as runs of `(type, count)`, until `visit` breaks.
    pub fn signature<B>(
        &self,
        count: usize,
        visit: &mut impl FnMut(Primitive, usize) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match (self.uniform(), self.derived().map(|derived| &derived.shape)) {
            _ if count == 0 || self.size() == 0 => ControlFlow::Continue(()),
            (Some(primitive), _) => visit(primitive, count * (self.size() / primitive.size())),
            (_, Some(Shape::Structure(fields))) => {
                for _ in 0..count {
                    for (length, _, of) in fields {
                        of.signature(*length, visit)?;
                    }
                }
                ControlFlow::Continue(())
            }
            (_, shape) => match shape.and_then(|shape| shape.children().next()) {
                Some(of) => of.signature(count * (self.size() / of.size()), visit),
                None => ControlFlow::Continue(()),
            },
        }
    }
}
