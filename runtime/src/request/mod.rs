//! Requests: the handles of operations in flight.
//!
//! A request is a number. A plain send or receive, or a task, lives in its lane's pml and costs no allocation; one
//! that completed at once is a shared constant; everything else is an [`Operation`] in a table.

mod generalized;
mod operation;
mod status;
mod task;
mod wait;

use std::any::Any;
use std::num::NonZeroU32;
use std::sync::Arc;

use rmpi_base::{Error, Result, bail, error};
use rmpi_pml_ob1::{Awaited, RequestId};

pub use generalized::Callbacks;
pub use operation::{Operation, Persistent, Phase};
pub use status::{Completion, Source, Status};
pub(crate) use task::block_at;
pub use task::{block_on, block_on_any};
pub use wait::{Slot, peek_all, peek_any, peek_some, test_all, test_any, test_some, wait_all, wait_any, wait_some};

use crate::comm::{Comm, Context};
use crate::engine::{Engine, Idle, LANES, Lane, poll_once, wait_at};
use crate::handle::{self, Handle};
use crate::hang::{Dependence, Site};

/// Marks the ids of sends and receives. Below it are the number of the lane and the pml's own id.
const TRANSFER: u32 = handle::LIMIT;

/// The table's entry for an [`Operation`].
struct Entry(Arc<dyn Operation>);

crate::object!(Entry, "request", Request);

/// An operation in flight, or a persistent one. Its id is below 2^30.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Request(NonZeroU32);

