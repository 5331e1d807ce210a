//! Non-blocking operations on borrowed buffers.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rmpi_base::{Error, Result};
use slab::Slab;

use super::flight::Flight;
use super::waker::Watch;
use super::{Form, Step};
use crate::life::{PANICKED, abort, wait_after};
use crate::{Comm, Status};

thread_local! {
    /// The table of the thread's last scope, so that the next need not allocate.
    static SPARE: Cell<Slab<Flight>> = const { Cell::new(Slab::new()) };
}

/// Starts operations that end before [`Comm::scope`] returns. Their buffers are borrowed until then, whatever becomes
/// of their requests:
///
/// ```compile_fail,E0499
/// # use rmpi::prelude::*;
/// # fn f(world: &Comm) -> rmpi::Result<()> {
/// let mut buffer = vec![0; 8];
/// world.scope(|scope| {
///     std::mem::forget(scope.recv(&mut buffer, 0, 0)?);
///     buffer.shrink_to(0);
///     Ok(())
/// })
/// # }
/// ```
///
/// ```compile_fail,E0597
/// # use rmpi::prelude::*;
/// # fn f(world: &Comm) -> rmpi::Result<()> {
/// world.scope(|scope| {
///     let too_short_lived = [1, 2, 3];
///     scope.send(&too_short_lived, 0, 0)?;
///     Ok(())
/// })
/// # }
/// ```
///
/// A scope and its requests stay on their thread:
///
/// ```compile_fail,E0277
/// # use rmpi::prelude::*;
/// # fn f(world: &Comm) -> rmpi::Result<()> {
/// world.scope(|scope| {
///     let request = scope.barrier()?;
///     std::thread::scope(|threads| drop(threads.spawn(move || request.wait())));
///     Ok(())
/// })
/// # }
/// ```
pub struct Scope<'scope, 'env: 'scope> {
    comm: &'env Comm,
    flights: Flights,
    borrows: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

struct Flights(RefCell<Slab<Flight>>);

impl Comm {
    /// Runs `body`, which starts non-blocking operations on the [`Scope`], then waits for those that have not ended.
    ///
    /// ```
    /// # use rmpi::prelude::*;
    /// # rmpi::run(|world| {
    /// let (next, mut incoming) = ((world.rank() + 1) % world.size(), [0.0; 3]);
    /// world.scope(|scope| {
    ///     scope.recv(&mut incoming, Source::Any, 0)?;
    ///     scope.send(&[1.0, 2.0, 3.0], next, 0)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(incoming, [1.0, 2.0, 3.0]);
    /// # Ok(()) });
    /// ```
    ///
    /// The result is the first error of `body` or of those operations. If `body` fails, receives that no message has
    /// matched are withdrawn. If it panics while another operation is in flight, the job ends.
    #[inline(always)]
    pub fn scope<'env, T>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        let flights = Flights(RefCell::new(SPARE.try_with(Cell::take).unwrap_or_default()));
        let scope = Scope { comm: self, flights, borrows: PhantomData };
        let mut result = body(&scope);
        let mut flights = scope.flights.0.borrow_mut();
        if let Err(failure) = &result {
            wind_up(&mut flights, failure);
        }
        for flight in flights.drain() {
            if let (Err(failure), Ok(_)) = (flight.wait(), &result) {
                result = Err(failure);
            }
        }
        // A thread that is ending keeps no table.
        _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut *flights)));
        result
    }
}

/// Ends the flights of a scope whose body has failed.
#[cold]
fn wind_up(flights: &mut Slab<Flight>, failure: &Error) {
    flights.iter().for_each(|(_, flight)| flight.withdraw());
    if flights.iter().any(|(_, flight)| flight.is_pending()) {
        wait_after("a scope", failure, || flights.drain().for_each(|flight| _ = flight.wait()));
    }
}

impl Drop for Flights {
    /// Finds flights only while a panic unwinds. Waiting could hang, as the other ranks may be waiting for this one.
    #[inline]
    fn drop(&mut self) {
        for flight in self.0.get_mut().drain() {
            flight.withdraw();
            if flight.is_pending() {
                abort(PANICKED, "panicked with an operation in flight");
            }
            _ = flight.wait();
        }
    }
}

impl<'scope> Form<'scope> for &'scope Scope<'scope, '_> {
    type Done = Request<'scope>;
    type Received = Request<'scope>;

    #[inline(always)]
    fn comm(&self) -> &Comm {
        self.comm
    }

    #[inline(always)]
    fn perform(self, step: Step<'scope>) -> Result<Request<'scope>> {
        // SAFETY: the buffers are borrowed for `'scope`, and the scope ends all its flights.
        let flight = unsafe { Flight::start(self.comm, step) }?;
        let ended = flight.request == rmpi_runtime::request::Request::COMPLETE && flight.checks.is_empty();
        let key = (!ended).then(|| self.flights.0.borrow_mut().insert(flight));
        Ok(Request { comm: self.comm, flights: &self.flights, key, watch: Watch::default() })
    }

    #[inline(always)]
    fn receive(self, step: Step<'scope>) -> Result<Request<'scope>> {
        self.perform(step)
    }
}

/// An operation of a [`Scope`], and a future of its end. Dropping it leaves the waiting to the scope.
pub struct Request<'scope> {
    comm: &'scope Comm,
    flights: &'scope Flights,
    /// `None` once the operation has ended.
    key: Option<usize>,
    watch: Watch,
}

impl Request<'_> {
    /// Waits for the operation to end.
    #[inline(always)]
    pub fn wait(mut self) -> Result<Status> {
        self.finish()
    }

    /// Makes progress without blocking, and tells whether the operation has ended.
    #[inline]
    pub fn test(&self) -> bool {
        self.key.is_none_or(|key| self.flights.0.borrow()[key].test())
    }

    /// Withdraws a receive unless a message has matched it, and waits. [`Status::cancelled`] tells which.
    pub fn cancel(self) -> Result<Status> {
        if let Some(key) = self.key {
            self.flights.0.borrow()[key].withdraw();
        }
        self.wait()
    }

    /// Waits until one of `requests` has ended, and returns its position. `None` if there are none.
    pub fn wait_any(requests: &[Self]) -> Option<usize> {
        let ended = |request: &Self| request.key.is_none_or(|key| !request.flights.0.borrow()[key].is_pending());
        let first = std::future::poll_fn(|_| requests.iter().position(ended).map_or(Poll::Pending, Poll::Ready));
        let list = || requests.iter().filter_map(|it| Some(it.flights.0.borrow()[it.key?].request)).collect();
        Some(rmpi_runtime::request::block_on_any(&requests.first()?.comm.raw, &list, first))
    }

    #[inline(always)]
    fn finish(&mut self) -> Result<Status> {
        let Some(key) = self.key.take() else { return Ok(Status::default()) };
        let flight = self.flights.0.borrow_mut().remove(key);
        flight.wait()
    }
}

impl Future for Request<'_> {
    type Output = Result<Status>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Some(key) = this.key {
            ready!(this.flights.0.borrow()[key].poll(&mut this.watch, context));
        }
        Poll::Ready(this.finish())
    }
}
