//! Graphs that every rank knows whole.

use std::sync::Arc;

use rmpi_base::{Rank, Result, bail};

use super::{Shape, lacks, ranks};
use crate::comm::Comm;

/// The neighbours of each node, one list after the other.
#[derive(Debug)]
pub struct Graph {
    ends: Vec<usize>,
    edges: Vec<Rank>,
}

impl Graph {
    /// The graph whose lists end at `ends`. `edges` gives all lists, once it is told their total length.
    pub fn new(ends: Vec<usize>, edges: impl FnOnce(usize) -> Result<Vec<i32>>) -> Result<Self> {
        if let Some(at) = ends.windows(2).position(|pair| pair[0] > pair[1]) {
            bail!(Arg, "argument index: element {}: {} is less than the {} before it", at + 1, ends[at + 1], ends[at]);
        }
        let edges = ranks("edges", &edges(ends.last().copied().unwrap_or(0))?, ends.len() as u32)?;
        Ok(Self { ends, edges })
    }

    /// The number of nodes.
    pub fn size(&self) -> u32 {
        self.ends.len() as u32
    }

    /// Where each node's list ends.
    pub fn ends(&self) -> &[usize] {
        &self.ends
    }

    /// All lists.
    pub fn edges(&self) -> &[Rank] {
        &self.edges
    }

    /// The list of `rank`, which is in the graph.
    pub fn neighbours(&self, rank: Rank) -> &[Rank] {
        &self.edges[rank.index().checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[rank.index()]]
    }
}

impl Comm {
    /// A communicator of the first ranks, connected as `graph`.
    pub fn with_graph(&self, graph: Graph) -> Result<Option<Arc<Comm>>> {
        Ok(self.prefix(graph.size())?.inspect(|comm| {
            let neighbours: Arc<[_]> = graph.neighbours(comm.rank()).iter().copied().map(Some).collect();
            comm.attach(Shape::Graph(graph), neighbours.clone(), neighbours);
        }))
    }

    /// Its graph.
    pub fn graph(&self) -> Result<&Graph> {
        let Some(Shape::Graph(graph)) = self.shape() else { return Err(lacks("graph")) };
        Ok(graph)
    }
}
