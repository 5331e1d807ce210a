//! Collectives made of two others, which `steps` runs.

use rmpi_base::Result;
use rmpi_coll::{
    Blocks, Call, Complete, Gather, Peers, Reduce, ReduceScatter, Reduction, Root, Scatter, Scratch, Team,
};
use rmpi_datatype::Buffer;

/// A gather to rank 0, then a broadcast.
pub async fn allgather<T: Team>(steps: &impl Complete, peers: Peers<'_, T>, args: &Gather) -> Result<()> {
    let send = if peers.rank() == 0 { args.send.clone() } else { Some(args.own(peers.rank())) };
    let gather = if matches!(args.recv, Blocks::Even { .. }) { Call::Gather } else { Call::Gatherv };
    steps.run(peers, &gather(Gather { send, recv: args.recv.clone() }, Root::at(0))).await?;
    bcast_blocks(steps, peers, &args.recv, peers.size()).await
}

/// Broadcasts `count` blocks from rank 0, in one piece.
pub(crate) async fn bcast_blocks<T: Team>(
    steps: &impl Complete,
    peers: Peers<'_, T>,
    blocks: &Blocks,
    count: usize,
) -> Result<()> {
    if let Blocks::Even { all, .. } = blocks {
        return steps.run(peers, &Call::Bcast(all.clone(), Root::at(0))).await;
    }
    let (cuts, mut scratch) = (blocks.cuts(count), Scratch::new());
    let packed = scratch.bytes(cuts.start(count))?;
    if peers.rank() == 0 {
        (0..count).for_each(|rank| packed.range(cuts.part(rank)).copy_from(&blocks.block(rank)));
    }
    steps.run(peers, &Call::Bcast(packed.clone(), Root::at(0))).await?;
    if peers.rank() > 0 {
        (0..count).for_each(|rank| blocks.block(rank).copy_from(&packed.range(cuts.part(rank))));
    }
    Ok(())
}

/// The reduction of every rank's `input` to `result` at `root`, where the two may be the same.
pub fn reduce_call(input: &Buffer, result: &Buffer, op: &Reduction, rank: usize, root: usize) -> Call {
    let send = (rank != root || !input.is_same(result)).then(|| input.clone());
    let recv = if rank == root { result.clone() } else { Buffer::empty() };
    Call::Reduce(Reduce { send, recv, op: op.clone() }, Root::at(root))
}

/// A reduction to rank 0, then a broadcast.
pub async fn allreduce<T: Team>(steps: &impl Complete, peers: Peers<'_, T>, args: &Reduce) -> Result<()> {
    steps.run(peers, &reduce_call(args.input(), &args.recv, &args.op, peers.rank(), 0)).await?;
    steps.run(peers, &Call::Bcast(args.recv.clone(), Root::at(0))).await
}

/// Reduces `input` into `scratch` at rank 0. The result is empty on the other ranks.
pub(crate) async fn reduce_to_leader<T: Team>(
    steps: &impl Complete,
    peers: Peers<'_, T>,
    input: &Buffer,
    op: &Reduction,
    scratch: &mut Scratch,
) -> Result<Buffer> {
    let result = op.scratch(scratch, if peers.rank() == 0 { input.len() } else { 0 })?;
    steps.run(peers, &reduce_call(input, &result, op, peers.rank(), 0)).await?;
    Ok(result)
}

/// The scatter of `result` from rank 0 that ends a reduce-scatter.
pub(crate) fn scatter_call<T: Team>(peers: Peers<'_, T>, result: &Buffer, args: &ReduceScatter) -> Call {
    let send = if peers.rank() == 0 { Blocks::cut(result, &args.cuts, peers.size()) } else { Blocks::NONE };
    Call::Scatterv(Scatter { send, recv: Some(args.recv.clone()) }, Root::at(0))
}

/// A reduction to rank 0, then a scatter.
pub async fn reduce_scatter<T: Team>(steps: &impl Complete, peers: Peers<'_, T>, args: &ReduceScatter) -> Result<()> {
    let mut scratch = Scratch::new();
    let result = reduce_to_leader(steps, peers, &args.send, &args.op, &mut scratch).await?;
    steps.run(peers, &scatter_call(peers, &result, args)).await
}
