//! Operations that take several steps, as futures that every wait polls. There is no waker and no executor.

use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};

use rmpi_shm::Doorbell;

use super::biased::Biased;

/// Which threads may poll a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    /// Also the library's own thread, so it moves while the program computes.
    Anywhere,
    /// Only the program's threads, because it may call the program back.
    Program,
}

pub(crate) struct Task {
    pub future: Pin<Box<dyn Future<Output = ()> + Send>>,
    pub affinity: Affinity,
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
    pub fn run(&self, doorbell: &Doorbell, in_program: bool) -> bool {
        let mut tasks = std::mem::take(&mut *self.waiting.lock());
        let (before, mut context) = (tasks.len(), Context::from_waker(Waker::noop()));
        tasks.retain_mut(|task| {
            (task.affinity == Affinity::Program && !in_program) || task.future.as_mut().poll(&mut context).is_pending()
        });
        let ended = before - tasks.len();
        let mut waiting = self.waiting.lock();
        tasks.append(&mut waiting);
        *waiting = tasks;
        self.count.store(self.count.load(Relaxed) - ended, Relaxed);
        if ended > 0 {
            doorbell.ring();
        }
        ended > 0
    }
}
