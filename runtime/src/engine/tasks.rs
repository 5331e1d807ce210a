//! Operations that take several steps, as futures that every wait polls. There is no waker and no executor.

use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use rmpi_base::Result;
use rmpi_pml_ob1::RequestId;

use super::biased::Biased;
use super::lane::Lane;

/// Which threads may poll a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    /// Also the library's own thread, so it moves while the program computes.
    Anywhere,
    /// Only the program's threads, because it may call the program back.
    Program,
}

/// Gives the bytes that it has moved.
pub(crate) type Steps = Pin<Box<dyn Future<Output = Result<usize>> + Send>>;

pub(crate) struct Task {
    pub future: Steps,
    pub affinity: Affinity,
    /// The request that ends with it.
    pub request: Option<RequestId>,
}

impl Task {
    /// A task that nobody waits for, and that does not call the program.
    pub fn background(future: impl Future<Output = ()> + Send + 'static) -> Self {
        let future = Box::pin(async move {
            future.await;
            Ok(0)
        });
        Self { future, affinity: Affinity::Anywhere, request: None }
    }

    /// Returns whether it has ended.
    fn advance(&mut self, lane: &Lane) -> bool {
        let Poll::Ready(result) = self.future.as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
            return false;
        };
        if let Some(request) = self.request {
            lane.lock().end_task(request, result);
        }
        true
    }
}

pub(crate) struct Tasks {
    /// Oldest first. A thread takes them out while it polls them, so that no lock is held meanwhile.
    waiting: Biased<Vec<Task>>,
    count: AtomicUsize,
}

impl Tasks {
    pub fn new() -> Self {
        Self { waiting: Biased::new(Vec::new()), count: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count.load(Relaxed) == 0
    }

    pub fn push(&self, task: Task) {
        let mut waiting = self.waiting.lock();
        waiting.push(task);
        self.count.store(self.count.load(Relaxed) + 1, Relaxed);
    }

    /// Polls each task once. Returns whether any has ended.
    #[inline(never)]
    pub fn run(&self, lane: &Lane, in_program: bool) -> bool {
        let mut tasks = std::mem::take(&mut *self.waiting.lock());
        let before = tasks.len();
        tasks.retain_mut(|task| (task.affinity == Affinity::Program && !in_program) || !task.advance(lane));
        let ended = before - tasks.len();
        let mut waiting = self.waiting.lock();
        tasks.append(&mut waiting);
        *waiting = tasks;
        self.count.store(self.count.load(Relaxed) - ended, Relaxed);
        if ended > 0 {
            lane.doorbell.ring();
        }
        ended > 0
    }
}
