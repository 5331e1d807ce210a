//! `MPI_LB` and `MPI_UB`: empty datatypes by which MPI-1 programs set the bounds of a structure.

use std::sync::Arc;

use rmpi_base::{Result, error};
use rmpi_datatype::Datatype;

use super::{Combiner, Part, Recipe, Type};
use crate::handle::{Handle, PREDEFINED};

impl Type {
    /// `MPI_LB`.
    pub const LB: Handle<Type> = Handle::predefined(PREDEFINED - 2);
    /// `MPI_UB`.
    pub const UB: Handle<Type> = Handle::predefined(PREDEFINED - 1);

    pub(super) fn marker(id: u32) -> Option<Self> {
        let (handle, name) = [(Self::LB, "MPI_LB"), (Self::UB, "MPI_UB")].into_iter().find(|it| it.0.id() == id)?;
        let (layout, recipe) = (Datatype::structure([]).ok()?, Arc::new(Recipe::new(Combiner::Named, false)));
        let marker = Self::of(Part { layout, recipe, permanent: Some(handle) }, true);
        marker.name.set(name);
        Some(marker)
    }

    /// The layout of a structure of `(length, displacement, type)` fields, whose markers override its bounds.
    pub fn structure<'a>(fields: impl Iterator<Item = (usize, isize, &'a Type)> + Clone) -> Result<Datatype> {
        let plain = Datatype::structure(fields.clone().map(|(length, place, of)| (length, place, of.layout())))?;
        let places = |marker| {
            let marked = fields.clone().filter(move |&(length, _, of)| length > 0 && of.part.permanent == Some(marker));
            marked.map(|(_, place, _)| place)
        };
        let (lb, ub) = match (places(Self::LB).min(), places(Self::UB).max()) {
            (None, None) => return Ok(plain),
            (lb, ub) => (lb.unwrap_or(plain.lb()), ub.unwrap_or(plain.ub())),
        };
        let extent = ub.checked_sub(lb).ok_or_else(|| error!(Arg, "the bounds {lb} and {ub} are too far apart"))?;
        Datatype::resized(&plain, lb, extent)
    }
}
