//! Graphs of which each rank keeps only its own edges.

use std::sync::Arc;

use rmpi_base::{Rank, Result, bail};

use super::{Shape, lacks, ranks};
use crate::comm::{Comm, Scaffold};

/// The far ends of some edges, and as many weights unless the graph has none.
#[derive(Clone, Copy, Debug)]
pub struct Edges<'a> {
    /// The ranks.
    pub ranks: &'a [i32],
    /// The weights.
    pub weights: Option<&'a [u32]>,
}

/// The weights of a rank's edges, in the order of its neighbours.
#[derive(Debug)]
pub struct Weights {
    /// Those of the edges that arrive.
    pub sources: Vec<u32>,
    /// Those of the edges that leave.
    pub destinations: Vec<u32>,
}

impl Comm {
    /// A communicator in whose graph this rank has these edges.
    pub fn with_adjacent(&self, sources: Edges, destinations: Edges) -> Result<Arc<Comm>> {
        self.require_intra()?;
        let sides = [sources, destinations];
        let weighted = sides.iter().any(|side| side.weights.is_some())
            && sides.iter().all(|side| side.weights.is_some() || side.ranks.is_empty());
        if !weighted && sides.iter().any(|side| side.weights.is_some_and(|weights| !weights.is_empty())) {
            bail!(Arg, "only one of the arguments sourceweights and destweights is MPI_UNWEIGHTED");
        }
        let [ins, outs] = sides.map(|side| side.weights.unwrap_or_default().to_vec());
        self.with_edges(
            ranks("sources", sources.ranks, self.size())?,
            ranks("destinations", destinations.ranks, self.size())?,
            weighted.then_some(Weights { sources: ins, destinations: outs }),
        )
    }

    /// A communicator whose graph has the edges that any rank names: `degrees[i]` of the `destinations`, in turn, are
    /// those of `sources[i]`. A rank's neighbours come in ascending order.
    pub fn with_distributed(&self, sources: &[i32], degrees: &[usize], destinations: Edges) -> Result<Arc<Comm>> {
        /// Which end of its edge a record goes to.
        const ARRIVES: u32 = 0;
        const LEAVES: u32 = 1;

        self.require_intra()?;
        let starts = ranks("sources", sources, self.size())?.into_iter().zip(degrees);
        let starts = starts.flat_map(|(source, &degree)| std::iter::repeat_n(source, degree));
        let weights = destinations.weights.unwrap_or_default().iter().copied().chain(std::iter::repeat(0));
        let edges = starts.zip(ranks("destinations", destinations.ranks, self.size())?).zip(weights);
        let records =
            edges.flat_map(|((from, to), weight)| [[to.0, ARRIVES, from.0, weight], [from.0, LEAVES, to.0, weight]]);
        let mut own = Scaffold::new(self.next_context(), self.group())?.route(records.collect())?;
        own.sort_unstable();
        let side =
            |end| own.iter().filter(|record| record[1] == end).map(|record| (Rank(record[2]), record[3])).unzip();
        let ((sources, ins), (targets, outs)) = (side(ARRIVES), side(LEAVES));
        self.with_edges(sources, targets, destinations.weights.map(|_| Weights { sources: ins, destinations: outs }))
    }

    /// The weights of this rank's edges in a distributed graph, unless it has none.
    pub fn weights(&self) -> Result<Option<&Weights>> {
        let Some(Shape::Distributed(weights)) = self.shape() else { return Err(lacks("distributed graph")) };
        Ok(weights.as_ref())
    }

    fn with_edges(&self, sources: Vec<Rank>, destinations: Vec<Rank>, weights: Option<Weights>) -> Result<Arc<Comm>> {
        let comm = self.child(self.next_context(), self.group().clone(), None)?;
        let [sources, destinations] = [sources, destinations].map(|ranks| ranks.into_iter().map(Some).collect());
        comm.attach(Shape::Distributed(weights), sources, destinations);
        Ok(comm)
    }
}
