//! The constructors of derived datatypes. Arguments come in the standard's order, and a block is
//! `(length, displacement)`.

use rmpi_base::{Result, error};

use crate::Datatype;
use crate::datatype::Shape;

impl Datatype {
    /// `MPI_Type_contiguous`.
    pub fn contiguous(count: usize, of: &Datatype) -> Result<Self> {
        Self::hvector(1, count, 0, of)
    }

    /// `MPI_Type_vector`: the stride is in extents of `of`.
    pub fn vector(count: usize, length: usize, stride: isize, of: &Datatype) -> Result<Self> {
        Self::hvector(count, length, if count > 1 { of.extents(stride)? } else { 0 }, of).map(|new| new.in_units(of))
    }

    /// `MPI_Type_create_hvector`: the stride is in bytes.
    pub fn hvector(count: usize, length: usize, stride: isize, of: &Datatype) -> Result<Self> {
        Self::derive(Shape::Strided { count, length, stride, of: of.clone() })
    }

    /// `MPI_Type_indexed`: displacements are in extents of `of`.
    pub fn indexed(blocks: impl IntoIterator<Item = (usize, isize)>, of: &Datatype) -> Result<Self> {
        let blocks = blocks.into_iter().filter(|block| block.0 > 0).map(|(length, at)| Ok((length, of.extents(at)?)));
        Self::derive(Shape::Indexed { blocks: blocks.collect::<Result<_>>()?, of: of.clone() })
            .map(|new| new.in_units(of))
    }

    /// `MPI_Type_create_hindexed`: displacements are in bytes.
    pub fn hindexed(blocks: impl IntoIterator<Item = (usize, isize)>, of: &Datatype) -> Result<Self> {
        Self::derive(Shape::Indexed { blocks: blocks.into_iter().collect(), of: of.clone() })
    }

    /// `MPI_Type_create_indexed_block`: displacements are in extents of `of`.
    pub fn indexed_block(length: usize, displacements: impl IntoIterator<Item = isize>, of: &Datatype) -> Result<Self> {
        Self::indexed(displacements.into_iter().map(|at| (length, at)), of)
    }

    /// `MPI_Type_create_hindexed_block`: displacements are in bytes.
    pub fn hindexed_block(
        length: usize,
        displacements: impl IntoIterator<Item = isize>,
        of: &Datatype,
    ) -> Result<Self> {
        Self::hindexed(displacements.into_iter().map(|at| (length, at)), of)
    }

    /// `MPI_Type_create_struct`: a field is `(length, displacement in bytes, datatype)`.
    pub fn structure<'a>(fields: impl IntoIterator<Item = (usize, isize, &'a Datatype)>) -> Result<Self> {
        Self::derive(Shape::Structure(fields.into_iter().map(|(length, at, of)| (length, at, of.clone())).collect()))
    }

    /// `MPI_Type_create_resized`.
    pub fn resized(of: &Datatype, lb: isize, extent: isize) -> Result<Self> {
        Self::derive(Shape::Resized { lb, extent, of: of.clone() })
    }

    /// `count` extents in bytes.
    pub(crate) fn extents(&self, count: isize) -> Result<isize> {
        let extent = self.extent();
        count.checked_mul(extent).ok_or_else(|| error!(Arg, "{count} extents of {extent} bytes do not fit 64 bits"))
    }
}
