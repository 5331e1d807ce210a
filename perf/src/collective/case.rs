//! One collective at one size: its buffers, its call in any form, and its validation.

use std::time::{Duration, Instant};

use rmpi::prelude::*;
use rmpi::tuning::{Facts, Function};
use rmpi::{Buf, Form, Op, Persistent};

use super::table::{Place, ROOT, kind};
use crate::Result;
use crate::memory::{Store, pattern, verify};
use crate::options::Memory;

/// How a collective is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Blocking,
    Nonblocking,
    Persistent,
}

/// A [`Case`] of any type of item.
pub trait Runnable {
    /// Makes the call and waits for its end.
    fn run(&mut self, comm: &Comm) -> rmpi::Result<()>;

    /// Starts the call, computes for `work` and waits. Returns the time of each of the three.
    fn overlap(&mut self, comm: &Comm, work: Duration) -> rmpi::Result<[Duration; 3]>;

    fn facts(&mut self, comm: &Comm) -> rmpi::Result<Facts>;

    /// Writes the data of a round.
    fn fill(&mut self, round: u32) -> rmpi::Result<()>;

    fn verify(&mut self, round: u32) -> Result<()>;
}

/// The bytes in an item of `function`.
pub fn unit(function: Function) -> usize {
    if kind(function).reduces { size_of::<i32>() } else { 1 }
}

pub fn case(comm: &Comm, function: Function, style: Style, size: usize, memory: Memory) -> Result<Box<dyn Runnable>> {
    let place = Place { rank: comm.rank(), ranks: comm.size(), n: size / unit(function) };
    let count = |rank| if function == Function::ReduceScatter { place.share(rank).len() } else { place.n };
    let blocks = if is_among_neighbors(function) { 2 } else { place.ranks };
    let shape = Shape { function, place, counts: (0..blocks).map(count).collect() };
    Ok(match kind(function).reduces {
        true => Box::new(Case::<i32>::new(comm, shape, style, memory)?),
        false => Box::new(Case::<u8>::new(comm, shape, style, memory)?),
    })
}

pub fn is_among_neighbors(function: Function) -> bool {
    function >= Function::NeighborAllgather
}

struct Shape {
    function: Function,
    place: Place,
    counts: Vec<usize>,
}

impl Shape {
    #[inline]
    fn call<'a, F: Form<'a>, T: Data>(&self, on: F, send: &'a mut [T], recv: &'a mut [T]) -> rmpi::Result<F::Done>
    where
        Sum: Op<T>,
    {
        let (counts, n) = (&self.counts[..], self.place.n);
        match self.function {
            Function::Barrier => on.barrier(),
            Function::Bcast => on.broadcast(if self.place.rank == ROOT { send } else { recv }, ROOT),
            Function::Reduce => on.reduce(send, recv, Sum, ROOT),
            Function::Allreduce => on.all_reduce(send, recv, Sum),
            Function::Scan => on.scan(send, recv, Sum),
            Function::Exscan => on.exclusive_scan(send, recv, Sum),
            Function::ReduceScatter => on.reduce_scatter_v(send, counts, recv, Sum),
            Function::ReduceScatterBlock => on.reduce_scatter(send, recv, Sum),
            Function::Gather => on.gather(send, recv, ROOT),
            Function::Gatherv => on.gather_v(send, recv, counts, ROOT),
            Function::Allgather => on.all_gather(send, recv),
            Function::Allgatherv => on.all_gather_v(send, recv, counts),
            Function::Scatter => on.scatter(send, recv, ROOT),
            Function::Scatterv => on.scatter_v(send, counts, recv, ROOT),
            Function::Alltoall => on.all_to_all(send, recv),
            Function::Alltoallv => on.all_to_all_v(send, counts, recv, counts),
            Function::Alltoallw => on.all_to_all_w(blocks(send, n, counts).map(|it| &*it), blocks(recv, n, counts)),
            Function::NeighborAllgather => on.neighbor_all_gather(send, recv),
            Function::NeighborAllgatherv => on.neighbor_all_gather_v(send, recv, counts),
            Function::NeighborAlltoall => on.neighbor_all_to_all(send, recv),
            Function::NeighborAlltoallv => on.neighbor_all_to_all_v(send, counts, recv, counts),
            Function::NeighborAlltoallw => {
                on.neighbor_all_to_all_w(blocks(send, n, counts).map(|it| &*it), blocks(recv, n, counts))
            }
        }
    }
}

