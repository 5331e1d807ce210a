//! Datatypes for a part of an array of several dimensions.

use rmpi_base::{Result, bail, error};

use crate::Datatype;

/// Which index of an array runs fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// How a dimension is dealt out to processes. A block length of `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block for each process.
    Block(Option<usize>),
    /// Blocks in turn.
    Cyclic(Option<usize>),
    /// Not at all: the dimension is one block.
    None,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The elements of the whole array.
    pub size: usize,
    /// How they are dealt out.
    pub distribution: Distribution,
    /// The processes of the grid.
    pub processes: usize,
}

/// The indices chosen along a dimension of `size`: blocks of `length`, `period` apart, from `start` up to `end`.
struct Choice {
    size: usize,
    start: usize,
    end: usize,
    length: usize,
    period: usize,
}

impl Choice {
    fn of(&self, inner: &Datatype) -> Result<Datatype> {
        let size = isize::try_from(self.size).map_err(|_| error!(Arg, "the array size {} is too large", self.size))?;
        let extent = inner.extents(size)?;
        let bytes = |index: usize| index.min(self.size) as isize * inner.extent();
        let range = self.end.saturating_sub(self.start);
        let (rounds, rest) = (range / self.period, range % self.period);
        let whole = Datatype::hvector(rounds, self.length, bytes(self.period), inner)?.in_units(inner);
        let last = (rest.min(self.length), bytes(self.start + rounds * self.period), inner);
        let chosen = Datatype::structure([(1, bytes(self.start), &whole), last])?.in_units(inner);
        Ok(Datatype::resized(&chosen, 0, extent)?.in_units(inner))
    }
}

fn select(mut choices: Vec<Choice>, order: Order, of: &Datatype) -> Result<Datatype> {
    if choices.is_empty() {
        bail!(Arg, "an array needs at least one dimension");
    }
    if order == Order::C {
        choices.reverse();
    }
    choices.iter().try_fold(of.clone(), |inner, choice| choice.of(&inner))
}

impl Datatype {
    /// `MPI_Type_create_subarray`. A subsize may be zero.
    pub fn subarray(
        sizes: &[usize],
        subsizes: &[usize],
        starts: &[usize],
        order: Order,
        of: &Datatype,
    ) -> Result<Self> {
        if subsizes.len() != sizes.len() || starts.len() != sizes.len() {
            bail!(Arg, "there are {} sizes, {} subsizes and {} starts", sizes.len(), subsizes.len(), starts.len());
        }
        let choices = (0..sizes.len()).map(|i| {
            let (size, length, start) = (sizes[i], subsizes[i], starts[i]);
            if length > size || start > size - length {
                bail!(Arg, "in dimension {i}, the subsize {length} from the start {start} exceeds the size {size}");
            }
            Ok(Choice { size, start, end: start + length, length, period: length.max(1) })
        });
        select(choices.collect::<Result<_>>()?, order, of)
    }

    /// `MPI_Type_create_darray`: the share of `rank` in a row-major grid of `size` processes.
    pub fn darray(size: usize, rank: usize, axes: &[Axis], order: Order, of: &Datatype) -> Result<Self> {
        if axes.iter().try_fold(1, |product, axis| axis.processes.checked_mul(product)) != Some(size) {
            let grid: Vec<_> = axes.iter().map(|axis| axis.processes).collect();
            bail!(Arg, "the process grid {grid:?} does not have {size} processes");
        }
        if rank >= size {
            bail!(Arg, "the rank {rank} is not below the size {size}");
        }
        let mut below = size;
        let choices = axes.iter().enumerate().map(|(i, &Axis { size, distribution, processes })| {
            below /= processes;
            let length = match distribution {
                Distribution::Block(Some(0)) | Distribution::Cyclic(Some(0)) => {
                    bail!(Arg, "in dimension {i}, the distribution argument is 0")
                }
                Distribution::Block(Some(length)) if length < size.div_ceil(processes) => {
                    bail!(Arg, "in dimension {i}, {processes} blocks of {length} do not cover the size {size}")
                }
                Distribution::Block(length) => length.unwrap_or(size.div_ceil(processes)),
                Distribution::Cyclic(length) => length.unwrap_or(1),
                Distribution::None => size,
            };
            let (length, coordinate) = (length.max(1), rank / below % processes);
            let (start, period) = (length.saturating_mul(coordinate), length.saturating_mul(processes));
            Ok(Choice { size, start, end: size, length, period })
        });
        select(choices.collect::<Result<_>>()?, order, of)
    }
}
