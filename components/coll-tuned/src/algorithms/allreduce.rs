//! Allreduce by recursive doubling, directly and around a ring; and the ring's reduce-scatter.

use rmpi_base::Result;
use rmpi_coll::{Blocks, Cuts, Peers, Reduce, ReduceScatter, Reduction, Scratch, Side, Team};
use rmpi_coll_basic::exchange;
use rmpi_datatype::Buffer;

use super::allgather::{Informed, circulate};
use super::halving::Cube;
use super::{doublings, segments};

/// Partners swap and combine whole vectors. Both put the lower rank's operand on the left, so they get the same bits.
pub(super) async fn recursive_doubling<T: Team>(peers: Peers<'_, T>, args: &Reduce) -> Result<()> {
    let cube = Cube::new(peers.size());
    let mut scratch = Scratch::new();
    let spare = args.op.scratch(&mut scratch, args.recv.len())?;
    if let Some(mut ours) = cube.enter(peers, &args.op, args.input(), &args.recv, &spare).await {
        for distance in doublings(cube.size) {
            let partner = cube.rank(cube.corner(peers.rank()) ^ distance);
            let merge = args.op.merge(ours.clone(), Side::of(partner, peers.rank()), args.recv.clone(), &spare);
            peers.send_recv(partner, ours, partner, &merge.theirs).await;
            merge.finish();
            ours = &args.recv;
        }
    }
    cube.leave(peers, &args.recv).await;
    Ok(())
}

/// Everyone sends to everyone, and combines all the operands itself.
pub(super) async fn direct<T: Team>(peers: Peers<'_, T>, args: &Reduce) -> Result<()> {
    let (each, mut scratch) = (args.recv.len(), Scratch::new());
    let operands = Blocks::Even { all: args.op.scratch(&mut scratch, each.saturating_mul(peers.size()))?, each };
    exchange::direct(peers, &Blocks::Repeated(args.input().clone()), &operands, usize::MAX).await;
    args.recv.copy_from(&operands.block(peers.size() - 1));
    (0..peers.size() - 1).rev().for_each(|rank| args.op.combine(&operands.block(rank), &args.recv));
    Ok(())
}

/// A reduce-scatter and an allgather around a ring, on pieces of one segment for each rank.
pub(super) async fn ring<T: Team>(peers: Peers<'_, T>, args: &Reduce, segment: usize) -> Result<()> {
    let (len, unit) = (args.recv.len(), args.op.unit());
    for bytes in segments(len, segment.min(len).next_multiple_of(unit).saturating_mul(peers.size())) {
        let (input, out) = (args.input().range(bytes.clone()), args.recv.range(bytes));
        let cuts = Cuts::balanced(out.len(), unit, peers.size());
        accumulate(peers, &args.op, &input, &cuts, |part, _| out.range(cuts.part(part))).await?;
        circulate(peers, |part| out.range(cuts.part(part)), Informed::Nobody).await;
    }
    Ok(())
}

pub(super) async fn ring_reduce_scatter<T: Team>(peers: Peers<'_, T>, args: &ReduceScatter) -> Result<()> {
    let (longest, mut scratch) = (longest_part(&args.cuts, peers.size()), Scratch::new());
    let room = args.op.scratch(&mut scratch, 2 * longest)?;
    let place = |part, step: usize| room.slice(step % 2 * longest, args.cuts.part(part).len());
    args.recv.copy_from(&accumulate(peers, &args.op, &args.send, &args.cuts, place).await?);
    Ok(())
}

fn longest_part(cuts: &Cuts, count: usize) -> usize {
    (0..count).map(|part| cuts.part(part).len()).max().unwrap_or(0)
}

/// Each part goes once around the ring, gathering operands, and stops at its own rank, which returns it.
/// `place(part, step)` says where a partial result is kept until the next step has sent it.
async fn accumulate<T: Team>(
    peers: Peers<'_, T>,
    op: &Reduction,
    input: &Buffer,
    cuts: &Cuts,
    place: impl Fn(usize, usize) -> Buffer,
) -> Result<Buffer> {
    let mut scratch = Scratch::new();
    let spare = op.scratch(&mut scratch, longest_part(cuts, peers.size()))?;
    let mut partial = input.range(cuts.part(peers.before(1)));
    for step in 2..=peers.size() {
        let part = peers.before(step);
        let out = place(part, step);
        let merge = op.merge(input.range(cuts.part(part)), Side::After, out.clone(), &spare);
        peers.send_recv(peers.after(1), &partial, peers.before(1), &merge.theirs).await;
        merge.finish();
        partial = out;
    }
    Ok(partial)
}
