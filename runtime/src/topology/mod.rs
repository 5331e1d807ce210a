//! Process topologies. Ranks are never reordered, so only a distributed graph given in pieces takes communication.

mod cartesian;
mod dims;
mod distributed;
mod graph;

use std::sync::Arc;

use rmpi_base::{Error, Rank, Result, bail, error};

pub use cartesian::{Cartesian, Dimension};
pub use dims::balance;
pub use distributed::{Edges, Weights};
pub use graph::Graph;

use crate::comm::Comm;
use crate::group::Group;

/// The kinds of topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopologyKind {
    /// A grid.
    Cartesian,
    /// A graph that every rank knows.
    Graph,
    /// A graph of which each rank knows its own edges.
    Distributed,
}

/// This process's neighbours, in the order of neighbourhood collectives. `None` is `MPI_PROC_NULL`.
pub struct Neighbours {
    /// Who sends to it.
    pub sources: Arc<[Option<Rank>]>,
    /// Whom it sends to.
    pub destinations: Arc<[Option<Rank>]>,
    /// Whether they come in pairs, down and up each dimension.
    pub cartesian: bool,
}

/// What a communicator shares with its duplicates.
pub(crate) struct Topology {
    shape: Shape,
    neighbours: Neighbours,
}

enum Shape {
    Cartesian(Cartesian),
    Graph(Graph),
    Distributed(Option<Weights>),
}

impl Comm {
    /// The kind of its topology, if it has one.
    pub fn topology_kind(&self) -> Option<TopologyKind> {
        self.shape().map(|shape| match shape {
            Shape::Cartesian(_) => TopologyKind::Cartesian,
            Shape::Graph(_) => TopologyKind::Graph,
            Shape::Distributed(_) => TopologyKind::Distributed,
        })
    }

    /// This process's neighbours in the topology.
    #[inline]
    pub fn neighbours(&self) -> Result<&Neighbours> {
        self.topology.get().map(|topology| &topology.neighbours).ok_or_else(|| lacks("process"))
    }

    /// This process's rank in a topology of `size` processes, if it would be in it.
    pub fn rank_among(&self, size: u32) -> Result<Option<Rank>> {
        self.require_intra()?;
        if size > self.size() {
            bail!(Arg, "a topology of {size} processes does not fit a communicator of size {}", self.size());
        }
        Ok(Some(self.rank()).filter(|rank| rank.0 < size))
    }

    /// A communicator of the first `size` ranks.
    fn prefix(&self, size: u32) -> Result<Option<Arc<Comm>>> {
        let members = |_| self.group().include_ranges(&[[0, size as i32 - 1, 1]]);
        let group = self.rank_among(size)?.map_or(Ok(Group::empty()), members)?;
        self.part(self.next_context(), group)
    }

    fn shape(&self) -> Option<&Shape> {
        self.topology.get().map(|topology| &topology.shape)
    }

    fn attach(&self, shape: Shape, sources: Arc<[Option<Rank>]>, destinations: Arc<[Option<Rank>]>) {
        let neighbours = Neighbours { sources, destinations, cartesian: matches!(shape, Shape::Cartesian(_)) };
        self.topology.get_or_init(|| Arc::new(Topology { shape, neighbours }));
    }
}

#[cold]
fn lacks(kind: &str) -> Error {
    error!(Topology, "argument comm: the communicator has no {kind} topology")
}

/// `numbers`, the argument `name`, as ranks below `size`.
fn ranks(name: &str, numbers: &[i32], size: u32) -> Result<Vec<Rank>> {
    let rank = |(at, &number): (usize, &i32)| match u32::try_from(number) {
        Ok(rank) if rank < size => Ok(Rank(rank)),
        _ => bail!(Rank, "argument {name}: element {at}: there is no rank {number} among {size} processes"),
    };
    numbers.iter().enumerate().map(rank).collect()
}
