//! The bridge between requests and futures, in both directions.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use rmpi_base::Result;

use super::{Completion, Operation, Phase, Request, Status};
use crate::comm::{Comm, Context as CommContext};
use crate::engine::{Affinity, Task, wait_at};
use crate::handle::Handle;
use crate::hang::{Dependence, Site};

struct Spawned {
    comm: Handle<Comm>,
    context: CommContext,
    lane: usize,
    result: OnceLock<Result<Status>>,
}

impl Operation for Spawned {
    fn comm(&self) -> Option<Handle<Comm>> {
        Some(self.comm)
    }

    fn lane(&self) -> usize {
        self.lane
    }

    fn dependence(&self) -> Dependence {
        Dependence::Members(self.context)
    }

    fn phase(&self) -> Phase {
        if self.result.get().is_some() { Phase::Complete } else { Phase::Pending }
    }

    fn peek(&self) -> Completion {
        Completion::of(self.result.get().cloned().unwrap_or(Ok(Status::default())), self.comm())
    }
}

impl Request {
    /// A request that completes with `future`. It is polled once now, so its first steps keep the order of calls, and
    /// then by every wait and test. It may wait only for the members of `comm`.
    pub fn spawn(
        comm: &Comm,
        affinity: Affinity,
        future: impl Future<Output = Result<Status>> + Send + 'static,
    ) -> Result<Request> {
        let mut future = Box::pin(future);
        let first = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        if first == Poll::Ready(Ok(Status::default())) {
            return Ok(Request::COMPLETE);
        }
        let spawned = Arc::new(Spawned {
            comm: comm.handle(),
            context: comm.context,
            lane: comm.lane.index as usize,
            result: OnceLock::new(),
        });
        if let Poll::Ready(result) = first {
            spawned.result.get_or_init(|| result);
        } else {
            let spawned = spawned.clone();
            let future = Box::pin(async move {
                let result = future.await;
                spawned.result.get_or_init(|| result);
            });
            comm.lane.spawn(Task { future, affinity });
        }
        Request::new(spawned)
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
