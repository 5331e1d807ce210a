//! The forms of an operation: blocking, in a scope, owning its buffers, and persistent.
//!
//! The traits of [`crate::PointToPoint`] and [`crate::Collectives`] turn arguments into a [`Step`], once for all forms.

mod flight;
mod owned;
mod persistent;
mod scope;
mod waker;

use rmpi_base::{Rank, Result, Tag};
use rmpi_datatype::Buffer;
use rmpi_runtime::coll::Call;
use rmpi_runtime::p2p::Mode;
use rmpi_runtime::request::{Request, Source};

pub use owned::{Plan, Planned, Transfer};
pub use persistent::Persistent;
pub use scope::{Request as ScopedRequest, Scope};

use crate::buf::Checks;
use crate::{Comm, Status};

/// One operation, in the runtime's terms.
#[derive(Clone)]
pub(crate) enum Action {
    Send(Buffer, Option<Rank>, Tag, Mode),
    Recv(Buffer, Source, Option<Tag>),
    Collective(Call),
}

/// An operation that has not started. Its buffers are borrowed for `'a`.
pub struct Step<'a> {
    action: Action,
    checks: Checks,
    borrow: std::marker::PhantomData<&'a mut &'a ()>,
}

impl Step<'_> {
    /// # Safety
    /// The buffers of `action` are borrowed for the step's lifetime, and those that it writes came from `checks`.
    #[inline(always)]
    pub(crate) unsafe fn new(action: Action, checks: Checks) -> Self {
        Self { action, checks, borrow: std::marker::PhantomData }
    }
}

impl Action {
    #[inline(always)]
    fn start(self, comm: &Comm) -> Result<Request> {
        match self {
            Self::Send(buffer, to, tag, mode) => comm.live()?.isend(&buffer, to, tag, mode),
            Self::Recv(buffer, from, tag) => comm.live()?.irecv(buffer, from, tag),
            Self::Collective(call) => comm.in_turn(|raw| raw.start_collective(call)),
        }
    }
}

/// What the operations of [`PointToPoint`](crate::PointToPoint) and [`Collectives`](crate::Collectives) are called on.
/// It decides when they end.
///
/// | Called on | Returns | The buffers are |
/// |---|---|---|
/// | [`&Comm`](Comm) | once the operation has ended | borrowed for the call |
/// | [`&Scope`](Scope) | a [`Request`](crate::Request), at once | borrowed until the scope ends |
/// | [`Plan`] | what [`Comm::start`] or [`Comm::persistent`] needs | owned by the request |
pub trait Form<'a>: Sized + sealed::Sealed {
    /// What a send or a collective returns.
    type Done;
    /// What a receive returns.
    type Received;

    #[doc(hidden)]
    fn comm(&self) -> &Comm;

    #[doc(hidden)]
    fn perform(self, step: Step<'a>) -> Result<Self::Done>;

    #[doc(hidden)]
    fn receive(self, step: Step<'a>) -> Result<Self::Received>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for &crate::Comm {}
    impl Sealed for &crate::Scope<'_, '_> {}
    impl Sealed for crate::Plan<'_> {}
}

impl<'a> Form<'a> for &Comm {
    type Done = ();
    type Received = Status;

    #[inline(always)]
    fn comm(&self) -> &Comm {
        self
    }

    #[inline(always)]
    fn perform(self, step: Step<'a>) -> Result<()> {
        self.receive(step).map(drop)
    }

    #[inline(always)]
    fn receive(self, Step { action, checks, .. }: Step<'a>) -> Result<Status> {
        let result = match action {
            Action::Send(buffer, to, tag, mode) => {
                self.live()?.send(&buffer, to, tag, mode).map(|()| Status::default())
            }
            Action::Recv(buffer, from, tag) => self.live()?.recv(buffer, from, tag)?.into_result().map(Status::of),
            Action::Collective(call) => self.in_turn(|raw| raw.collective(&call)).map(|()| Status::default()),
        };
        // SAFETY: the operation has ended within `'a`.
        unsafe { checks.run(result) }
    }
}
