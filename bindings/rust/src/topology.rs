//! Communicators whose ranks have neighbours.

use std::ops::Deref;

use rmpi_base::{Rank, Result, bail, error};
use rmpi_runtime::topology::{Cartesian, Edges, balance};

use crate::{Comm, status};

/// A communicator whose ranks lie on a grid of `N` dimensions, in row-major order.
#[derive(Debug)]
pub struct Grid<const N: usize>(Comm);

/// The most even way to lay out `ranks` on a grid, the longest dimension first.
pub fn balanced_dims<const N: usize>(ranks: usize) -> Result<[usize; N]> {
    let mut dims = [0; N];
    balance(narrow(ranks)?, &mut dims)?;
    Ok(dims.map(|size| size as usize))
}

fn narrow<T: TryInto<i32> + Copy + std::fmt::Display>(number: T) -> Result<i32> {
    number.try_into().map_err(|_| error!(Dims, "{number} is beyond the size of any grid"))
}

impl Comm {
    /// The ranks on a grid with a place for each. A `periodic` dimension wraps around. All ranks call it.
    pub fn grid<const N: usize>(&self, dims: [usize; N], periodic: [bool; N]) -> Result<Grid<N>> {
        let grid = Cartesian::new(&dims.into_iter().map(narrow).collect::<Result<Vec<_>>>()?, &periodic)?;
        if grid.size() as usize != self.size() {
            bail!(Dims, "the grid {dims:?} has {} places, but there are {} ranks", grid.size(), self.size());
        }
        self.among_own(|raw| raw.with_grid(grid)).map(Grid)
    }

    /// The ranks in a graph in which this one receives from `sources` and sends to `destinations`. All ranks call it,
    /// and both ends of an edge name it.
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Comm> {
        let (sources, destinations) = (status::ranks(sources)?, status::ranks(destinations)?);
        let edges = |ranks| Edges { ranks, weights: None };
        self.in_turn(|raw| raw.with_adjacent(edges(&sources), edges(&destinations))).map(Self::new)
    }

    /// Whom neighbourhood collectives receive from. On a grid, these are the ranks below and above in each dimension,
    /// and `None` beyond an edge.
    pub fn sources(&self) -> Result<Vec<Option<usize>>> {
        Ok(numbers(&self.raw.neighbours()?.sources))
    }

    /// Whom neighbourhood collectives send to. On a grid, these are the [`sources`](Self::sources).
    pub fn destinations(&self) -> Result<Vec<Option<usize>>> {
        Ok(numbers(&self.raw.neighbours()?.destinations))
    }
}

fn numbers(ranks: &[Option<Rank>]) -> Vec<Option<usize>> {
    ranks.iter().map(|rank| rank.map(Rank::index)).collect()
}

impl<const N: usize> Grid<N> {
    fn shape(&self) -> &Cartesian {
        self.0.raw.cartesian().expect("a grid's communicator has one")
    }

    /// The number of ranks along each dimension.
    pub fn dims(&self) -> [usize; N] {
        std::array::from_fn(|at| self.shape().dimensions()[at].size as usize)
    }

    /// Where this rank lies.
    pub fn coordinates(&self) -> [usize; N] {
        let coordinates = self.shape().coordinates(self.0.raw.rank());
        std::array::from_fn(|at| coordinates[at] as usize)
    }

    /// The rank at `coordinates`, which wrap around in periodic dimensions. `None` beyond an edge.
    pub fn rank_at(&self, coordinates: [isize; N]) -> Option<usize> {
        let coordinates = coordinates.into_iter().map(narrow).collect::<Result<Vec<_>>>().ok()?;
        self.shape().rank(&coordinates).ok().map(Rank::index)
    }

    /// The ranks `distance` steps below and above this one in `dimension`. Sends and receives take them as they are.
    pub fn shift(&self, dimension: usize, distance: isize) -> Result<[Option<usize>; 2]> {
        let ranks = self.shape().shift(self.0.raw.rank(), narrow(dimension)?, narrow(distance)?)?;
        Ok(ranks.map(|rank| rank.map(Rank::index)))
    }

    /// The grid through this rank with only the `M` dimensions to `keep`, such as its row. All ranks call it.
    pub fn subgrid<const M: usize>(&self, keep: [bool; N]) -> Result<Grid<M>> {
        if keep.iter().filter(|&&keep| keep).count() != M {
            bail!(Dims, "{keep:?} does not keep {M} dimensions");
        }
        self.0.in_turn(|raw| raw.subgrid(&keep)).map(|raw| Grid(Comm::new(raw)))
    }
}

impl<const N: usize> Deref for Grid<N> {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.0
    }
}
