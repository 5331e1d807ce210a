//! Wakes the tasks that await requests, under any executor.
//!
//! A task first has itself polled again, as a blocking call first spins. After that a thread, started on first need,
//! waits in its place, so that the executor can sleep.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use rmpi_runtime::comm::Comm;
use rmpi_runtime::engine::Engine;
use rmpi_runtime::request::{Phase, Request, block_on};

const SPIN_FOR: Duration = Duration::from_micros(200);

type Watched = BTreeMap<u64, (Request, Waker)>;

static WATCHED: Mutex<Watched> = Mutex::new(BTreeMap::new());
static NOT_EMPTY: Condvar = Condvar::new();
static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
static HAS_THREAD: LazyLock<bool> = LazyLock::new(|| {
    let spawn = |world| std::thread::Builder::new().name("rmpi-waker".into()).spawn(move || watch(world)).is_ok();
    Comm::WORLD.get().is_ok_and(spawn)
});

fn watched() -> MutexGuard<'static, Watched> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One future's wait.
#[derive(Default)]
pub(super) struct Watch {
    since: Option<Instant>,
    key: Option<u64>,
}

impl Watch {
    pub fn wake_at_end(&mut self, request: Request, waker: &Waker) {
        if self.since.get_or_insert_with(Instant::now).elapsed() < SPIN_FOR || !*HAS_THREAD {
            return waker.wake_by_ref();
        }
        let key = *self.key.get_or_insert_with(|| NEXT_KEY.fetch_add(1, Relaxed));
        // A waker runs the executor's code, so none is cloned, dropped or woken under the lock.
        let entry = (request, waker.clone());
        let _replaced = watched().insert(key, entry);
        NOT_EMPTY.notify_one();
        if let Ok(engine) = Engine::get() {
            engine.wake();
        }
    }
}

impl Drop for Watch {
    #[inline]
    fn drop(&mut self) {
        if let Some(key) = self.key {
            let _removed = watched().remove(&key);
        }
    }
}

fn watch(world: std::sync::Arc<Comm>) {
    loop {
        drop(NOT_EMPTY.wait_while(watched(), |watched| watched.is_empty()));
        let ended = poll_fn(|_| {
            let mut watched = watched();
            let ended: Vec<_> = watched.extract_if(.., |_, entry| entry.0.phase() != Ok(Phase::Pending)).collect();
            if ended.is_empty() && !watched.is_empty() { Poll::Pending } else { Poll::Ready(ended) }
        });
        block_on(&world, ended).into_iter().for_each(|(_, (_, waker))| waker.wake());
    }
}
