//! Non-blocking operations that own their buffers.

use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use rmpi_base::Result;

use super::flight::Flight;
use super::waker::Watch;
use super::{Form, Step};
use crate::{Comm, Status};

/// Describes the one operation of [`Comm::start`] or [`Comm::persistent`].
pub struct Plan<'a>(&'a Comm, std::marker::PhantomData<&'a mut &'a ()>);

/// An operation that a [`Plan`] has described. It has not started.
pub struct Planned<'a>(pub(super) Step<'a>);

impl<'a> Plan<'a> {
    pub(crate) fn new(comm: &'a Comm) -> Self {
        Self(comm, std::marker::PhantomData)
    }
}

impl Planned<'_> {
    pub(crate) fn action(&self) -> &super::Action {
        &self.0.action
    }
}

impl<'a> Form<'a> for Plan<'a> {
    type Done = Planned<'a>;
    type Received = Planned<'a>;

    #[inline(always)]
    fn comm(&self) -> &Comm {
        self.0
    }

    #[inline(always)]
    fn perform(self, step: Step<'a>) -> Result<Planned<'a>> {
        Ok(Planned(step))
    }

    #[inline(always)]
    fn receive(self, step: Step<'a>) -> Result<Planned<'a>> {
        Ok(Planned(step))
    }
}

/// A value on the heap that others may point into. Moving a `Box` would claim that nobody does.
pub(super) struct Anchored<B>(pub NonNull<B>);

// SAFETY: it owns the value.
unsafe impl<B: Send> Send for Anchored<B> {}
// SAFETY: as for a `Box`.
unsafe impl<B: Sync> Sync for Anchored<B> {}

impl<B> Anchored<B> {
    pub fn new(value: B) -> Self {
        Self(NonNull::from(Box::leak(Box::new(value))))
    }

    fn into_inner(self) -> B {
        // SAFETY: it came from a box, and `drop` does not run.
        *unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl<B> Drop for Anchored<B> {
    fn drop(&mut self) {
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// An operation in flight that owns its buffers, and a future that gives them back.
///
/// It can go to another thread, and be awaited under any executor. Dropping it never blocks: a receive that no message
/// has matched is withdrawn, and anything else runs to its end unobserved. Forgetting it leaks the buffers.
///
/// ```compile_fail,E0382
/// # use rmpi::prelude::*;
/// # fn f(world: &Comm, mut buffer: Vec<u8>) -> rmpi::Result<()> {
/// let transfer = world.start(buffer, |plan, buffer| plan.recv(buffer, 0, 0))?;
/// buffer.clear();
/// # Ok(()) }
/// ```
///
/// ```compile_fail,E0521
/// # use rmpi::prelude::*;
/// # fn f(world: &Comm, borrowed: &mut Vec<u8>) -> rmpi::Result<()> {
/// std::mem::forget(world.start(borrowed, |plan, buffer| plan.recv(*buffer, 0, 0))?);
/// # Ok(()) }
/// ```
///
/// ```compile_fail,E0521
/// # use rmpi::prelude::*;
/// # fn f(world: &Comm, not_owned: &mut Vec<u8>) -> rmpi::Result<()> {
/// std::mem::forget(world.start((), |plan, ()| plan.recv(not_owned, 0, 0))?);
/// # Ok(()) }
/// ```
#[must_use = "dropping a receive withdraws it"]
pub struct Transfer<B: Send + 'static> {
    /// `None` once the buffers were given back.
    parts: Option<(Flight, Anchored<B>)>,
    watch: Watch,
}

impl Comm {
    /// Starts the operation that `describe` calls on the [`Plan`], with `buffers` handed over until it ends.
    ///
    /// ```
    /// # use rmpi::prelude::*;
    /// # rmpi::run(|world| {
    /// let buffers = (vec![1.0, 2.0], vec![0.0; 2]);
    /// let transfer = world.start(buffers, |plan, (mine, sums)| plan.all_reduce(mine, sums, Sum))?;
    /// let ((_, sums), _) = transfer.wait()?; // or `transfer.await?`
    /// assert_eq!(sums[0], world.size() as f64);
    /// # Ok(()) });
    /// ```
    pub fn start<B: Send + 'static>(
        &self,
        buffers: B,
        describe: impl for<'a> FnOnce(Plan<'a>, &'a mut B) -> Result<Planned<'a>>,
    ) -> Result<Transfer<B>> {
        let mut buffers = Anchored::new(buffers);
        // SAFETY: the closure works for every lifetime, so the step borrows only from `buffers` and from statics. The
        // transfer keeps them untouched until the flight has ended.
        let flight = unsafe { Flight::start(self, describe(Plan::new(self), buffers.0.as_mut())?.0) }?;
        Ok(Transfer { parts: Some((flight, buffers)), watch: Watch::default() })
    }
}

impl<B: Send + 'static> Transfer<B> {
    /// Waits for the operation to end, and gives the buffers back.
    pub fn wait(mut self) -> Result<(B, Status)> {
        self.finish()
    }

    /// Makes progress without blocking, and tells whether the operation has ended.
    pub fn test(&self) -> bool {
        self.parts.as_ref().is_none_or(|(flight, _)| flight.test())
    }

    /// Withdraws a receive unless a message has matched it, and waits. [`Status::cancelled`] tells which.
    pub fn cancel(self) -> Result<(B, Status)> {
        self.parts.iter().for_each(|(flight, _)| flight.withdraw());
        self.wait()
    }

    fn finish(&mut self) -> Result<(B, Status)> {
        let (flight, buffers) = self.parts.take().expect("a future is not polled after it has ended");
        let status = flight.wait()?;
        Ok((buffers.into_inner(), status))
    }
}

impl<B: Send + 'static> Unpin for Transfer<B> {}

impl<B: Send + 'static> Future for Transfer<B> {
    type Output = Result<(B, Status)>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Some((flight, _)) = &this.parts {
            ready!(flight.poll(&mut this.watch, context));
        }
        Poll::Ready(this.finish())
    }
}

impl<B: Send + 'static> Drop for Transfer<B> {
    fn drop(&mut self) {
        if let Some((flight, buffers)) = self.parts.take() {
            abandon(flight, Box::new(buffers));
        }
    }
}

/// Keeps `buffers` until `flight` has ended, and frees those of the flights abandoned earlier that have.
pub(super) fn abandon(flight: Flight, buffers: Box<dyn Send>) {
    /// The flights, and their number at which to look at all again. Doubling it keeps the work linear.
    type Orphans = (Vec<(Flight, Box<dyn Send>)>, usize);
    static ORPHANS: Mutex<Orphans> = Mutex::new((Vec::new(), 0));

    flight.withdraw();
    let mut ended = vec![(flight, buffers)];
    if ended[0].0.is_pending() {
        let (orphans, limit) = &mut *ORPHANS.lock().unwrap_or_else(PoisonError::into_inner);
        orphans.append(&mut ended);
        if orphans.len() >= *limit {
            ended.extend(orphans.extract_if(.., |(flight, _)| !flight.is_pending()));
            *limit = 2 * orphans.len();
        }
    }
    for (flight, _buffers) in ended {
        // Nobody is left to hear of a failure. A persistent request outlives its wait.
        let persistent = flight.request.operation::<rmpi_runtime::request::Persistent>().is_ok_and(|it| it.is_some());
        _ = flight.wait();
        if persistent {
            _ = flight.request.free();
        }
    }
}
