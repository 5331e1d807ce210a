//! Process topologies.

use rmpi_base::{Class, Rank, Result};
use rmpi_runtime::comm::Comm;
use rmpi_runtime::handle::Handle;
use rmpi_runtime::topology::{Cartesian, Edges, Graph, TopologyKind, balance};

use super::comm::{Hints, Made, hinted, made};
use crate::abi::Abi;
use crate::call::named;
use crate::convert::{Address, Unsized, arrays, choices, memory, number};

choices!(TopologyKind, Arg: Cartesian = CART, Graph = GRAPH, Distributed = DIST_GRAPH);

/// The program's array of weights, or `None` for `MPI_UNWEIGHTED`.
pub(crate) struct GivenWeights(Option<Address>);

impl GivenWeights {
    /// # Safety
    /// The contract of `convert`.
    pub(crate) unsafe fn at<A: Abi>(array: Address) -> Self {
        let usable = if array.addr() == A::WEIGHTS_EMPTY { std::ptr::null_mut() } else { array };
        Self((array.addr() != A::UNWEIGHTED).then_some(usable))
    }

    fn read(&self, length: usize, name: &'static &'static str) -> Result<Option<Vec<u32>>> {
        // SAFETY: the promise made to `at`.
        let weight =
            |array, index| Ok(number::natural(unsafe { memory::load::<i32>(array, index) }, Class::Arg)? as u32);
        named(self.0.map(|array| arrays::read(array, length, |index| weight(array, index))).transpose(), name)
    }
}

pub(crate) unsafe fn store_weights<A: Abi>(array: Address, weights: &[u32]) -> Result<()> {
    // SAFETY: the contract of `convert`.
    unsafe {
        if let GivenWeights(Some(array)) = GivenWeights::at::<A>(array) {
            arrays::check(array, weights.len())?;
            weights.iter().enumerate().for_each(|(index, &weight)| memory::store(array, index, weight));
        }
    }
    Ok(())
}

/// As many of `items` as there is room for.
fn first<T: Copy>(items: &[T], room: usize) -> Vec<T> {
    items[..items.len().min(room)].to_vec()
}

fn rank_in(comm: &Comm, rank: i32) -> Result<Rank> {
    named(comm.group().rank(rank.into()), &"rank")
}

pub(crate) fn topo_test(comm: &Comm) -> Result<Option<TopologyKind>> {
    Ok(comm.topology_kind())
}

pub(crate) fn dims_create(nodes: i32, mut dims: Vec<i32>) -> Result<Vec<i32>> {
    balance(nodes, &mut dims).map(|()| dims)
}

pub(crate) fn cart_create(comm: &Comm, dims: Vec<i32>, periods: Vec<bool>, _reorder: bool) -> Result<Made> {
    comm.with_grid(Cartesian::new(&dims, &periods)?).map(made)
}

pub(crate) fn cart_map(comm: &Comm, dims: Vec<i32>, periods: Vec<bool>) -> Result<Option<Rank>> {
    comm.rank_among(Cartesian::new(&dims, &periods)?.size())
}

pub(crate) fn cart_sub(comm: &Comm, keep: Unsized<bool>) -> Result<Handle<Comm>> {
    Ok(comm.subgrid(&keep(cartdim_get(comm)?)?)?.handle())
}

pub(crate) fn cartdim_get(comm: &Comm) -> Result<usize> {
    Ok(comm.cartesian()?.dimensions().len())
}

pub(crate) fn cart_get(comm: &Comm) -> Result<(Vec<u32>, Vec<bool>, Vec<u32>)> {
    let grid = comm.cartesian()?;
    let (dims, periods) = grid.dimensions().iter().map(|dimension| (dimension.size, dimension.periodic)).unzip();
    Ok((dims, periods, grid.coordinates(comm.rank())))
}

pub(crate) fn cart_rank(comm: &Comm, coordinates: Unsized<i32>) -> Result<Rank> {
    comm.cartesian()?.rank(&coordinates(cartdim_get(comm)?)?)
}

