//! The origin's way to the targets that it cannot touch itself.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Poll;

use rmpi_base::{Rank, Result, Tag};
use rmpi_btl::Direction;
use rmpi_datatype::Buffer;
use rmpi_osc_rdma::{Depth, Origin, Port};
use rmpi_pml::{Caller, Envelope, Mode};

use super::part::Part;
use super::{Route, Window};
use crate::comm::{Channel, Context};
use crate::engine::{Affinity, wait_at};
use crate::hang::Site;
use crate::request::{Request, Source};
use crate::sync::lock;

/// The tag of answers on the window's communicator.
pub(super) const ANSWERS: Tag = Tag(0);

type Ticket = Option<Request>;

pub(super) fn has_ended(ticket: &mut Ticket) -> Result<bool> {
    Ok(Request::take(ticket)?.map(|completion| completion.into_result()).transpose()?.is_some())
}

impl Part {
    /// Starts a send that leaves at once, and goes on if the program then computes.
    pub fn send(&self, to: Rank, context: Context, tag: Tag, buffer: &Buffer) -> Result<Ticket> {
        let (comm, envelope) = (&self.comm, Envelope::new(context.id(Channel::Internal), self.comm.rank(), tag));
        let request = comm.start_send_to(comm.peer(to)?, envelope, buffer, Mode::Standard, Caller::Waits)?;
        if request != Request::COMPLETE {
            comm.lane.review(&comm.lane.lock());
        }
        Ok(Some(request))
    }
}

impl Port for Window {
    type Ticket = Ticket;

    fn send(&self, target: Rank, batch: &Buffer) -> Result<Ticket> {
        self.part.send(target, Context::WINDOWS, self.targets[target.index()].tag, batch)
    }

    fn receive(&self, target: Rank, answer: Buffer) -> Result<Ticket> {
        self.part.comm.start_receive(Channel::Internal, answer, Source::Rank(target), Some(ANSWERS)).map(Some)
    }

    fn copies(&self, target: Rank, len: usize) -> bool {
        len >= self.rdma_from && matches!(self.targets[target.index()].route, Route::Far(Some(_)))
    }

    fn copy(&self, target: Rank, direction: Direction, local: &Buffer, offset: usize) -> Result<Option<Ticket>> {
        let Route::Far(Some([read, write])) = self.targets[target.index()].route else { return Ok(None) };
        let (comm, key) = (&self.part.comm, if direction == Direction::Read { read } else { write });
        let mut pml = comm.lane.lock();
        let id = pml.start_copy(comm.peer(target)?, direction, local, (key, offset), comm.handle().id())?;
        comm.lane.review(&pml);
        Ok(id.map(|id| Some(Request::of_transfer(comm.lane, id))))
    }

    fn has_ended(&self, ticket: &mut Ticket) -> Result<bool> {
        has_ended(ticket)
    }
}

impl Window {
    pub(super) fn with_origin<R>(&self, act: impl FnOnce(&mut Origin<Ticket>) -> R) -> R {
        let mut origin = lock(&self.origin);
        let result = act(&mut origin);
        self.busy.store(!origin.is_idle(), Release);
        result
    }

    #[inline(always)]
    pub(super) fn is_busy(&self) -> bool {
        self.busy.load(Acquire)
    }

    fn await_origin(
        &self,
        target: Option<Rank>,
        mut ready: impl FnMut(&mut Origin<Ticket>) -> Result<bool>,
    ) -> Result<()> {
        let site = Site::Window("an answer or the lock", &self.part.comm, target);
        wait_at(self.part.comm.lane, site, || self.with_origin(&mut ready).map(|ready| ready.then_some(())).transpose())
    }

    /// Adds steps for `target`, or for any, and waits until the origin has taken them.
    pub(super) fn submit(&self, target: Option<Rank>, add: impl FnOnce(&mut Origin<Ticket>)) -> Result<()> {
        let mut add = Some(add);
        self.await_origin(target, |origin| {
            if let Some(add) = add.take() {
                add(origin);
            }
            origin.has_room(self, target)
        })
    }

    /// Waits until what has been submitted for `target`, or for all, has come to `depth`.
    pub(super) fn await_messages(&self, target: Option<Rank>, depth: Depth) -> Result<()> {
        let mark = self.with_origin(|origin| origin.ship(self, target))?;
        self.await_origin(target, |origin| origin.has_reached(self, target, mark, depth))
    }

    /// Like [`Window::await_messages`], and fails if a target has refused an access.
    #[inline(always)]
    pub(super) fn finish(&self, target: Option<Rank>, depth: Depth) -> Result<()> {
        #[inline(never)]
        fn finish(window: &Window, target: Option<Rank>, depth: Depth) -> Result<()> {
            window.await_messages(target, depth)?;
            window.with_origin(Origin::report)
        }
        if self.is_busy() { finish(self, target, depth) } else { Ok(()) }
    }

    /// Waits, in any epoch, until the buffers of the accesses so far to `target`, or to all ranks, are free.
    #[inline]
    pub fn await_buffers(&self, target: Option<Rank>) -> Result<()> {
        self.finish(target, Depth::Local)
    }

    /// A request that completes once the buffers of the accesses to `target` so far are free.
    pub(super) fn request_for(self: &Arc<Self>, target: Rank) -> Result<Request> {
        if !self.is_busy() {
            return Ok(Request::COMPLETE);
        }
        let (window, target) = (self.clone(), Some(target));
        let mark = self.with_origin(|origin| origin.ship(&**self, target))?;
        let future = poll_fn(move |_| {
            match window.with_origin(|origin| origin.has_reached(&*window, target, mark, Depth::Local)) {
                Ok(false) => Poll::Pending,
                outcome => Poll::Ready(outcome.map(|_| 0)),
            }
        });
        Request::spawn(&self.part.comm, Affinity::Anywhere, future)
    }
}