enum Kind<'a> {
    Complete(Status),
    Transfer(&'static Lane, RequestId),
    Operation(&'a Arc<dyn Operation>),
}

impl Request {
    /// Any operation that completed at once, with an empty status.
    pub const COMPLETE: Request = Request(NonZeroU32::new(1).unwrap());
    /// A receive from [`Source::Null`].
    pub const FROM_NULL: Request = Request(NonZeroU32::new(2).unwrap());

    /// The first of one id for each lane: a send that has completed, but that a transport may hold back. Completing
    /// the request tells it to stop.
    const HELD: u32 = 4;

    #[inline(always)]
    pub(crate) fn held(lane: &Lane) -> Self {
        Self::from_id(Self::HELD + lane.index).expect("the id is not 0")
    }

    #[inline(always)]
    fn holding_lane(self) -> Option<&'static Lane> {
        Lane::at(Some(self.id().wrapping_sub(Self::HELD) as usize).filter(|&index| index < LANES)?)
    }

    /// The request with this id, or `None` for 0. Any id is safe to use.
    #[inline(always)]
    pub const fn from_id(id: u32) -> Option<Self> {
        match NonZeroU32::new(id) {
            Some(id) => Some(Self(id)),
            None => None,
        }
    }

    /// The id.
    #[inline(always)]
    pub const fn id(self) -> u32 {
        self.0.get()
    }

    /// A request for `operation`.
    pub fn new(operation: Arc<dyn Operation>) -> Result<Self> {
        Ok(Self::from_id(Handle::new(Entry(operation))?.id()).expect("no handle is 0"))
    }

    #[inline(always)]
    pub(crate) fn of_transfer(lane: &Lane, id: RequestId) -> Self {
        Self(NonZeroU32::new(TRANSFER).unwrap() | lane.index << RequestId::BITS | id.0)
    }

    /// The lane and the id there, if this is a send or a receive. The pml has yet to say whether the id is valid.
    #[inline(always)]
    fn transfer(self) -> Option<(&'static Lane, RequestId)> {
        let rest = self.id().checked_sub(TRANSFER)?;
        Some((Lane::at((rest >> RequestId::BITS) as usize)?, RequestId(rest % (1 << RequestId::BITS))))
    }

    /// The pml's id, if this is a send or a receive in `lane`.
    #[inline(always)]
    fn id_in(self, lane: &Lane) -> Option<RequestId> {
        let id = self.id() ^ Self::of_transfer(lane, RequestId(0)).id();
        (id < 1 << RequestId::BITS).then_some(RequestId(id))
    }

    fn entry(self) -> Handle<Entry> {
        Handle::from_id(self.id()).expect("no request is 0")
    }

    /// An operation must not be used once its request has been removed.
    #[inline]
    fn kind<'a>(self) -> Result<Kind<'a>> {
        Ok(match (self, self.transfer()) {
            (_, Some((lane, id))) => lane.lock().owner(id).map(|_| Kind::Transfer(lane, id)).ok_or_else(stale)?,
            (Self::COMPLETE, _) => Kind::Complete(Status::default()),
            _ if self.holding_lane().is_some() => Kind::Complete(Status::default()),
            (Self::FROM_NULL, _) => Kind::Complete(Status::NULL),
            // SAFETY: only one thread at a time may use a request, so none frees it meanwhile.
            _ => Kind::Operation(&unsafe { self.entry().borrow() }.ok_or_else(stale)?.0),
        })
    }

    /// The operation behind the request, if it is of type `T`.
    pub fn operation<T: Operation>(self) -> Result<Option<Arc<T>>> {
        Ok(self.find::<T>()?.and_then(|found| (found.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()))
    }

    /// The same without an atomic instruction, for an operation that no other thread may free meanwhile.
    pub(crate) fn borrow<'a, T: Operation>(self) -> Result<Option<&'a T>> {
        Ok(self.find::<T>()?.and_then(|found| (&**found as &dyn Any).downcast_ref()))
    }

    fn find<'a, T: Operation>(self) -> Result<Option<&'a Arc<dyn Operation>>> {
        match self.kind()? {
            Kind::Operation(operation) if (&**operation as &dyn Any).is::<T>() => Ok(Some(operation)),
            Kind::Operation(operation) => operation.inner().map_or(Ok(None), Self::find::<T>),
            _ => Ok(None),
        }
    }

    /// The communicator whose handler gets the request's errors.
    pub fn comm(self) -> Option<Handle<Comm>> {
        match self.kind().ok()? {
            Kind::Complete(_) => None,
            Kind::Transfer(lane, id) => Handle::from_id(lane.lock().owner(id)?),
            Kind::Operation(operation) => operation.comm(),
        }
    }

    /// The lane to poll while waiting for the request.
    pub(crate) fn lane(self) -> Result<&'static Lane> {
        match self.transfer() {
            Some((lane, _)) => Ok(lane),
            None => match self.kind()? {
                Kind::Operation(operation) => Ok(Engine::get()?.lane(operation.lane())),
                _ => Ok(Engine::get()?.lane(0)),
            },
        }
    }

    /// The owner of the send or receive behind the request and what it waits for, unless it has met its counterpart.
    pub(crate) fn awaited(self) -> Option<(u32, Awaited)> {
        match self.current()?.kind().ok()? {
            Kind::Complete(_) => None,
            Kind::Transfer(lane, id) => lane.lock().awaited(id),
            Kind::Operation(operation) => operation.inner()?.awaited(),
        }
    }

    /// Whom the request waits for, if it is more than a send or a receive.
    pub(crate) fn dependence(self) -> Dependence {
        match self.current().map(Self::kind) {
            Some(Ok(Kind::Operation(operation))) => operation.dependence(),
            Some(Ok(Kind::Transfer(lane, id))) => {
                lane.lock().task_note(id).map_or(Dependence::Unknown, |context| Dependence::Members(Context(context)))
            }
            _ => Dependence::Unknown,
        }
    }

    /// How far the operation is. This makes no progress.
    #[inline]
    pub fn phase(self) -> Result<Phase> {
        if let Some((lane, id)) = self.transfer() {
            let pml = lane.lock();
            pml.owner(id).ok_or_else(stale)?;
            return Ok(if pml.is_complete(id) { Phase::Complete } else { Phase::Pending });
        }
        match self.kind()? {
            Kind::Operation(operation) => Ok(operation.phase()),
            _ => Ok(Phase::Complete),
        }
    }

    /// How the operation ended, if it has, leaving the request as it is. This makes no progress.
    pub fn peek(self) -> Result<Option<Completion>> {
        Ok(match self.kind()? {
            Kind::Complete(status) => Some(Completion { status, ..Completion::default() }),
            Kind::Transfer(lane, id) => {
                let pml = lane.lock();
                pml.peek(id).zip(pml.owner(id)).map(|(outcome, owner)| Completion::of_transfer(outcome, owner))
            }
            Kind::Operation(operation) => match operation.phase() {
                Phase::Inactive => Some(Completion::default()),
                Phase::Pending => None,
                Phase::Complete => Some(operation.clone().peek()),
            },
        })
    }

    /// Makes one round of progress on behalf of the request.
    #[inline]
    pub fn poll(self) -> Result<()> {
        poll_once(self.transfer().map_or_else(|| self.lane(), |(lane, _)| Ok(lane))?);
        Ok(())
    }

    /// Takes the end of the operation, if it has ended, without making progress. `slot` then holds the request only if
    /// it is persistent. An inactive request gives an empty completion.
    #[inline(always)]
    pub fn take(slot: &mut Option<Request>) -> Result<Option<Completion>> {
        let Some(request) = slot.filter(|&request| request != Self::COMPLETE) else {
            *slot = None;
            return Ok(Some(Completion::default()));
        };
        let Some((lane, id)) = request.transfer() else {
            if let Some(lane) = request.holding_lane() {
                lane.flush();
                *slot = None;
                return Ok(Some(Completion::default()));
            }
            let (completion, ended) = request.take_other()?;
            *slot = slot.filter(|_| !ended);
            return Ok(completion);
        };
        let mut pml = lane.lock();
        let owner = pml.owner(id).ok_or_else(stale)?;
        let Some(outcome) = pml.take(id) else { return Ok(None) };
        *slot = None;
        Ok(Some(Completion::of_transfer(outcome, owner)))
    }

    /// Also returns whether the request is gone.
    #[inline(never)]
    fn take_other(self) -> Result<(Option<Completion>, bool)> {
        let Kind::Operation(operation) = self.kind()? else { return Ok((self.peek()?, true)) };
        match operation.phase() {
            Phase::Inactive => Ok((Some(Completion::default()), false)),
            Phase::Pending => Ok((None, false)),
            Phase::Complete if operation.is_persistent() => Ok((Some(operation.take()), false)),
            Phase::Complete => {
                // It may call the program back, which could free the request.
                let completion = operation.clone().take();
                self.entry().remove()?;
                Ok((Some(completion), true))
            }
        }
    }

    /// Like [`Request::take`], after one round of progress if the operation has not ended yet.
    #[inline]
    pub fn test(slot: &mut Option<Request>) -> Result<Option<Completion>> {
        match (Self::take(slot)?, *slot) {
            (None, Some(request)) => request.poll().and_then(|()| Self::take(slot)),
            (completion, _) => Ok(completion),
        }
    }

    /// Waits for the operation to end, and takes its end as [`Request::take`] does.
    #[inline(always)]
    pub fn wait(slot: &mut Option<Request>) -> Result<Completion> {
        Self::wait_among(slot, true, "MPI_Wait")
    }

    /// `last` says that the caller waits for nothing after this. `call` names it in reports of a hang.
    #[inline(always)]
    pub(crate) fn wait_among(slot: &mut Option<Request>, last: bool, call: &'static str) -> Result<Completion> {
        loop {
            if let Some(completion) = Self::take(slot)? {
                return Ok(completion);
            }
            slot.expect("a pending request is not null").await_end(last, call)?;
        }
    }

    #[inline(never)]
    fn await_end(self, last: bool, call: &'static str) -> Result<()> {
        let Some((lane, id)) = self.current().and_then(Self::transfer) else {
            if let Kind::Operation(operation) = self.kind()? {
                let operation = operation.clone();
                wait_at(Engine::get()?.lane(operation.lane()), Site::Request(call, self), || {
                    (operation.phase() != Phase::Pending).then_some(())
                });
            }
            return Ok(());
        };
        await_transfer(lane, id, last.then_some(id), call);
        Ok(())
    }

    /// Starts a persistent operation.
    pub fn start(self) -> Result<()> {
        match self.kind()? {
            Kind::Operation(operation) if operation.is_persistent() && operation.phase() == Phase::Inactive => {
                operation.start()
            }
            Kind::Operation(operation) if operation.is_persistent() => bail!(Request, "the request is already active"),
            _ => bail!(Request, "the request is not persistent"),
        }
    }

    /// Tries to cancel the operation. It still has to be completed, and its status tells whether this succeeded.
    pub fn cancel(self) -> Result<()> {
        match self.kind()? {
            Kind::Complete(_) => Ok(()),
            Kind::Transfer(lane, id) => {
                let mut pml = lane.lock();
                if pml.task_note(id).is_some() {
                    return Err(operation::uncancellable());
                }
                pml.cancel(id);
                // Programs expect to know at once whether a send to their own rank was cancelled.
                let me = pml.btl().me;
                while matches!(pml.awaited(id), Some((_, Awaited::Receive(to, ..))) if to == me)
                    && lane.poll_pml(&mut pml, None, false)
                {}
                lane.review(&pml);
                lane.doorbell.ring();
                Ok(())
            }
            Kind::Operation(operation) => operation.clone().cancel(),
        }
    }

    /// Ends the request. An operation in flight goes on.
    pub fn free(self) -> Result<()> {
        match self.kind()? {
            Kind::Complete(_) => Ok(()),
            Kind::Transfer(lane, id) => {
                lane.lock().abandon(id);
                Ok(())
            }
            Kind::Operation(operation) => {
                operation.clone().free()?;
                self.entry().release();
                Ok(())
            }
        }
    }
}

/// Polls until a send or a receive has ended. Polling stops at the frame that ends `last`, which leaves later frames in
/// the transport for receives that are about to be posted.
#[inline(always)]
pub(crate) fn await_transfer(lane: &'static Lane, id: RequestId, last: Option<RequestId>, call: &'static str) {
    let mut idle = Idle::new(lane);
    loop {
        let mut pml = lane.lock();
        let moved = !pml.is_complete(id) && lane.poll_pml(&mut pml, last, idle.is_patient());
        if pml.is_complete(id) {
            return;
        }
        drop(pml);
        idle.step(moved | lane.run_tasks(), || Site::Request(call, Request::of_transfer(lane, id)));
    }
}

#[cold]
fn stale() -> Error {
    error!(Request, "the request was completed or freed, or never existed")
}
