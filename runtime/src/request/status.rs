//! What a completed operation reports.

use rmpi_base::{Error, Rank, Result, Tag};
use rmpi_pml::{Arrival, Outcome};

use crate::comm::Comm;
use crate::handle::Handle;

/// Where a message comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// One rank.
    Rank(Rank),
    /// Any rank. An empty status has it too.
    #[default]
    Any,
    /// No process: the receive completes at once, without data.
    Null,
}

/// What MPI tells of a message. The default is the empty status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The sender.
    pub source: Source,
    /// The tag, or `None` for `MPI_ANY_TAG`.
    pub tag: Option<Tag>,
    /// The number of bytes.
    pub len: usize,
    /// Whether the operation was cancelled.
    pub cancelled: bool,
}

impl Status {
    /// The status of a receive from [`Source::Null`].
    pub const NULL: Status = Status { source: Source::Null, tag: None, len: 0, cancelled: false };
}

impl From<Arrival> for Status {
    #[inline(always)]
    fn from(arrival: Arrival) -> Self {
        Self { source: Source::Rank(arrival.source), tag: Some(arrival.tag), len: arrival.len, cancelled: false }
    }
}

/// How an operation ended. Even a failed one has a status: a truncated receive tells who sent the message.
#[derive(Clone, Debug, Default)]
pub struct Completion {
    /// The status.
    pub status: Status,
    /// What went wrong.
    pub error: Option<Error>,
    /// The communicator whose handler gets the error. It may have been freed.
    pub comm: Option<Handle<Comm>>,
}

impl Completion {
    /// The end of an operation on `comm` that gave `result`.
    pub fn of(result: Result<Status>, comm: Option<Handle<Comm>>) -> Self {
        match result {
            Ok(status) => Self { status, error: None, comm },
            Err(error) => Self { status: Status::default(), error: Some(error), comm },
        }
    }

    /// The end of an operation on `comm`, from what the request of its last part gave.
    #[inline]
    pub(crate) fn of_part(result: Result<Option<Completion>>, comm: Option<Handle<Comm>>) -> Self {
        result.map_or_else(|error| Self::of(Err(error), comm), Option::unwrap_or_default)
    }

    #[inline(always)]
    pub(crate) fn of_transfer(outcome: Outcome, owner: u32) -> Self {
        let (status, error) = match outcome {
            Outcome::Sent => (Status::default(), None),
            Outcome::Received(arrival) => (arrival.into(), None),
            Outcome::Truncated(arrival, error) => (arrival.into(), Some(error)),
            Outcome::Cancelled => (Status { cancelled: true, ..Status::default() }, None),
            Outcome::Ended(Ok(len)) => (Status { len, ..Status::default() }, None),
            Outcome::Ended(Err(error)) => (Status::default(), Some(error)),
        };
        Self { status, error, comm: Handle::from_id(owner) }
    }

    /// The status, or the error.
    #[inline(always)]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}
