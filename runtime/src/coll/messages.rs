//! The messages of one collective call, over the pml.

use std::sync::OnceLock;

use rmpi_base::{Error, Rank, Result, Tag, error};
use rmpi_coll::{Call, Form, Nodes, Team};
use rmpi_datatype::Buffer;
use rmpi_pml::{Caller, Envelope, Mode, Pattern};

use crate::comm::{Channel, Comm};
use crate::request::{Request, Status};

/// Set in the tag of a message between the two groups of an intercommunicator, whose ranks overlap.
const ACROSS: u32 = 1 << 30;
/// A non-blocking call leaves the copying of longer messages to their receivers.
const SHORT: usize = 16 << 10;

pub(super) struct Messages<'a> {
    comm: &'a Comm,
    tag: Tag,
    blocking: bool,
    /// Whether a message that leaves its buffer partly unfilled is an error. It is in a broadcast, which would pass the
    /// rest on as data; elsewhere programs commonly give generous counts.
    exact: bool,
    failure: OnceLock<Error>,
}

/// A send or receive, and the bytes that must arrive.
pub(super) struct Transfer(Request, usize);

impl<'a> Messages<'a> {
    #[inline]
    pub fn new(comm: &'a Comm, call: &Call, form: Form, tag: Tag) -> Self {
        let exact = matches!(call, Call::Bcast(..));
        Self { comm, tag, blocking: form == Form::Blocking, exact, failure: OnceLock::new() }
    }

    /// The first failure of any message.
    #[inline]
    pub fn finish(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    /// The rank of `member` in its own group, and the tag of messages to and from it.
    #[inline]
    fn address(&self, member: Rank) -> (Rank, Tag) {
        member.0.checked_sub(self.comm.size()).map_or((member, self.tag), |rank| (Rank(rank), Tag(self.tag.0 | ACROSS)))
    }

    #[inline]
    fn started(&self, request: Result<Request>, expected: usize) -> Option<Transfer> {
        let request = request.map_err(|failure| self.fail(failure)).ok()?;
        (request != Request::COMPLETE).then_some(Transfer(request, expected))
    }

    #[cold]
    fn fail(&self, failure: Error) {
        self.failure.get_or_init(|| failure);
    }

    #[cold]
    fn fell_short(&self, status: Status, expected: usize) {
        let len = status.len;
        self.fail(error!(
            Other,
            "{len} bytes arrived in place of {expected}: the ranks' calls, counts or datatypes differ"
        ));
    }
}

impl Team for Messages<'_> {
    type Operation = Transfer;

    #[inline]
    fn rank(&self) -> Rank {
        self.comm.rank()
    }

    #[inline]
    fn size(&self) -> usize {
        self.comm.size() as usize
    }

    #[inline]
    fn remote_size(&self) -> usize {
        self.comm.remote_group().map_or(0, |group| group.size() as usize)
    }

    #[inline]
    fn nodes(&self) -> Option<&Nodes> {
        self.comm.nodes()
    }

    #[inline(never)]
    fn send(&self, to: Rank, data: &Buffer) -> Option<Transfer> {
        let (comm, (rank, tag)) = (self.comm, self.address(to));
        let peer = comm.remote_group().filter(|_| tag != self.tag).unwrap_or(comm.group()).peer(rank);
        let envelope = Envelope::new(comm.context.id(Channel::Collective), comm.rank(), tag);
        let caller = if self.blocking || data.len() <= SHORT { Caller::Waits } else { Caller::GoesOn };
        self.started(comm.start_send_to(peer, envelope, data, Mode::Standard, caller), 0)
    }

    #[inline(never)]
    fn recv(&self, from: Rank, data: &Buffer) -> Option<Transfer> {
        let (rank, tag) = self.address(from);
        let pattern = Pattern::new(self.comm.context.id(Channel::Collective), Some(rank), Some(tag));
        self.started(self.comm.start_receive_of(pattern, data.clone()), if self.exact { data.len() } else { 0 })
    }

    #[inline(never)]
    fn test(&self, transfer: Transfer) -> Option<Transfer> {
        let Some(ended) = Request::take(&mut Some(transfer.0)).transpose() else { return Some(transfer) };
        match ended.and_then(|completion| completion.into_result()) {
            Ok(status) if status.len < transfer.1 => self.fell_short(status, transfer.1),
            Ok(_) => {}
            Err(failure) => self.fail(failure),
        }
        None
    }

    /// Calls are dropped only by a panic, and the other ranks could then never finish theirs.
    #[cold]
    fn abandon(&self, _: Transfer) {
        crate::life::abort(1, "a panic left a collective operation unfinished");
    }
}
