//! Every collective, simply: the reference for the other components, which also borrow its algorithms.
//!
//! This crate calls frameworks only, and keeps the invariants of [`rmpi_coll`]. It has no state.

pub mod composed;
pub mod exchange;
pub mod inter;
pub mod linear;

use rmpi_base::Result;
use rmpi_coll::{Call, Complete, Peers, Team};
use rmpi_mca::Component;

/// This component, for selection.
pub static COMPONENT: Component = Component::new("coll", "basic", 10, "Runs every collective in the simplest way.");

/// The module of every communicator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Basic;

impl Complete for Basic {
    async fn run<T: Team>(&self, peers: Peers<'_, T>, call: &Call) -> Result<()> {
        if peers.is_inter() {
            return Box::pin(inter::run(self, peers, call)).await;
        }
        match call {
            Call::Barrier => linear::barrier(peers).await,
            Call::Bcast(data, root) => linear::bcast(peers, data, root.index()).await,
            Call::Gather(args, root) | Call::Gatherv(args, root) => linear::gather(peers, args, root.index()).await,
            Call::Scatter(args, root) | Call::Scatterv(args, root) => linear::scatter(peers, args, root.index()).await,
            Call::Reduce(args, root) => linear::reduce(peers, args, root.index()).await?,
            Call::Scan(args) => linear::scan(peers, args).await?,
            Call::Exscan(args) => linear::exscan(peers, args).await?,
            Call::Alltoall(args) | Call::Alltoallv(args) | Call::Alltoallw(args) => {
                exchange::alltoall(peers, args, usize::MAX).await?
            }
            Call::NeighborAllgather(args)
            | Call::NeighborAllgatherv(args)
            | Call::NeighborAlltoall(args)
            | Call::NeighborAlltoallv(args)
            | Call::NeighborAlltoallw(args) => exchange::neighbors(peers, args).await,
            Call::Allgather(args) | Call::Allgatherv(args) => Box::pin(composed::allgather(self, peers, args)).await?,
            Call::Allreduce(args) => Box::pin(composed::allreduce(self, peers, args)).await?,
            Call::ReduceScatter(args) | Call::ReduceScatterBlock(args) => {
                Box::pin(composed::reduce_scatter(self, peers, args)).await?
            }
        }
        Ok(())
    }
}
