//! Learns from the kernel, through a userfaultfd, when watched pages are unmapped, moved or discarded.
//!
//! Pages are watched for writes but never protected, so no fault is ever reported and no privilege is needed. Whoever
//! changes watched pages waits until the monitor's thread has read the event. That thread therefore never ends, and
//! nothing allocates or frees under its lock.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, LazyLock, Mutex, MutexGuard, PoisonError};
use std::{mem, thread};

use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_UNREGISTER, UFFDIO_WRITEPROTECT};
use rmpi_boot::with_signals_blocked;
use rustix::event::{PollFd, PollFlags};
use rustix::mm::{UserfaultfdFlags, userfaultfd};
use rustix::param::page_size;

/// How many changes are remembered.
const HISTORY: usize = 64;
/// The bits of a page in `/proc/self/pagemap` that say that it is present, and that a file or shared memory owns it.
const PRESENT: u64 = 1 << 63;
const SHARED: u64 = 1 << 61;

type History = [(usize, usize); HISTORY];

/// The process's monitor, started on first use, if the kernel allows one.
pub(crate) static MONITOR: LazyLock<Option<&Monitor>> = LazyLock::new(Monitor::start);

pub(crate) struct Monitor {
    events: OwnedFd,
    pagemap: File,
    /// The latest changed ranges, each at its number modulo the length.
    history: Mutex<History>,
    /// The changes so far. It grows under the lock.
    changes: AtomicUsize,
    started: Barrier,
}

impl Monitor {
    fn start() -> Option<&'static Self> {
        let flags = UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::NONBLOCK;
        let monitor = Self {
            // SAFETY: no page is ever filled or protected through it.
            events: unsafe { userfaultfd(flags | UserfaultfdFlags::from_bits_retain(UFFD_USER_MODE_ONLY)) }.ok()?,
            pagemap: File::open("/proc/self/pagemap").ok()?,
            history: Mutex::new([(0, 0); HISTORY]),
            changes: AtomicUsize::new(0),
            started: Barrier::new(2),
        };
        let features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
        let api = uffdio_api { api: UFFD_API.into(), features: features.into(), ioctls: 0 };
        monitor.control(UFFDIO_API, api).then_some(())?;
        let monitor = &*Box::leak(Box::new(monitor));
        with_signals_blocked(|| thread::Builder::new().name("rmpi-pages".into()).spawn(|| monitor.listen())).ok()?;
        monitor.started.wait();
        Some(monitor)
    }

    /// `argument` is of the type that `request` takes.
    fn control<T>(&self, request: u32, mut argument: T) -> bool {
        // SAFETY: the requests of this module touch only their argument.
        unsafe { libc::ioctl(self.events.as_raw_fd(), request as _, &raw mut argument) == 0 }
    }

    fn lock(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&self, history: &mut History, start: u64, end: u64) {
        history[self.changes.fetch_add(1, Relaxed) % HISTORY] = (start as usize, end as usize);
    }

    fn listen(&self) {
        self.started.wait();
        loop {
            let _ = rustix::event::poll(&mut [PollFd::new(&self.events, PollFlags::IN)], None);
            // The read lets the other thread go on, and it must then find its change in the history.
            let mut history = self.lock();
            // SAFETY: any bytes are a message, and its kind says which member of the union it holds.
            unsafe {
                let mut message: uffd_msg = mem::zeroed();
                if libc::read(self.events.as_raw_fd(), (&raw mut message).cast(), size_of::<uffd_msg>()) > 0 {
                    let (moved, removed) = (message.arg.remap, message.arg.remove);
                    match message.event.into() {
                        UFFD_EVENT_REMAP => self.record(&mut history, moved.from, moved.from + moved.len),
                        _ => self.record(&mut history, removed.start, removed.end),
                    }
                }
            }
        }
    }

    /// Starts to watch `bytes` if they all lie in present, private pages: others can be replaced without an event.
    pub fn watch(&self, bytes: &Range<usize>) -> bool {
        let (range, page) = (pages(bytes), page_size() as u64);
        let mut entries = vec![0_u64; (range.len / page) as usize];
        self.pagemap.read_exact_at(bytemuck::cast_slice_mut(&mut entries), range.start / page * 8).is_ok()
            && entries.iter().all(|entry| entry & (PRESENT | SHARED) == PRESENT)
            && self.control(UFFDIO_REGISTER, uffdio_register { range, mode: UFFDIO_REGISTER_MODE_WP.into(), ioctls: 0 })
    }

    /// Stops watching `bytes`, which lets the kernel join their mapping with its neighbours again. To others who rely
    /// on the same pages, that is a change.
    pub fn forget(&self, bytes: &Range<usize>) {
        let (range, mut history) = (pages(bytes), self.lock());
        self.control(UFFDIO_UNREGISTER, range);
        self.record(&mut history, range.start, range.start + range.len);
    }

    /// Whether the page at `address` is watched, and no thread has made a change that is yet to be reported.
    pub fn is_settled(&self, address: usize) -> bool {
        self.control(UFFDIO_WRITEPROTECT, uffdio_writeprotect { range: pages(&(address..address + 1)), mode: 0 })
    }

    /// A count of the changes, which may lag.
    #[inline]
    pub fn changes(&self) -> usize {
        self.changes.load(Relaxed)
    }

    /// The ranges that have changed since the count was `seen`, which is brought up to date.
    pub fn changed(&self, seen: &mut usize) -> Vec<(usize, usize)> {
        let (history, now) = {
            let history = self.lock();
            (*history, self.changes())
        };
        match mem::replace(seen, now)..now {
            news if news.len() > HISTORY => vec![(0, usize::MAX)],
            news => news.map(|number| history[number % HISTORY]).collect(),
        }
    }
}

fn pages(bytes: &Range<usize>) -> uffdio_range {
    let start = bytes.start - bytes.start % page_size();
    uffdio_range { start: start as u64, len: (bytes.end.next_multiple_of(page_size()) - start) as u64 }
}
