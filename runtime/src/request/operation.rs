//! Requests that are more than one send or receive.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use rmpi_base::{Error, Result, error};

use super::{Completion, Entry, Request, TRANSFER};
use crate::comm::Comm;
use crate::handle::Handle;
use crate::hang::Dependence;

/// How far a request is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It is persistent and not started.
    Inactive,
    /// It is under way.
    Pending,
    /// It has ended, and its completion has not been taken.
    Complete,
}

/// What stands behind a [`Request`]. No lock is held while these methods run.
pub trait Operation: Any + Send + Sync {
    /// The communicator whose handler gets its errors.
    fn comm(&self) -> Option<Handle<Comm>>;

    /// The number of the lane in which it moves.
    fn lane(&self) -> usize;

    /// The request that it stands for, or waits for now.
    fn inner(&self) -> Option<Request> {
        None
    }

    /// How far it is.
    fn phase(&self) -> Phase;

    /// Whom it waits for while it is pending.
    fn dependence(&self) -> Dependence {
        self.inner().map_or(Dependence::Unknown, Request::dependence)
    }

    /// How it ended. Called only while it is complete.
    fn peek(&self) -> Completion;

    /// Like `peek`, as the last call of this round: a persistent operation becomes inactive.
    fn take(&self) -> Completion {
        self.peek()
    }

    /// Whether the request outlives a completion.
    fn is_persistent(&self) -> bool {
        false
    }

    /// Starts another round. Called only while it is inactive.
    fn start(&self) -> Result<()> {
        Ok(())
    }

    /// Tries to cancel it.
    fn cancel(&self) -> Result<()> {
        Err(uncancellable())
    }

    /// Says that the program gives the request up, in any phase. An error keeps the request.
    fn free(&self) -> Result<()> {
        Ok(())
    }
}

pub(super) fn uncancellable() -> Error {
    error!(Request, "this kind of request cannot be cancelled")
}

/// A persistent operation, each round of which is an ordinary request.
pub struct Persistent {
    comm: Arc<Comm>,
    launch: Box<Launch>,
    /// Its note is the id of the current round's request, or [`INACTIVE`]. There, scans of many requests find it quickly.
    entry: Handle<Entry>,
}

/// No request has this id.
const INACTIVE: u32 = u32::MAX;

type Launch = dyn Fn(&Arc<Comm>) -> Result<Request> + Send + Sync;

impl Request {
    /// An inactive persistent request on `comm`. Each start calls `launch`.
    pub(crate) fn persistent(
        comm: Arc<Comm>,
        launch: impl Fn(&Arc<Comm>) -> Result<Request> + Send + Sync + 'static,
    ) -> Result<Request> {
        let launch = Box::new(launch);
        let entry = Handle::new_with(|entry| Arc::new(Entry(Arc::new(Persistent { comm, launch, entry }))))?;
        set_round(entry, INACTIVE);
        Ok(Self::from_id(entry.id()).expect("no handle is 0"))
    }

    /// The current round of a [`Persistent`] request, if it is active. Any other request stands for itself.
    #[inline(always)]
    pub(super) fn current(self) -> Option<Request> {
        let note = if self.id() < TRANSFER { self.entry().note() } else { None };
        match note.map_or(0, |note| note.load(Acquire)) {
            0 => Some(self),
            INACTIVE => None,
            round => Self::from_id(round),
        }
    }
}

fn set_round(entry: Handle<Entry>, round: u32) {
    entry.note().inspect(|note| note.store(round, Release));
}

impl Persistent {
    fn round(&self) -> Option<Request> {
        Request::from_id(self.entry.note()?.load(Acquire)).filter(|round| round.id() != INACTIVE)
    }
}

impl Operation for Persistent {
    fn comm(&self) -> Option<Handle<Comm>> {
        Some(self.comm.handle())
    }

    fn lane(&self) -> usize {
        self.comm.lane.index as usize
    }

    fn phase(&self) -> Phase {
        self.round().map_or(Phase::Inactive, |round| round.phase().unwrap_or(Phase::Complete))
    }

    fn peek(&self) -> Completion {
        Completion::of_part(self.round().map_or(Ok(None), Request::peek), self.comm())
    }

    fn take(&self) -> Completion {
        let completion = Completion::of_part(Request::take(&mut self.round()), self.comm());
        set_round(self.entry, INACTIVE);
        completion
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(&self) -> Result<()> {
        set_round(self.entry, (self.launch)(&self.comm)?.id());
        Ok(())
    }

    fn cancel(&self) -> Result<()> {
        self.round().map_or(Ok(()), Request::cancel)
    }

    fn free(&self) -> Result<()> {
        self.round().map_or(Ok(()), Request::free)
    }
}
