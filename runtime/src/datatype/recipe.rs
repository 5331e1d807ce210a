//! How a datatype was made, for `MPI_Type_get_envelope` and `MPI_Type_get_contents`.

use std::sync::Arc;

use rmpi_base::Result;
use rmpi_datatype::Datatype;

use super::Type;
use crate::handle::Handle;

/// The constructors of datatypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the constructor of that name")]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    F90Real,
    F90Complex,
    F90Integer,
    Resized,
}

/// What remains of a datatype inside another, after its own handle is freed.
#[derive(Clone)]
pub struct Part {
    pub(super) layout: Datatype,
    pub(super) recipe: Arc<Recipe>,
    /// The handle of a datatype that is never freed.
    pub(super) permanent: Option<Handle<Type>>,
}

impl Part {
    /// The handle of a predefined datatype, or a new one for any other.
    pub fn to_handle(&self) -> Result<Handle<Type>> {
        self.permanent.map_or_else(|| Handle::new(Type::of(self.clone(), true)), Ok)
    }
}

/// A constructor with its arguments as the program gave them, sorted into the standard's four arrays.
pub struct Recipe {
    /// The constructor.
    pub combiner: Combiner,
    /// Whether its large-count form was used, which puts every count and address among the large counts.
    pub large: bool,
    /// The `int` arguments.
    pub integers: Vec<i32>,
    /// The `MPI_Aint` arguments.
    pub addresses: Vec<isize>,
    /// The `MPI_Count` arguments.
    pub large_counts: Vec<i64>,
    /// The datatype arguments.
    pub parts: Vec<Part>,
}

impl Recipe {
    /// A recipe without arguments yet. They are added in the constructor's order.
    pub fn new(combiner: Combiner, large: bool) -> Self {
        Self { combiner, large, integers: vec![], addresses: vec![], large_counts: vec![], parts: vec![] }
    }

    /// Adds arguments that are `int`s in both forms.
    pub fn ints(mut self, values: &[i32]) -> Self {
        self.integers.extend(values);
        self
    }

    /// Adds counts or lengths.
    pub fn counts(self, values: &[usize]) -> Self {
        self.widening(values.iter().map(|&value| value as i64))
    }

    /// Adds displacements or strides in items.
    pub fn steps(self, values: &[isize]) -> Self {
        self.widening(values.iter().map(|&value| value as i64))
    }

    /// Adds displacements, strides or bounds in bytes.
    pub fn bytes(mut self, values: &[isize]) -> Self {
        if self.large {
            return self.steps(values);
        }
        self.addresses.extend(values);
        self
    }

    /// Adds a datatype.
    pub fn part(mut self, datatype: &Type) -> Self {
        self.parts.push(datatype.part.clone());
        self
    }

    fn widening(mut self, values: impl Iterator<Item = i64>) -> Self {
        if self.large {
            self.large_counts.extend(values);
        } else {
            self.integers.extend(values.map(|value| value as i32));
        }
        self
    }
}

/// Duplicates can be chained without limit, so their recipes are dropped in a loop.
impl Drop for Recipe {
    fn drop(&mut self) {
        while let Some(part) = self.parts.pop() {
            if let Some(mut recipe) = Arc::into_inner(part.recipe) {
                self.parts.append(&mut recipe.parts);
            }
        }
    }
}