/// A block of `n` items for each of the `counts`. Unlike `chunks_mut`, it allows empty ones.
fn blocks<'a, T>(mut all: &'a mut [T], n: usize, counts: &[usize]) -> impl Iterator<Item = &'a mut [T]> {
    counts.iter().map_while(move |_| all.split_off_mut(..n))
}

struct Case<T: Data> {
    shape: Shape,
    style: Style,
    buffers: Buffers<T>,
}

enum Buffers<T: Data> {
    Own(Store<T>, Store<T>),
    InRequest(Persistent<Store<T>, Store<T>>),
}

impl<T: Data> Buffers<T> {
    #[inline]
    fn get(&mut self) -> rmpi::Result<(&mut [T], &mut [T])> {
        match self {
            Self::Own(send, recv) => Ok((send.items_mut(), recv.items_mut())),
            Self::InRequest(request) => request.buffers(),
        }
    }
}

impl<T: Data + From<u8>> Case<T>
where
    Sum: Op<T>,
{
    fn new(comm: &Comm, shape: Shape, style: Style, memory: Memory) -> Result<Self> {
        let [send, recv] = (kind(shape.function).lens)(shape.place).map(|len| Store::new(memory, T::from(1), len));
        let buffers = match style {
            Style::Persistent => {
                Buffers::InRequest(comm.persistent(send?, recv?, |plan, send, recv| shape.call(plan, send, recv))?)
            }
            _ => Buffers::Own(send?, recv?),
        };
        Ok(Self { shape, style, buffers })
    }
}

impl<T: Data + From<u8> + PartialEq + std::fmt::Display + std::iter::Sum> Runnable for Case<T>
where
    Sum: Op<T>,
{
    fn run(&mut self, comm: &Comm) -> rmpi::Result<()> {
        match &mut self.buffers {
            Buffers::InRequest(request) => request.start().and_then(|()| request.wait().map(drop)),
            Buffers::Own(send, recv) => {
                let (shape, send, recv) = (&self.shape, send.items_mut(), recv.items_mut());
                match self.style {
                    Style::Nonblocking => comm.scope(|scope| shape.call(scope, send, recv).map(drop)),
                    _ => shape.call(comm, send, recv),
                }
            }
        }
    }

    fn overlap(&mut self, comm: &Comm, work: Duration) -> rmpi::Result<[Duration; 3]> {
        let (shape, (send, recv)) = (&self.shape, self.buffers.get()?);
        let before = Instant::now();
        let (started, worked) = comm.scope(|scope| {
            shape.call(scope, send, recv)?;
            let started = Instant::now();
            let mut now = started;
            while now - started < work {
                now = Instant::now();
            }
            Ok((started, now))
        })?;
        Ok([started - before, worked - started, worked.elapsed()])
    }

    fn facts(&mut self, comm: &Comm) -> rmpi::Result<Facts> {
        let (send, recv) = self.buffers.get()?;
        comm.facts(|plan| self.shape.call(plan, send, recv))
    }

    fn fill(&mut self, round: u32) -> rmpi::Result<()> {
        for (at, item) in self.buffers.get()?.0.iter_mut().enumerate() {
            *item = pattern(self.shape.place.rank, round, at).into();
        }
        Ok(())
    }

    fn verify(&mut self, round: u32) -> Result<()> {
        let (arrived, origin) = (&*self.buffers.get()?.1, kind(self.shape.function).origin);
        verify(arrived, |at| match origin(self.shape.place, at) {
            (ranks, _) if ranks.is_empty() => arrived[at],
            (ranks, index) => ranks.map(|rank| T::from(pattern(rank, round, index))).sum(),
        })
    }
}
