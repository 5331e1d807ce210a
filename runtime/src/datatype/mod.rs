//! Datatypes as programs hold them: a layout with its recipe, commit state, name and attributes.

mod fortran;
pub mod pack;
mod recipe;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use fortran::NumberClass;
pub use recipe::{Combiner, Part, Recipe};
use rmpi_base::{Result, bail};
use rmpi_datatype::{Datatype, Primitive};

use crate::attribute::Attributes;
use crate::handle::Handle;
use crate::name::Name;

/// What an `MPI_Datatype` names.
pub struct Type {
    part: Part,
    committed: AtomicBool,
    /// What the program has cached on it.
    pub attributes: Attributes,
    /// What the program calls it.
    pub name: Name,
}

crate::object!(Type, "datatype", Type, |id| primitive_of(id).map(Type::named));

const fn primitive_of(id: u32) -> Option<Primitive> {
    let index = (id as usize).wrapping_sub(1);
    if index < Primitive::ALL.len() { Some(Primitive::ALL[index]) } else { None }
}

/// The layout of the predefined datatype whose handle has this id.
pub const fn predefined_layout(id: u32) -> Option<&'static Datatype> {
    match primitive_of(id) {
        Some(primitive) => Some(Datatype::predefined(primitive)),
        None => None,
    }
}

impl Type {
    /// The handle of a predefined datatype.
    pub const fn handle_of(primitive: Primitive) -> Handle<Type> {
        Handle::predefined(primitive as u32 + 1)
    }

    fn of(part: Part, committed: bool) -> Self {
        Self { part, committed: committed.into(), attributes: Attributes::new(), name: Name::new() }
    }

    fn named(primitive: Primitive) -> Self {
        let named = Self::permanent(primitive, Recipe::new(Combiner::Named, false), Self::handle_of(primitive));
        named.name.set(primitive.name());
        named
    }

    fn permanent(primitive: Primitive, recipe: Recipe, handle: Handle<Type>) -> Self {
        let layout = Datatype::predefined(primitive).clone();
        Self::of(Part { layout, recipe: Arc::new(recipe), permanent: Some(handle) }, true)
    }

    /// A new, uncommitted datatype.
    pub fn create(layout: Datatype, recipe: Recipe) -> Result<Handle<Type>> {
        Handle::new(Self::of(Part { layout, recipe: Arc::new(recipe), permanent: None }, false))
    }

    /// A handle that the program must free, for a layout that the library holds, such as that of a file view.
    pub fn share(&self) -> Result<Handle<Type>> {
        self.part.to_handle()
    }

    /// `MPI_Type_dup`: the same layout and commit state, and the attributes that their callbacks pass on.
    pub fn duplicate(handle: Handle<Type>) -> Result<Handle<Type>> {
        let original = handle.get()?;
        let new = Self::create(original.layout().clone(), Recipe::new(Combiner::Dup, false).part(&original))?;
        let copy = new.get()?;
        copy.committed.store(original.committed.load(Relaxed), Relaxed);
        if let Err(failure) = original.attributes.copy_to(handle.id(), &copy.attributes) {
            // The copy callback's failure is the one to report.
            let _ = copy.attributes.clear(new.id());
            new.remove()?;
            return Err(failure);
        }
        Ok(new)
    }

    /// Ends the handle. Operations in flight, and datatypes made from this one, are not affected.
    pub fn free(handle: Handle<Type>) -> Result<()> {
        let datatype = handle.get()?;
        if datatype.part.permanent.is_some() {
            bail!(Type, "a predefined datatype cannot be freed");
        }
        datatype.attributes.clear(handle.id())?;
        handle.remove().map(drop)
    }

    /// Makes the datatype ready for communication.
    pub fn commit(&self) {
        self.layout().commit();
        self.committed.store(true, Relaxed);
    }

    /// The layout.
    #[inline]
    pub fn layout(&self) -> &Datatype {
        &self.part.layout
    }

    /// The layout, for a use that needs a committed datatype.
    #[inline]
    pub fn committed(&self) -> Result<&Datatype> {
        if !self.committed.load(Relaxed) {
            bail!(Type, "the datatype is not committed; call MPI_Type_commit first");
        }
        Ok(self.layout())
    }

    /// How the datatype was made.
    pub fn recipe(&self) -> &Recipe {
        &self.part.recipe
    }

    /// How many whole items `bytes` are, if they are a whole number (`MPI_Get_count`).
    #[inline]
    pub fn items_in(&self, bytes: usize) -> Option<usize> {
        match self.layout().size() {
            0 => (bytes == 0).then_some(0),
            size => bytes.is_multiple_of(size).then(|| bytes / size),
        }
    }

    /// The predefined pair of a value and an index, if there is one.
    pub fn pair(value: &Type, index: &Type) -> Option<Handle<Type>> {
        Primitive::pair(value.layout().primitive()?, index.layout().primitive()?).map(Self::handle_of)
    }
}
