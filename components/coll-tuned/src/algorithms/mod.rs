//! The algorithms, and the dispatch from a choice to one of them.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod gather;
mod halving;
pub(crate) mod hierarchical;
mod reduce;
mod scan;
mod tree;

use rmpi_base::Result;
use rmpi_coll::{Call, Complete, Peers, Team};
use rmpi_coll_basic::{Basic, composed, exchange};

use self::halving::Order;
use self::tree::Shape;
use crate::table::{Choice, Method};

/// Runs `call` as chosen. Algorithms for long messages are boxed, which keeps the future small for the others.
pub(crate) async fn run<T: Team>(
    steps: &impl Complete,
    peers: Peers<'_, T>,
    call: &Call,
    choice: Choice,
) -> Result<()> {
    use Method::*;
    let method = choice.algorithm.method;
    match (call, method) {
        (_, Linear) => Basic.run(peers, call).await?,
        (_, Hierarchical) => Box::pin(hierarchical::run(steps, steps, peers, call)).await?,

        (Call::Barrier, Ring) => barrier::double_ring(peers).await,
        (Call::Barrier, Binomial) => barrier::tree(peers).await,
        (Call::Barrier, _) => barrier::dissemination(peers).await,

        (Call::Bcast(data, root), Bruck | Ring) => {
            Box::pin(bcast::scatter_allgather(peers.rotated(root.index()), data, method == Ring)).await
        }
        (Call::Bcast(data, root), _) => {
            bcast::tree(peers.rotated(root.index()), data, shape(choice), choice.segment).await
        }

        (Call::Reduce(args, root), Rabenseifner) => {
            Box::pin(halving::reduce(peers.rotated(root.index()), args)).await?
        }
        (Call::Reduce(args, root), _) => reduce::tree(peers, args, root.index(), shape(choice), choice.segment).await?,

        (Call::Allreduce(args), Composed) => Box::pin(composed::allreduce(steps, peers, args)).await?,
        (Call::Allreduce(args), Rabenseifner) => Box::pin(halving::allreduce(peers, args)).await?,
        (Call::Allreduce(args), Ring) => Box::pin(allreduce::ring(peers, args, choice.segment)).await?,
        (Call::Allreduce(args), Direct) => allreduce::direct(peers, args).await?,
        (Call::Allreduce(args), _) => allreduce::recursive_doubling(peers, args).await?,

        (Call::ReduceScatter(args) | Call::ReduceScatterBlock(args), _) => match method {
            _ if args.send.is_empty() => {}
            Composed => Box::pin(composed::reduce_scatter(steps, peers, args)).await?,
            Ring => Box::pin(allreduce::ring_reduce_scatter(peers, args)).await?,
            RecursiveHalving => halving::reduce_scatter(peers, args, Order::FarthestFirst).await?,
            _ => halving::reduce_scatter(peers, args, Order::NearestFirst).await?,
        },

        (Call::Allgather(args) | Call::Allgatherv(args), _) => match method {
            Composed => Box::pin(composed::allgather(steps, peers, args)).await?,
            Direct => allgather::direct(peers, args).await,
            Ring => allgather::ring(peers, args).await,
            _ => allgather::logarithmic(peers, args, method == RecursiveDoubling).await?,
        },

        (Call::Alltoall(args), Bruck) => alltoall::bruck(peers, args).await?,
        (Call::Alltoall(args) | Call::Alltoallv(args) | Call::Alltoallw(args), _) => {
            exchange::alltoall(peers, args, if method == Pairwise { 1 } else { choice.window() }).await?
        }

        (Call::Gather(args, root), _) => gather::gather(peers, args, root.index()).await?,
        (Call::Scatter(args, root), _) => gather::scatter(peers, args, root.index()).await?,
        (Call::Scan(args), _) => scan::scan(peers, args).await?,
        (Call::Exscan(args), _) => scan::exscan(peers, args).await?,
        _ => unreachable!("the table has no algorithm for {}", call.function().name()),
    }
    Ok(())
}

fn shape(choice: Choice) -> Shape {
    match choice.algorithm.method {
        Method::Chain => Shape::Chains(choice.branches()),
        Method::Pipeline => Shape::Chains(1),
        Method::Binary => Shape::Binary,
        Method::Knomial => Shape::Knomial(choice.branches().max(2)),
        _ => Shape::Knomial(2),
    }
}

/// The distances of a logarithmic algorithm: the powers of two below `size`.
fn doublings(size: usize) -> impl DoubleEndedIterator<Item = usize> + Send {
    (0..size.next_power_of_two().trailing_zeros()).map(|exponent| 1 << exponent)
}

/// `0..len` in pieces of `step` bytes, or in one if `step` is zero. There is always a piece.
fn segments(len: usize, step: usize) -> impl Iterator<Item = std::ops::Range<usize>> + Send {
    let step = if step == 0 { len } else { step.min(len) };
    std::iter::successors(Some(0..step), move |last| (last.end < len).then(|| last.end..len.min(last.end + step)))
}
