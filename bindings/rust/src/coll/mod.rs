//! Operations in which all ranks of a communicator take part.

mod args;
mod neighbors;

use rmpi_base::Result;
use rmpi_datatype::Buffer;
use rmpi_runtime::coll::{Blocks, Call, Cuts, Exchange, Gather, Reduce, Scatter};

use args::{Args, cuts, even, holds, uneven};
pub use neighbors::NeighborCollectives;

use crate::form::Form;
use crate::{Buf, Comm, Data, Op};

/// Collectives, in every [`Form`]. All ranks make the same calls in the same order and form.
///
/// A buffer with a block for each rank holds them in rank order, and exactly those. The `_v` forms take the number of
/// items in each block. Arguments that count only at the root are ignored elsewhere, so they may be empty there.
pub trait Collectives<'a>: Form<'a> {
    /// Ends on no rank before all have started it.
    #[inline]
    fn barrier(self) -> Result<Self::Done> {
        self.perform(Args::default().finish(Call::Barrier))
    }

    /// Overwrites `buffer` with that of `root`.
    #[inline]
    fn broadcast(self, buffer: &'a mut (impl Buf + ?Sized), root: usize) -> Result<Self::Done> {
        let mut args = Args::default();
        let call = Call::Bcast(args.output(buffer.items_mut()), args::root(self.comm(), root)?.0);
        self.perform(args.finish(call))
    }

    /// Combines the ranks' `send` buffers, item by item, into the `recv` of `root`.
    #[inline]
    fn reduce<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        op: impl Op<T>,
        root: usize,
    ) -> Result<Self::Done> {
        let (mut args, (root, here)) = (Args::default(), args::root(self.comm(), root)?);
        let reduce = match here {
            true => args.reduce(send.items(), recv.items_mut(), op)?,
            false => Reduce { send: Some(args.input(send.items())), recv: Buffer::empty(), op: op.bind()?.0 },
        };
        self.perform(args.finish(Call::Reduce(reduce, root)))
    }

    /// Combines the ranks' `send` buffers, item by item, into every `recv`. All ranks get the same bits.
    #[inline]
    fn all_reduce<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        op: impl Op<T>,
    ) -> Result<Self::Done> {
        reduction(self, Call::Allreduce, send.items(), recv.items_mut(), op)
    }

    /// Like [`all_reduce`](Self::all_reduce), with the result in place of the operand.
    #[inline]
    fn all_reduce_in_place<T: Data>(
        self,
        buffer: &'a mut (impl Buf<Item = T> + ?Sized),
        op: impl Op<T>,
    ) -> Result<Self::Done> {
        let mut args = Args::default();
        let call = Call::Allreduce(Reduce { send: None, recv: args.output(buffer.items_mut()), op: op.bind()?.0 });
        self.perform(args.finish(call))
    }

    /// Combines the `send` buffers of this rank and all before it into `recv`.
    #[inline]
    fn scan<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        op: impl Op<T>,
    ) -> Result<Self::Done> {
        reduction(self, Call::Scan, send.items(), recv.items_mut(), op)
    }

    /// Combines the `send` buffers of the ranks before this one into `recv`. That of rank 0 stays as it is.
    #[inline]
    fn exclusive_scan<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        op: impl Op<T>,
    ) -> Result<Self::Done> {
        reduction(self, Call::Exscan, send.items(), recv.items_mut(), op)
    }

    /// Combines the ranks' `send` buffers and gives each rank an equal block of the result: `MPI_Reduce_scatter_block`.
    fn reduce_scatter<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        op: impl Op<T>,
    ) -> Result<Self::Done> {
        let (mut args, send, recv) = (Args::default(), send.items(), recv.items_mut());
        holds(send.len(), recv.len().saturating_mul(self.comm().size()), "send")?;
        let cuts = Cuts::equal(recv.len() * T::PACKED);
        let call = Call::ReduceScatterBlock(args.reduce_scatter(send, recv, cuts, op)?);
        self.perform(args.finish(call))
    }

    /// Like [`reduce_scatter`](Self::reduce_scatter), with blocks of `counts` items: `MPI_Reduce_scatter`.
    fn reduce_scatter_v<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        counts: &[usize],
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        op: impl Op<T>,
    ) -> Result<Self::Done> {
        let (mut args, send, recv) = (Args::default(), send.items(), recv.items_mut());
        let cuts = cuts::<T>(send.len(), counts, self.comm().size(), "send")?;
        holds(recv.len(), counts[self.comm().rank()], "receive")?;
        let call = Call::ReduceScatter(args.reduce_scatter(send, recv, cuts, op)?);
        self.perform(args.finish(call))
    }

    /// Puts each rank's `send` into its block of the `recv` of `root`.
    #[inline]
    fn gather<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        root: usize,
    ) -> Result<Self::Done> {
        let (mut args, send, recv) = (Args::default(), send.items(), recv.items_mut());
        let ((root, here), size) = (args::root(self.comm(), root)?, self.comm().size());
        let recv = if here { even(recv.len(), args.output(recv), send.len(), size, "receive")? } else { Blocks::NONE };
        let call = Call::Gather(Gather { send: Some(args.input(send)), recv }, root);
        self.perform(args.finish(call))
    }

    /// Like [`gather`](Self::gather), with blocks of `counts` items.
    fn gather_v<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        counts: &[usize],
        root: usize,
    ) -> Result<Self::Done> {
        let (mut args, (root, here)) = (Args::default(), args::root(self.comm(), root)?);
        let gather = match here {
            true => gathering(&mut args, self.comm(), send.items(), recv.items_mut(), counts)?,
            false => Gather { send: Some(args.input(send.items())), recv: Blocks::NONE },
        };
        self.perform(args.finish(Call::Gatherv(gather, root)))
    }

    /// Puts each rank's `send` into its block of every `recv`.
    #[inline]
    fn all_gather<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
    ) -> Result<Self::Done> {
        let (mut args, send, recv) = (Args::default(), send.items(), recv.items_mut());
        let recv = even(recv.len(), args.output(recv), send.len(), self.comm().size(), "receive")?;
        let call = Call::Allgather(Gather { send: Some(args.input(send)), recv });
        self.perform(args.finish(call))
    }

    /// Like [`all_gather`](Self::all_gather), with blocks of `counts` items.
    fn all_gather_v<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        counts: &[usize],
    ) -> Result<Self::Done> {
        let mut args = Args::default();
        let call = Call::Allgatherv(gathering(&mut args, self.comm(), send.items(), recv.items_mut(), counts)?);
        self.perform(args.finish(call))
    }

    /// Puts each rank's block of the `send` of `root` into its `recv`.
    #[inline]
    fn scatter<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        root: usize,
    ) -> Result<Self::Done> {
        let (mut args, send, recv) = (Args::default(), send.items(), recv.items_mut());
        let ((root, here), size) = (args::root(self.comm(), root)?, self.comm().size());
        let send = if here { even(send.len(), args.input(send), recv.len(), size, "send")? } else { Blocks::NONE };
        let call = Call::Scatter(Scatter { send, recv: Some(args.output(recv)) }, root);
        self.perform(args.finish(call))
    }

    /// Like [`scatter`](Self::scatter), with blocks of `counts` items.
    fn scatter_v<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        counts: &[usize],
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        root: usize,
    ) -> Result<Self::Done> {
        let (mut args, send, recv) = (Args::default(), send.items(), recv.items_mut());
        let ((root, here), mut blocks) = (args::root(self.comm(), root)?, Blocks::NONE);
        if here {
            blocks = uneven::<T>(send.len(), args.input(send), counts, self.comm().size(), "send")?;
            holds(recv.len(), counts[self.comm().rank()], "receive")?;
        }
        let call = Call::Scatterv(Scatter { send: blocks, recv: Some(args.output(recv)) }, root);
        self.perform(args.finish(call))
    }

    /// Puts block `j` of the `send` of rank `i` into block `i` of the `recv` of rank `j`.
    #[inline]
    fn all_to_all<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
    ) -> Result<Self::Done> {
        let (mut args, send, recv, size) = (Args::default(), send.items(), recv.items_mut(), self.comm().size());
        let each = send.len().div_ceil(size);
        let send = Some(even(send.len(), args.input(send), each, size, "send")?);
        let call = Call::Alltoall(Exchange { send, recv: even(recv.len(), args.output(recv), each, size, "receive")? });
        self.perform(args.finish(call))
    }

    /// Like [`all_to_all`](Self::all_to_all), with blocks of the given numbers of items.
    fn all_to_all_v<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        send_counts: &[usize],
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        recv_counts: &[usize],
    ) -> Result<Self::Done> {
        let (mut args, send, recv, size) = (Args::default(), send.items(), recv.items_mut(), self.comm().size());
        let send = Some(uneven::<T>(send.len(), args.input(send), send_counts, size, "send")?);
        let recv = uneven::<T>(recv.len(), args.output(recv), recv_counts, size, "receive")?;
        self.perform(args.finish(Call::Alltoallv(Exchange { send, recv })))
    }

    /// Like [`all_to_all`](Self::all_to_all), with a slice of its own for each block.
    fn all_to_all_w<T: Data>(
        self,
        send: impl IntoIterator<Item = &'a [T]>,
        recv: impl IntoIterator<Item = &'a mut [T]>,
    ) -> Result<Self::Done> {
        let (mut args, size) = (Args::default(), self.comm().size());
        let call = Call::Alltoallw(Exchange { send: Some(args.inputs(send, size)?), recv: args.outputs(recv, size)? });
        self.perform(args.finish(call))
    }
}

