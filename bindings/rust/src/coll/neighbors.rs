//! Collectives among the neighbours of a topology.

use rmpi_base::Result;
use rmpi_runtime::coll::{Blocks, Call};

use super::args::{Args, even, neighbors, uneven};
use crate::form::Form;
use crate::{Buf, Data};

/// Collectives on a [`Grid`](crate::Grid) or a [graph](crate::Comm::graph), in every [`Form`].
///
/// Buffers are as for [`Collectives`](crate::Collectives), with a block for each of the rank's
/// [`sources`](crate::Comm::sources) or [`destinations`](crate::Comm::destinations). The block of a missing neighbour
/// stays as it is.
pub trait NeighborCollectives<'a>: Form<'a> {
    /// Sends `send` to each destination, and receives as much from each source.
    fn neighbor_all_gather<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
    ) -> Result<Self::Done> {
        let (mut args, send, recv) = (Args::default(), send.items(), recv.items_mut());
        let call = Call::NeighborAllgather(neighbors(self.comm(), |_, sources| {
            Ok((
                Blocks::Repeated(args.input(send)),
                even(recv.len(), args.output(recv), send.len(), sources, "receive")?,
            ))
        })?);
        self.perform(args.finish(call))
    }

    /// Like [`neighbor_all_gather`](Self::neighbor_all_gather), with blocks of `counts` items.
    fn neighbor_all_gather_v<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        counts: &[usize],
    ) -> Result<Self::Done> {
        let (mut args, recv) = (Args::default(), recv.items_mut());
        let call = Call::NeighborAllgatherv(neighbors(self.comm(), |_, sources| {
            let recv = uneven::<T>(recv.len(), args.output(recv), counts, sources, "receive")?;
            Ok((Blocks::Repeated(args.input(send.items())), recv))
        })?);
        self.perform(args.finish(call))
    }

    /// Sends each destination its block of `send`, and receives a block from each source.
    fn neighbor_all_to_all<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
    ) -> Result<Self::Done> {
        let (mut args, send, recv) = (Args::default(), send.items(), recv.items_mut());
        let call = Call::NeighborAlltoall(neighbors(self.comm(), |destinations, sources| {
            let each = send.len().checked_div(destinations).or(recv.len().checked_div(sources)).unwrap_or(0);
            let send = even(send.len(), args.input(send), each, destinations, "send")?;
            Ok((send, even(recv.len(), args.output(recv), each, sources, "receive")?))
        })?);
        self.perform(args.finish(call))
    }

    /// Like [`neighbor_all_to_all`](Self::neighbor_all_to_all), with blocks of the given numbers of items.
    fn neighbor_all_to_all_v<T: Data>(
        self,
        send: &'a (impl Buf<Item = T> + ?Sized),
        send_counts: &[usize],
        recv: &'a mut (impl Buf<Item = T> + ?Sized),
        recv_counts: &[usize],
    ) -> Result<Self::Done> {
        let (mut args, send, recv) = (Args::default(), send.items(), recv.items_mut());
        let call = Call::NeighborAlltoallv(neighbors(self.comm(), |destinations, sources| {
            let send = uneven::<T>(send.len(), args.input(send), send_counts, destinations, "send")?;
            Ok((send, uneven::<T>(recv.len(), args.output(recv), recv_counts, sources, "receive")?))
        })?);
        self.perform(args.finish(call))
    }

    /// Like [`neighbor_all_to_all`](Self::neighbor_all_to_all), with a slice of its own for each block.
    fn neighbor_all_to_all_w<T: Data>(
        self,
        send: impl IntoIterator<Item = &'a [T]>,
        recv: impl IntoIterator<Item = &'a mut [T]>,
    ) -> Result<Self::Done> {
        let mut args = Args::default();
        let call = Call::NeighborAlltoallw(neighbors(self.comm(), |destinations, sources| {
            Ok((args.inputs(send, destinations)?, args.outputs(recv, sources)?))
        })?);
        self.perform(args.finish(call))
    }
}

impl<'a, F: Form<'a>> NeighborCollectives<'a> for F {}