pub(crate) fn cart_coords(comm: &Comm, rank: i32) -> Result<Vec<u32>> {
    Ok(comm.cartesian()?.coordinates(rank_in(comm, rank)?))
}

pub(crate) fn cart_shift(comm: &Comm, direction: i32, distance: i32) -> Result<(Option<Rank>, Option<Rank>)> {
    Ok(comm.cartesian()?.shift(comm.rank(), direction, distance)?.into())
}

pub(crate) fn graph_create(comm: &Comm, ends: Vec<usize>, edges: Unsized<i32>, _reorder: bool) -> Result<Made> {
    comm.with_graph(Graph::new(ends, edges)?).map(made)
}

pub(crate) fn graph_map(comm: &Comm, ends: Vec<usize>, edges: Unsized<i32>) -> Result<Option<Rank>> {
    comm.rank_among(Graph::new(ends, edges)?.size())
}

pub(crate) fn graphdims_get(comm: &Comm) -> Result<(u32, usize)> {
    comm.graph().map(|graph| (graph.size(), graph.edges().len()))
}

pub(crate) fn graph_get(comm: &Comm, max_ends: usize, max_edges: usize) -> Result<(Vec<usize>, Vec<Rank>)> {
    comm.graph().map(|graph| (first(graph.ends(), max_ends), first(graph.edges(), max_edges)))
}

pub(crate) fn graph_neighbors_count(comm: &Comm, rank: i32) -> Result<usize> {
    Ok(comm.graph()?.neighbours(rank_in(comm, rank)?).len())
}

pub(crate) fn graph_neighbors(comm: &Comm, rank: i32, room: usize) -> Result<Vec<Rank>> {
    Ok(first(comm.graph()?.neighbours(rank_in(comm, rank)?), room))
}

pub(crate) fn dist_graph_create(
    comm: &Comm,
    sources: Vec<i32>,
    degrees: Vec<usize>,
    destinations: Unsized<i32>,
    weights: GivenWeights,
    hints: Hints,
    _reorder: bool,
) -> Result<Handle<Comm>> {
    let ranks = &destinations(degrees.iter().sum())?;
    let weights = weights.read(ranks.len(), &"weights")?;
    Ok(hinted(comm.with_distributed(&sources, &degrees, Edges { ranks, weights: weights.as_deref() })?, hints))
}

pub(crate) fn dist_graph_create_adjacent(
    comm: &Comm,
    sources: Vec<i32>,
    ins: GivenWeights,
    destinations: Vec<i32>,
    outs: GivenWeights,
    hints: Hints,
    _reorder: bool,
) -> Result<Handle<Comm>> {
    let (ins, outs) = (ins.read(sources.len(), &"sourceweights")?, outs.read(destinations.len(), &"destweights")?);
    let sources = Edges { ranks: &sources, weights: ins.as_deref() };
    Ok(hinted(comm.with_adjacent(sources, Edges { ranks: &destinations, weights: outs.as_deref() })?, hints))
}

pub(crate) fn dist_graph_neighbors_count(comm: &Comm) -> Result<(usize, usize, bool)> {
    let (weights, neighbours) = (comm.weights()?, comm.neighbours()?);
    Ok((neighbours.sources.len(), neighbours.destinations.len(), weights.is_some()))
}

type Ranks = Vec<Option<Rank>>;

pub(crate) fn dist_graph_neighbors(comm: &Comm, ins: usize, outs: usize) -> Result<(Ranks, Vec<u32>, Ranks, Vec<u32>)> {
    let (weights, neighbours) = (comm.weights()?, comm.neighbours()?);
    let weights = weights.map(|all| (first(&all.sources, ins), first(&all.destinations, outs))).unwrap_or_default();
    Ok((first(&neighbours.sources, ins), weights.0, first(&neighbours.destinations, outs), weights.1))
}
