//! The arguments of a collective on its detour. The chapter's own bodies decide which of them count on this rank.

use std::sync::Arc;

use rmpi_base::{Class, Result};
use rmpi_coll::{Blocks, Call, Function};
use rmpi_datatype::{Buffer, Datatype};
use rmpi_runtime::comm::Comm;
use rmpi_runtime::watch::Collective;

use super::Argument::{self, *};
use super::arguments::Arguments;
use crate::abi::{Abi, Kind};
use crate::chapters::coll::{self, Form};
use crate::convert::{arrays, blocks, buffers, memory, number};

/// The form of a collective that only gives its [`Call`].
struct Described;

impl Form for Described {
    type Output = Call;
    fn launch(_: &Arc<Comm>, call: Call) -> Result<Call> {
        Ok(call)
    }
}

/// The arguments of one direction: the buffer, the count or counts, the displacements, and the datatype or datatypes.
type Side = [Argument; 6];
const SEND: Side = [SendBuffer, SendCount, SendCounts, SendPlaces, SendType, SendTypes];
const RECV: Side = [RecvBuffer, RecvCount, RecvCounts, RecvPlaces, RecvType, RecvTypes];

impl<A: Abi> Arguments<'_, A> {
    /// `None` if the call is going to fail.
    pub fn collective(&self, which: Function) -> Option<Collective> {
        let comm = self.comm().ok()?;
        let call = self.call(which, comm).ok().filter(|call| comm.accepts(call))?;
        let in_place = self.word(SendBuffer) == Ok(A::IN_PLACE);
        let (sent, received) = match &call {
            Call::Alltoallw(args) => (args.send.as_ref(), Some(&args.recv)),
            Call::NeighborAlltoallw(args) => (Some(&args.send), Some(&args.recv)),
            _ => (None, None),
        };
        // A datatype that does not count may be any word, so only those of data are looked at.
        let root = call.root().map(|root| (comm.is_root(root) == Ok(true), matches!(root, rmpi_coll::Root::Rank(_))));
        let (sends, receives) = match (&call, root) {
            (Call::Gather(..) | Call::Gatherv(..), Some((is_root, has_own))) => (has_own && !in_place, is_root),
            (Call::Scatter(args, _) | Call::Scatterv(args, _), Some((is_root, has_own))) => {
                (is_root, has_own && args.recv.is_some())
            }
            (_, Some((false, false))) => (false, false),
            _ => (!in_place, true),
        };
        Some(Collective {
            send_types: if sends { self.types(SEND, sent) } else { Vec::new() },
            recv_types: if receives { self.types(RECV, received) } else { Vec::new() },
            op: call.reduction().and(self.word(Op).ok()).map_or(0, |op| A::id(Kind::Op, op)),
            in_place,
            call,
        })
    }

    /// The datatypes of one side, whose `blocks` have one each.
    fn types(&self, [.., one, each]: Side, blocks: Option<&Blocks>) -> Vec<Option<Datatype>> {
        let Some(Blocks::Listed(blocks)) = blocks else {
            return vec![self.has(one).then(|| self.datatype(one).ok().cloned()).flatten()];
        };
        let handles = self.handles(each, blocks.len()).unwrap_or_default();
        // SAFETY: the contract of `convert`.
        let datatype = |handle| unsafe { buffers::datatype::<A>(handle) }.ok().cloned();
        handles.into_iter().zip(blocks).map(|(handle, block)| (!block.is_empty()).then(|| datatype(handle))?).collect()
    }

    fn handles(&self, argument: Argument, length: usize) -> Result<Vec<usize>> {
        let array = self.address(argument)?;
        // SAFETY: the contract of `convert`.
        arrays::read(array, length, |at| Ok(unsafe { memory::load_handle::<A>(Kind::Datatype, array, at) }))
    }

    fn integers<T>(&self, argument: Argument, length: usize, wide: bool, read: fn(i64) -> Result<T>) -> Result<Vec<T>> {
        let array = self.address(argument)?;
        // SAFETY: the contract of `convert`.
        arrays::read(array, length, |at| read(unsafe { memory::load_integer(array, at, wide) }))
    }

    fn counts(&self, argument: Argument, length: usize) -> Result<Vec<usize>> {
        self.integers(argument, length, self.large, |count| number::natural(count, Class::Count))
    }

    fn one(&self, [buffer, count, _, _, datatype, _]: Side) -> Result<Option<Buffer>> {
        // SAFETY: the contract of `convert`.
        unsafe { blocks::one::<A>(self.address(buffer)?, || self.count(count), || self.datatype(datatype))?() }
    }

    fn many(&self, side: Side, which: Function, length: usize) -> Result<Option<Blocks>> {
        let [buffer, count, counts, places, datatype, datatypes] = side;
        let (base, wide) = (self.address(buffer)?, self.large || which == Function::NeighborAlltoallw);
        let (each, item) = (|length| self.counts(counts, length), || self.datatype(datatype));
        let places = |length| self.integers(places, length, wide, |place| Ok(place as isize));
        // SAFETY: the contract of `convert`.
        unsafe {
            match (self.has(counts), self.has(datatypes)) {
                (false, _) => blocks::even::<A>(base, || self.count(count), item)?(length),
                (true, false) => blocks::listed::<A>(base, each, places, item)?(length),
                (true, true) => {
                    blocks::typed::<A>(base, each, places, |length| self.handles(datatypes, length))?(length)
                }
            }
        }
    }

    fn call(&self, which: Function, comm: &Arc<Comm>) -> Result<Call> {
        type D = Described;
        let (send, recv) = (|| self.one(SEND), || self.one(RECV));
        let (sends, recvs) = (|length| self.many(SEND, which, length), |length| self.many(RECV, which, length));
        let root = || coll::root::<A>(self.int(Root)?);
        // SAFETY: the contract of `convert`.
        let op = || unsafe { buffers::reduction::<A>(self.word(Op)?, self.datatype(RecvType)?, self.word(RecvType)?) };
        // SAFETY: the contract of `convert`.
        let operand = |buffer| unsafe { blocks::operand::<A>(self.address(buffer)?, self.datatype(RecvType)?) };
        let given = |buffer: Option<Buffer>| buffer.ok_or_else(|| rmpi_base::error!(Buffer, "MPI_IN_PLACE"));
        let allreduce = |call: fn(_) -> _| coll::allreduce::<D>(call, send()?, given(recv()?)?, op()?, comm);
        let to_all = |call: fn(_) -> _| coll::neighbor_allgather::<D>(call, given(send()?)?, recvs, comm);
        let to_each = |call: fn(_) -> _| coll::neighbor_alltoall::<D>(call, sends, recvs, comm);
        let gather = |call: fn(_, _) -> _| coll::gather::<D>(call, send, recvs, root()?, comm);
        let scatter = |call: fn(_, _) -> _| coll::scatter::<D>(call, sends, recv, root()?, comm);
        let allgather = |call: fn(_) -> _| coll::allgather::<D>(call, send, recvs, comm);
        let alltoall = |call: fn(_) -> _| coll::alltoall::<D>(call, sends, recvs, comm);
        match which {
            Function::Barrier => Ok(Call::Barrier),
            Function::Bcast => coll::bcast::<D>(recv, root()?, comm),
            Function::Gather => gather(Call::Gather),
            Function::Gatherv => gather(Call::Gatherv),
            Function::Scatter => scatter(Call::Scatter),
            Function::Scatterv => scatter(Call::Scatterv),
            Function::Allgather => allgather(Call::Allgather),
            Function::Allgatherv => allgather(Call::Allgatherv),
            Function::Alltoall => alltoall(Call::Alltoall),
            Function::Alltoallv => alltoall(Call::Alltoallv),
            Function::Alltoallw => alltoall(Call::Alltoallw),
            Function::Reduce => coll::reduce::<D>(send, recv, op, root()?, comm),
            Function::Allreduce => allreduce(Call::Allreduce),
            Function::Scan => allreduce(Call::Scan),
            Function::Exscan => coll::exscan::<D>(send()?, &|| given(recv()?), op()?, comm),
            Function::ReduceScatter => {
                let counts = |length| self.counts(RecvCounts, length);
                coll::reduce_scatter::<D>(operand(SendBuffer)?, operand(RecvBuffer)?, &counts, op()?, comm)
            }
            Function::ReduceScatterBlock => {
                let count = self.count(RecvCount)?;
                coll::reduce_scatter_block::<D>(operand(SendBuffer)?, operand(RecvBuffer)?, count, op()?, comm)
            }
            Function::NeighborAllgather => to_all(Call::NeighborAllgather),
            Function::NeighborAllgatherv => to_all(Call::NeighborAllgatherv),
            Function::NeighborAlltoall => to_each(Call::NeighborAlltoall),
            Function::NeighborAlltoallv => to_each(Call::NeighborAlltoallv),
            Function::NeighborAlltoallw => to_each(Call::NeighborAlltoallw),
        }
    }
}
