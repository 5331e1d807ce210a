//! Reductions in which partners on a hypercube halve the vector: Rabenseifner's, and the reduce-scatters.

use rmpi_base::Result;
use rmpi_coll::{Cuts, Peers, Reduce, ReduceScatter, Reduction, Scratch, Side, Team};
use rmpi_datatype::Buffer;

use super::allgather::aligned;
use super::doublings;

/// The largest hypercube that the ranks can fill. Each of its first corners stands for two consecutive ranks, of which
/// the lower does the work; so corners are in rank order.
#[derive(Clone, Copy)]
pub(super) struct Cube {
    pub size: usize,
    pairs: usize,
}

/// The order of a cube's dimensions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// Keeps rank order, and sends the longest messages to the nearest ranks.
    NearestFirst,
    /// Leaves each corner with the part of its own number.
    FarthestFirst,
}

impl Cube {
    #[inline]
    pub fn new(ranks: usize) -> Self {
        let size = 1 << ranks.ilog2();
        Self { size, pairs: ranks - size }
    }

    #[inline]
    pub fn corner(self, rank: usize) -> usize {
        if rank < 2 * self.pairs { rank / 2 } else { rank - self.pairs }
    }

    /// The rank that works at `corner`.
    #[inline]
    pub fn rank(self, corner: usize) -> usize {
        corner + corner.min(self.pairs)
    }

    /// Combines the operands of a pair into `out`. Returns the corner's operand on the ranks that work.
    pub async fn enter<'b, T: Team>(
        self,
        peers: Peers<'_, T>,
        op: &Reduction,
        input: &'b Buffer,
        out: &'b Buffer,
        spare: &Buffer,
    ) -> Option<&'b Buffer> {
        if peers.rank() >= 2 * self.pairs {
            return Some(input);
        }
        if peers.rank() % 2 == 1 {
            peers.send(peers.rank() - 1, input).await;
            return None;
        }
        let merge = op.merge(input.clone(), Side::After, out.clone(), spare);
        peers.recv(peers.rank() + 1, &merge.theirs).await;
        merge.finish();
        Some(out)
    }

    /// Passes the result to the ranks that did not work.
    pub async fn leave<T: Team>(self, peers: Peers<'_, T>, result: &Buffer) {
        match peers.rank() {
            rank if rank >= 2 * self.pairs => {}
            rank if rank % 2 == 0 => peers.send(rank + 1, result).await,
            rank => peers.recv(rank - 1, result).await,
        }
    }

    /// The part that `corner` ends with, and equally the corner that ends with that part.
    fn part(self, corner: usize, order: Order) -> usize {
        match order {
            Order::NearestFirst => corner.reverse_bits().unbounded_shr(usize::BITS - self.size.ilog2()),
            Order::FarthestFirst => corner,
        }
    }

    /// The rank whose parts adjoin those of `part`'s owner when each holds `width` of them.
    fn partner(self, part: usize, width: usize, order: Order) -> usize {
        self.rank(self.part(part ^ width, order))
    }

    /// Reduces one part of the vector into its place in `out`, and returns that part's number on the ranks that work.
    async fn halve<T: Team>(
        self,
        peers: Peers<'_, T>,
        op: &Reduction,
        [input, out]: [&Buffer; 2],
        cuts: &Cuts,
        order: Order,
    ) -> Result<Option<usize>> {
        let mut scratch = Scratch::new();
        let spare = op.scratch(&mut scratch, input.len())?;
        let Some(mut ours) = self.enter(peers, op, input, out, &spare).await else { return Ok(None) };
        let part = self.part(self.corner(peers.rank()), order);
        for width in doublings(self.size).rev() {
            let partner = self.partner(part, width, order);
            let (kept, given) = (cuts.span(aligned(part, width)), cuts.span(aligned(part ^ width, width)));
            let merge = op.merge(ours.range(kept.clone()), Side::of(partner, peers.rank()), out.range(kept), &spare);
            peers.send_recv(partner, &ours.range(given), partner, &merge.theirs).await;
            merge.finish();
            ours = out;
        }
        Ok(Some(part))
    }
}

pub(super) async fn allreduce<T: Team>(peers: Peers<'_, T>, args: &Reduce) -> Result<()> {
    let (cube, order) = (Cube::new(peers.size()), Order::NearestFirst);
    let cuts = Cuts::balanced(args.recv.len(), args.op.unit(), cube.size);
    if let Some(part) = cube.halve(peers, &args.op, [args.input(), &args.recv], &cuts, order).await? {
        for width in doublings(cube.size) {
            let partner = cube.partner(part, width, order);
            let [ours, theirs] = [part, part ^ width].map(|part| args.recv.range(cuts.span(aligned(part, width))));
            peers.send_recv(partner, &ours, partner, &theirs).await;
        }
    }
    cube.leave(peers, &args.recv).await;
    Ok(())
}

/// To rank 0, which gathers the parts back along the way that they were split.
pub(super) async fn reduce<T: Team>(peers: Peers<'_, T>, args: &Reduce) -> Result<()> {
    let (cube, order, input) = (Cube::new(peers.size()), Order::NearestFirst, args.input());
    let cuts = Cuts::balanced(input.len(), args.op.unit(), cube.size);
    let mut scratch = Scratch::new();
    let out = if peers.rank() == 0 { args.recv.clone() } else { args.op.scratch(&mut scratch, input.len())? };
    let Some(part) = cube.halve(peers, &args.op, [input, &out], &cuts, order).await? else { return Ok(()) };
    for width in doublings(cube.size) {
        let partner = cube.partner(part, width, order);
        if part & width != 0 {
            peers.send(partner, &out.range(cuts.span(aligned(part, width)))).await;
            break;
        }
        peers.recv(partner, &out.range(cuts.span(aligned(part ^ width, width)))).await;
    }
    Ok(())
}

/// A corner's part is the blocks of its one or two ranks; whoever ends with it sends them there.
pub(super) async fn reduce_scatter<T: Team>(peers: Peers<'_, T>, args: &ReduceScatter, order: Order) -> Result<()> {
    let cube = Cube::new(peers.size());
    let ranks = |part| cube.rank(part)..cube.rank(part + 1);
    let joined;
    let cuts = if cube.pairs == 0 {
        &args.cuts
    } else {
        joined = Cuts::from_sizes((0..cube.size).map(|part| args.cuts.span(ranks(part)).len()));
        &joined
    };
    let mut scratch = Scratch::new();
    let out = args.op.scratch(&mut scratch, args.send.len())?;
    let part = cube.halve(peers, &args.op, [&args.send, &out], cuts, order).await?;
    let mut batch = peers.batch();
    let holder = cube.rank(cube.part(cube.corner(peers.rank()), order));
    if holder != peers.rank() {
        batch.push(peers.recv(holder, &args.recv));
    }
    for rank in part.map_or(0..0, ranks) {
        let block = out.range(args.cuts.part(rank));
        if rank == peers.rank() { args.recv.copy_from(&block) } else { batch.push(peers.send(rank, &block)) }
    }
    batch.await;
    Ok(())
}
