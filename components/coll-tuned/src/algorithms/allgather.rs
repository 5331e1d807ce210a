//! Allgathers, which also end the broadcasts and reductions of long messages.

use std::ops::Range;

use rmpi_base::Result;
use rmpi_coll::{Blocks, Cuts, Gather, Peers, Scratch, Team};
use rmpi_coll_basic::exchange;
use rmpi_datatype::Buffer;

use super::doublings;

/// Which rank has all the parts from the start, and so receives nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Informed {
    Nobody,
    First,
}

impl Informed {
    fn lacks(self, rank: usize) -> bool {
        self == Self::Nobody || rank > 0
    }
}

/// Everyone sends to everyone.
pub(super) async fn direct<T: Team>(peers: Peers<'_, T>, args: &Gather) {
    exchange::direct(peers, &Blocks::Repeated(args.own(peers.rank())), &args.recv, usize::MAX).await;
}

pub(super) async fn ring<T: Team>(peers: Peers<'_, T>, args: &Gather) {
    args.keep_own(peers.rank());
    circulate(peers, |rank| args.recv.block(rank), Informed::Nobody).await;
}

/// Each rank passes on, to the next, the part that it received last.
pub(super) async fn circulate<T: Team>(peers: Peers<'_, T>, part: impl Fn(usize) -> Buffer, informed: Informed) {
    let mut batch = peers.batch();
    for step in 1..peers.size() {
        if informed.lacks(peers.rank()) {
            batch.push(peers.recv(peers.before(1), &part(peers.before(step))));
        }
        if informed.lacks(peers.after(1)) {
            batch.push(peers.send(peers.after(1), &part(peers.before(step - 1))));
        }
        (&mut batch).await;
    }
}

/// Recursive doubling or Bruck's algorithm. Blocks that do not lie together go through scratch.
pub(super) async fn logarithmic<T: Team>(peers: Peers<'_, T>, args: &Gather, doubling: bool) -> Result<()> {
    let (cuts, mut scratch) = (args.recv.cuts(peers.size()), Scratch::new());
    let all = match &args.recv {
        Blocks::Even { all, .. } => all.clone(),
        _ => scratch.bytes(cuts.start(peers.size()))?,
    };
    all.range(cuts.part(peers.rank())).copy_from(&args.own(peers.rank()));
    if doubling {
        for width in doublings(peers.size()) {
            let partner = peers.rank() ^ width;
            let [ours, theirs] = [peers.rank(), partner].map(|rank| all.range(cuts.span(aligned(rank, width))));
            peers.send_recv(partner, &ours, partner, &theirs).await;
        }
    } else {
        bruck(peers, &all, &cuts, Informed::Nobody).await;
    }
    if let Blocks::Listed(blocks) = &args.recv {
        blocks.iter().enumerate().for_each(|(rank, block)| block.copy_from(&all.range(cuts.part(rank))));
    }
    Ok(())
}

/// The run of `width` parts, a power of two, that `part` lies in.
pub(super) fn aligned(part: usize, width: usize) -> Range<usize> {
    let start = part & !(width - 1);
    start..start + width
}

/// In the round at distance `d`, a rank gets the `d` parts from rank `+ d` on. They go straight to their places, as two
/// messages where they wrap around, so nothing is rotated afterwards.
pub(super) async fn bruck<T: Team>(peers: Peers<'_, T>, all: &Buffer, cuts: &Cuts, informed: Informed) {
    let size = peers.size();
    let mut batch = peers.batch();
    for distance in doublings(size) {
        let (to, from, count) = (peers.before(distance), peers.after(distance), distance.min(size - distance));
        let pieces = |first: usize| {
            let runs = [first..size.min(first + count), 0..(first + count).saturating_sub(size)];
            runs.into_iter().filter(|run| !run.is_empty()).map(|run| all.range(cuts.span(run)))
        };
        if informed.lacks(to) {
            pieces(peers.rank()).for_each(|piece| batch.push(peers.send(to, &piece)));
        }
        if informed.lacks(peers.rank()) {
            pieces(from).for_each(|piece| batch.push(peers.recv(from, &piece)));
        }
        (&mut batch).await;
    }
}