impl<'a, F: Form<'a>> Collectives<'a> for F {}

#[inline(always)]
fn reduction<'a, F: Form<'a>, T: Data>(
    form: F,
    call: fn(Reduce) -> Call,
    send: &'a [T],
    recv: &'a mut [T],
    op: impl Op<T>,
) -> Result<F::Done> {
    let mut args = Args::default();
    let call = call(args.reduce(send, recv, op)?);
    form.perform(args.finish(call))
}

fn gathering<'a, T: Data>(
    args: &mut Args<'a>,
    comm: &Comm,
    send: &'a [T],
    recv: &'a mut [T],
    counts: &[usize],
) -> Result<Gather> {
    let recv = uneven::<T>(recv.len(), args.output(recv), counts, comm.size(), "receive")?;
    holds(send.len(), counts[comm.rank()], "send")?;
    Ok(Gather { send: Some(args.input(send)), recv })
}

impl Comm {
    /// Combines one item of each rank.
    #[inline]
    pub fn all_reduce_one<T: Data>(&self, item: T, op: impl Op<T>) -> Result<T> {
        let mut result = [item];
        self.all_reduce(&[item], &mut result, op)?;
        Ok(result[0])
    }

    /// One item of each rank, in rank order.
    pub fn all_gather_one<T: Data>(&self, item: T) -> Result<Vec<T>> {
        let mut all = vec![item; self.size()];
        self.all_gather(&[item], &mut all)?;
        Ok(all)
    }
}
