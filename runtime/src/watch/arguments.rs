//! The arguments of a watched call, with the datatypes that the rest of the runtime has no use for.

use rmpi_base::{Rank, Tag};
use rmpi_coll::{Blocks, Call, Root};
use rmpi_datatype::{Buffer, Datatype};

use crate::comm::Comm;
use crate::request::Source;

/// A buffer and its datatype.
#[derive(Clone)]
pub struct Data {
    /// The memory.
    pub buffer: Buffer,
    /// What it holds.
    pub datatype: Datatype,
}

/// When a send may complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// As soon as the buffer may be reused.
    Standard,
    /// Likewise; the program promises that the receive is posted.
    Ready,
    /// Not before a receive has matched it.
    Synchronous,
    /// At once, by way of the attached buffer.
    Buffered,
}

/// A send, a receive, or both.
pub struct Transfer {
    /// What is sent, and to whom.
    pub send: Option<(Data, Option<Rank>, Tag)>,
    /// What is received, and from whom.
    pub recv: Option<(Data, Source, Option<Tag>)>,
    /// That of the send.
    pub manner: Manner,
    /// Whether the two share one buffer.
    pub replaces: bool,
}

/// A collective that moves data.
pub struct Collective {
    /// Its buffers.
    pub call: Call,
    /// The datatype of all that is sent, or one for each block. `None` where it does not count.
    pub send_types: Vec<Option<Datatype>>,
    /// The same for what is received.
    pub recv_types: Vec<Option<Datatype>>,
    /// The id of the operation's handle, or 0.
    pub op: u32,
    /// Whether the send buffer is `MPI_IN_PLACE`.
    pub in_place: bool,
}

/// A block that goes to, or comes from, one rank.
pub(crate) struct Flow<'a> {
    pub rank: Rank,
    pub buffer: Buffer,
    pub datatype: Option<&'a Datatype>,
}

fn flow<'a>(rank: Rank, buffer: Buffer, types: &'a [Option<Datatype>], block: usize) -> Flow<'a> {
    Flow { rank, buffer, datatype: types.get(block).or(types.first()).and_then(Option::as_ref) }
}

/// A block of `blocks` for each of `ranks`.
fn each<'a>(
    ranks: impl Iterator<Item = Option<Rank>>,
    blocks: &Blocks,
    types: &'a [Option<Datatype>],
) -> Vec<Flow<'a>> {
    ranks.enumerate().filter_map(|(at, rank)| Some(flow(rank?, blocks.block(at), types, at))).collect()
}

fn partners(comm: &Comm) -> impl Iterator<Item = Option<Rank>> {
    (0..comm.partners() as u32).map(|rank| Some(Rank(rank)))
}

impl Collective {
    /// The blocks that this rank sends. Broadcasts and reductions have none: no pair of ranks owns their data.
    pub(crate) fn outgoing(&self, comm: &Comm) -> Vec<Flow<'_>> {
        let (me, types) = (comm.rank().index(), if self.in_place { &self.recv_types } else { &self.send_types });
        match &self.call {
            Call::Gather(args, Root::Rank(root)) | Call::Gatherv(args, Root::Rank(root)) => {
                vec![flow(*root, args.own(me), types, 0)]
            }
            Call::Scatter(args, root) | Call::Scatterv(args, root) if comm.is_root(*root) == Ok(true) => {
                each(partners(comm), &args.send, types)
            }
            Call::Allgather(args) | Call::Allgatherv(args) => {
                each(partners(comm), &Blocks::Repeated(args.own(me)), types)
            }
            Call::Alltoall(args) | Call::Alltoallv(args) | Call::Alltoallw(args) => {
                each(partners(comm), args.send.as_ref().unwrap_or(&args.recv), types)
            }
            call => call.neighbors().map_or(Vec::new(), |args| {
                // In the order in which a rank that is the neighbour on both sides expects them.
                let order = (0..args.destinations.len()).map(|at| at ^ usize::from(args.cartesian));
                order.filter_map(|at| Some(flow(args.destinations[at]?, args.send.block(at), types, at))).collect()
            }),
        }
    }

    /// The counterparts of [`Collective::outgoing`].
    pub(crate) fn incoming(&self, comm: &Comm) -> Vec<Flow<'_>> {
        let types = &self.recv_types;
        match &self.call {
            Call::Gather(args, root) | Call::Gatherv(args, root) if comm.is_root(*root) == Ok(true) => {
                each(partners(comm), &args.recv, types)
            }
            Call::Scatter(args, Root::Rank(root)) | Call::Scatterv(args, Root::Rank(root)) => match &args.recv {
                Some(recv) => vec![flow(*root, recv.clone(), types, 0)],
                None => vec![flow(*root, args.send.block(root.index()), &self.send_types, 0)],
            },
            Call::Allgather(args) | Call::Allgatherv(args) => each(partners(comm), &args.recv, types),
            Call::Alltoall(args) | Call::Alltoallv(args) | Call::Alltoallw(args) => {
                each(partners(comm), &args.recv, types)
            }
            call => call.neighbors().map_or(Vec::new(), |args| each(args.sources.iter().copied(), &args.recv, types)),
        }
    }

    /// The whole data of a broadcast or reduction, if this rank has a part in it.
    pub(crate) fn vector(&self) -> Option<&Buffer> {
        match &self.call {
            Call::Bcast(_, Root::Beside) => None,
            Call::Bcast(data, _) => Some(data),
            Call::Reduce(args, Root::Here) => Some(&args.recv),
            Call::Reduce(args, _) | Call::Allreduce(args) | Call::Scan(args) | Call::Exscan(args) => Some(args.input()),
            Call::ReduceScatter(args) | Call::ReduceScatterBlock(args) => Some(&args.send),
            _ => None,
        }
    }
}
