//! Grids and tori, with ranks in row-major order.

use std::sync::Arc;

use rmpi_base::{Rank, Result, bail};

use super::{Shape, lacks};
use crate::comm::Comm;

/// One dimension of a grid.
#[derive(Clone, Copy, Debug)]
pub struct Dimension {
    /// The number of processes along it.
    pub size: u32,
    /// Whether it wraps around.
    pub periodic: bool,
    /// How far apart the ranks of neighbours along it are.
    stride: u32,
}

impl Dimension {
    fn coordinate(&self, rank: Rank) -> u32 {
        rank.0 / self.stride % self.size
    }

    fn wrap(&self, coordinate: i64) -> Option<u32> {
        let wrapped = coordinate.rem_euclid(self.size.into());
        (self.periodic || wrapped == coordinate).then_some(wrapped as u32)
    }

    fn neighbour(&self, rank: Rank, distance: i64) -> Option<Rank> {
        let own = self.coordinate(rank);
        Some(Rank(rank.0 - own * self.stride + self.wrap(i64::from(own) + distance)? * self.stride))
    }
}

/// A grid. One without dimensions has a single process.
#[derive(Debug)]
pub struct Cartesian {
    dimensions: Vec<Dimension>,
    size: u32,
}

impl Cartesian {
    /// The grid with these sizes, and as many `periods`.
    pub fn new(dims: &[i32], periods: &[bool]) -> Result<Self> {
        let (mut dimensions, mut stride) = (Vec::with_capacity(dims.len()), 1i32);
        for (at, (&size, &periodic)) in dims.iter().zip(periods).enumerate().rev() {
            if size <= 0 {
                bail!(Dims, "argument dims: element {at}: {size} is not positive");
            }
            dimensions.push(Dimension { size: size as u32, periodic, stride: stride as u32 });
            let Some(product) = stride.checked_mul(size) else {
                bail!(Arg, "argument dims: the grid has more than {} processes", i32::MAX);
            };
            stride = product;
        }
        dimensions.reverse();
        Ok(Self { dimensions, size: stride as u32 })
    }

    /// The number of processes.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The dimensions.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// The coordinates of `rank`, which is in the grid.
    pub fn coordinates(&self, rank: Rank) -> Vec<u32> {
        self.dimensions.iter().map(|dimension| dimension.coordinate(rank)).collect()
    }

    /// The rank at `coordinates`, one for each dimension. Periodic ones wrap around.
    pub fn rank(&self, coordinates: &[i32]) -> Result<Rank> {
        let offset = |(at, (dimension, &given)): (usize, (&Dimension, &i32))| match dimension.wrap(given.into()) {
            Some(coordinate) => Ok(coordinate * dimension.stride),
            None => bail!(Arg, "argument coords: element {at}: {given} is outside a dimension of {}", dimension.size),
        };
        self.dimensions.iter().zip(coordinates).enumerate().map(offset).sum::<Result<_>>().map(Rank)
    }

    /// The ranks `distance` steps before and after `rank` along `direction`.
    pub fn shift(&self, rank: Rank, direction: i32, distance: i32) -> Result<[Option<Rank>; 2]> {
        let Some(dimension) = usize::try_from(direction).ok().and_then(|at| self.dimensions.get(at)) else {
            bail!(
                Arg,
                "argument direction: a grid of {} dimensions has none numbered {direction}",
                self.dimensions.len()
            );
        };
        Ok([-1, 1].map(|sign| dimension.neighbour(rank, sign * i64::from(distance))))
    }
}

impl Comm {
    /// A communicator of the first ranks, arranged as `grid`.
    pub fn with_grid(&self, grid: Cartesian) -> Result<Option<Arc<Comm>>> {
        Ok(self.prefix(grid.size)?.inspect(|comm| comm.attach_grid(grid)))
    }

    /// Its grid.
    pub fn cartesian(&self) -> Result<&Cartesian> {
        let Some(Shape::Cartesian(grid)) = self.shape() else { return Err(lacks("Cartesian")) };
        Ok(grid)
    }

    /// The grid through this process that has only the dimensions to `keep`.
    pub fn subgrid(&self, keep: &[bool]) -> Result<Arc<Comm>> {
        let all = self.cartesian()?.dimensions.iter().zip(keep);
        let kept: Vec<_> = all.filter_map(|(dimension, &keep)| keep.then_some(dimension)).collect();
        let (dims, periods): (Vec<_>, Vec<_>) = kept.iter().map(|kept| (kept.size as i32, kept.periodic)).unzip();
        let grid = Cartesian::new(&dims, &periods)?;
        let origin = self.rank().0 - kept.iter().map(|kept| kept.coordinate(self.rank()) * kept.stride).sum::<u32>();
        let member = |rank| {
            let steps = grid.dimensions.iter().zip(&kept).map(|(new, old)| new.coordinate(Rank(rank)) * old.stride);
            self.group().peer(Rank(origin + steps.sum::<u32>()))
        };
        let comm = self.child(self.next_context().derive(origin.into()), (0..grid.size).map(member).collect(), None)?;
        comm.attach_grid(grid);
        Ok(comm)
    }

    fn attach_grid(&self, grid: Cartesian) {
        let around = |dimension: &Dimension| [-1, 1].map(|step| dimension.neighbour(self.rank(), step));
        let neighbours: Arc<[_]> = grid.dimensions.iter().flat_map(around).collect();
        self.attach(Shape::Cartesian(grid), neighbours.clone(), neighbours);
    }
}
