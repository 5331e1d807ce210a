//! The bridge between requests and futures, in both directions.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use rmpi_base::Result;

use super::{Request, Status};
use crate::comm::Comm;
use crate::engine::{Affinity, Steps, Task, wait_at};
use crate::hang::Site;

impl Request {
    /// A request that completes with `future`, which gives the bytes for its status. It is polled once now, so its first
    /// steps keep the order of calls, and then by every wait and test. It may wait only for the members of `comm`.
    #[inline]
    pub fn spawn(
        comm: &Comm,
        affinity: Affinity,
        future: impl Future<Output = Result<usize>> + Send + 'static,
    ) -> Result<Request> {
        Self::spawn_boxed(comm, affinity, Box::pin(future))
    }

    fn spawn_boxed(comm: &Comm, affinity: Affinity, mut future: Steps) -> Result<Request> {
        let first = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        if let Poll::Ready(Ok(0)) = first {
            return Ok(Request::COMPLETE);
        }
        let id = comm.lane.lock().start_task(comm.handle().id(), comm.context.0)?;
        match first {
            Poll::Ready(result) => comm.lane.lock().end_task(id, result),
            Poll::Pending => comm.lane.spawn(Task { future, affinity, request: Some(id) }),
        }
        Ok(Request::of_transfer(comm.lane, id))
    }

    /// The end of the operation, as a future for [`Request::spawn`] or [`block_on`]. It makes no progress itself.
    #[inline]
    pub fn completion(self) -> impl Future<Output = Result<Status>> + Send + Unpin {
        let mut slot = Some(self);
        poll_fn(move |_| match Request::take(&mut slot) {
            Ok(None) => Poll::Pending,
            Ok(Some(completion)) => Poll::Ready(completion.into_result()),
            Err(error) => Poll::Ready(Err(error)),
        })
    }
}

/// Runs `future`, which waits for operations on `comm`, to its end on this thread.
#[inline(always)]
pub fn block_on<R>(comm: &Comm, future: impl Future<Output = R>) -> R {
    block_at(comm, Site::Open("a future of the Rust API"), future)
}

/// Like [`block_on`], for a future that ends once any of the requests in `list` has.
pub fn block_on_any<R>(comm: &Comm, list: &dyn Fn() -> Vec<Request>, future: impl Future<Output = R>) -> R {
    block_at(comm, Site::Requests("MPI_Waitany", list), future)
}

/// Like [`block_on`], for a future that only the job's ranks can end.
#[inline(always)]
pub(crate) fn block_at<R>(comm: &Comm, site: Site, future: impl Future<Output = R>) -> R {
    wait_at(comm.lane, site, polling(pin!(future)))
}

#[inline(always)]
fn polling<R>(mut future: Pin<&mut impl Future<Output = R>>) -> impl FnMut() -> Option<R> {
    move || match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}
