//! What each collective sends, receives and should deliver.

use std::ops::Range;

use rmpi::tuning::Function::{self, *};

/// The rank that is the root of every collective that has one.
pub const ROOT: usize = 0;

/// One rank's place in a call.
#[derive(Clone, Copy)]
pub struct Place {
    pub rank: usize,
    pub ranks: usize,
    /// The message size, in items.
    pub n: usize,
}

impl Place {
    /// The items of the message that are reduced into `rank`, if some ranks may get one more than others.
    pub fn share(self, rank: usize) -> Range<usize> {
        let start = |rank: usize| rank * (self.n / self.ranks) + rank.min(self.n % self.ranks);
        start(rank)..start(rank + 1)
    }

    fn equal_share(self) -> usize {
        self.n.div_ceil(self.ranks)
    }

    fn all(self) -> usize {
        self.n * self.ranks
    }

    fn at_root(self, items: usize) -> usize {
        if self.rank == ROOT { items } else { 0 }
    }

    /// Neighbourhood collectives run on a ring: side 0 is the rank below, and side 1 the rank above.
    fn neighbor(self, side: usize) -> usize {
        (self.rank + [self.ranks - 1, 1][side]) % self.ranks
    }
}

/// A received item is the sum over these ranks of what each has at this index. Without ranks, it is not defined.
pub type Origin = (Range<usize>, usize);

pub struct Kind {
    pub functions: &'static [Function],
    /// Whether the items are `i32`s to be summed, and not bytes.
    pub reduces: bool,
    /// The items in the send and the receive buffer.
    pub lens: fn(Place) -> [usize; 2],
    pub origin: fn(Place, usize) -> Origin,
}

fn from(rank: usize, index: usize) -> Origin {
    (rank..rank + 1, index)
}

const fn moving(
    functions: &'static [Function],
    lens: fn(Place) -> [usize; 2],
    origin: fn(Place, usize) -> Origin,
) -> Kind {
    Kind { functions, reduces: false, lens, origin }
}

const fn summing(
    functions: &'static [Function],
    lens: fn(Place) -> [usize; 2],
    origin: fn(Place, usize) -> Origin,
) -> Kind {
    Kind { functions, reduces: true, lens, origin }
}

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    moving(&[Barrier], |_| [0, 0], |_, i| (0..0, i)),
    moving(&[Bcast], |p| [p.at_root(p.n), p.n - p.at_root(p.n)], |_, i| from(ROOT, i)),
    moving(&[Gather, Gatherv], |p| [p.n, p.at_root(p.all())], |p, i| from(i / p.n, i % p.n)),
    moving(&[Allgather, Allgatherv], |p| [p.n, p.all()], |p, i| from(i / p.n, i % p.n)),
    moving(&[Scatter, Scatterv], |p| [p.at_root(p.all()), p.n], |p, i| from(ROOT, p.rank * p.n + i)),
    moving(&[Alltoall, Alltoallv, Alltoallw], |p| [p.all(); 2], |p, i| from(i / p.n, p.rank * p.n + i % p.n)),
    moving(&[NeighborAllgather, NeighborAllgatherv], |p| [p.n, 2 * p.n], |p, i| from(p.neighbor(i / p.n), i % p.n)),
    moving(&[NeighborAlltoall, NeighborAlltoallv, NeighborAlltoallw], |p| [2 * p.n; 2],
        |p, i| from(p.neighbor(i / p.n), (i + p.n) % (2 * p.n))),
    summing(&[Reduce], |p| [p.n, p.at_root(p.n)], |p, i| (0..p.ranks, i)),
    summing(&[Allreduce], |p| [p.n; 2], |p, i| (0..p.ranks, i)),
    summing(&[Scan], |p| [p.n; 2], |p, i| (0..p.rank + 1, i)),
    summing(&[Exscan], |p| [p.n; 2], |p, i| (0..p.rank, i)),
    summing(&[ReduceScatter], |p| [p.n, p.share(p.rank).len()], |p, i| (0..p.ranks, p.share(p.rank).start + i)),
    summing(&[ReduceScatterBlock], |p| [p.equal_share() * p.ranks, p.equal_share()],
        |p, i| (0..p.ranks, p.rank * p.equal_share() + i)),
];

pub fn kind(function: Function) -> &'static Kind {
    KINDS.iter().find(|kind| kind.functions.contains(&function)).expect("the table has every collective")
}
