//! Windows and one-sided communication.
//!
//! Each rank picks a `Route` to each target when the window is made. Whatever the route, locks and atomicity rest on
//! the target's one set of words, so origins on and off its node can mix.

mod access;
mod active;
mod create;
mod hints;
mod messages;
mod part;
mod passive;
mod service;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock};

use crossbeam_utils::CachePadded;
use rmpi_base::{Error, Rank, Result, Tag, bail, error};
use rmpi_btl::Key;
use rmpi_osc_rdma::Origin;
use rmpi_osc_sm::{Private, Seat};
use rmpi_shm::{Address, Doorbell, Mapping};

pub use access::Location;
pub use create::Memory;
use part::Part;
pub use rmpi_osc::Lock;
pub use rmpi_osc_rdma::Depth;
pub(crate) use service::{close_all, notice};

use crate::attribute::Attributes;
use crate::coll::Call;
use crate::engine::{Affinity, poll_once};
use crate::errors::ErrhandlerSlot;
use crate::group::Group;
use crate::handle::Handle;
use crate::info::Info;
use crate::name::Name;
use crate::request::Request;
use crate::sync::lock;

/// Synchronisation calls that wait for nothing make progress once in this many, since programs spin on them.
const CALLS_PER_POLL: u32 = 8;
/// Between two such polls lie this many if no rank needs this one's help. It is a mask.
const QUIET_CALLS: u32 = 255;

/// Where a window's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// The program gave it.
    Create,
    /// The window allocated it.
    Allocate,
    /// The program attaches it piece by piece.
    Dynamic,
    /// The window allocated it, and all ranks can load and store it.
    Shared,
}

/// One rank's memory in a window.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Its address in this process.
    pub base: *mut u8,
    /// Its bytes.
    pub size: usize,
    /// The bytes of one step of a displacement.
    pub unit: usize,
}

/// How this rank reaches the memory of a target.
#[derive(Clone, Copy)]
enum Route {
    Mapped,
    /// By cross-memory attach to this position on the node, and by messages where that fails or does not pay.
    Private(usize, Address),
    /// By messages, and by RDMA if there are keys for reading and writing.
    Far(Option<[Key; 2]>),
}

struct Target {
    /// The base is null unless the route is [`Route::Mapped`].
    extent: Extent,
    /// The bytes at the base that are known to be open to loads and stores.
    mapped: usize,
    epoch: Epoch,
    route: Route,
    /// Names the window in messages to the target.
    tag: Tag,
    /// The target's words and doorbell, if this rank can touch them.
    near: Option<(Seat, &'static Doorbell)>,
}

/// The access epoch of a window, or towards one target.
#[derive(Default)]
struct Epoch(AtomicU8);

impl Epoch {
    const CLOSED: u8 = 0;
    /// Of a window: a fence has passed, and it depends on the next call whether that began an epoch.
    const FENCED: u8 = 1;
    /// Of a window, and of each target that is not known to have posted.
    const STARTED: u8 = 2;
    /// Of a window in which single targets are locked.
    const LOCKING: u8 = 3;
    /// From here on, accesses may go ahead. Of a window after a fence, and of a target that has posted.
    const ACTIVE: u8 = 4;
    /// From here on, the epoch is passive. Of a window, all its targets are locked.
    const SHARED: u8 = 5;
    const EXCLUSIVE: u8 = 6;
    /// The program has said that no lock is needed.
    const UNCHECKED: u8 = 7;

    #[inline(always)]
    fn get(&self) -> u8 {
        self.0.load(Acquire)
    }

    fn set(&self, epoch: u8) {
        self.0.store(epoch, Release);
    }
}

/// What the calls that open and close epochs keep.
#[derive(Default)]
struct Books {
    locks: usize,
    started: Vec<Rank>,
    exposed: bool,
    /// The completes that all exposure epochs so far are owed.
    expected: u64,
}

/// Memory that the ranks of a group have opened to each other.
pub struct Window {
    targets: Box<[Target]>,
    epoch: Epoch,
    /// Whether `origin` may have anything under way, held or to be reported.
    busy: AtomicBool,
    calls: CachePadded<AtomicU32>,
    quiet_calls: u32,
    seat: Seat,
    part: Arc<Part>,
    flavor: Flavor,
    handle: Handle<Window>,
    books: Mutex<Books>,
    origin: Mutex<Origin<Option<Request>>>,
    private: Mutex<Private>,
    rdma_from: usize,
    hints: Info,
    /// The blocks of the shared heap that other ranks gave as their memory.
    _mappings: Vec<Mapping>,
    /// What its errors do.
    pub errhandler: ErrhandlerSlot,
    /// What the program has cached on it.
    pub attributes: Attributes,
    /// What the program calls it.
    pub name: Name,
    /// Where a binding keeps the predefined attributes that it hands out by address: the size, and three `int`s.
    pub cells: OnceLock<(usize, [i32; 3])>,
}

// SAFETY: its addresses are of memory that MPI's rules, and not a thread, guard.
unsafe impl Send for Window {}
// SAFETY: as for `Send`.
unsafe impl Sync for Window {}

crate::object!(Window, "window", Win);

impl Window {
    /// The handle by which the program knows it.
    pub fn handle(&self) -> Handle<Window> {
        self.handle
    }

    /// The ranks.
    pub fn group(&self) -> &Group {
        self.part.comm.group()
    }

    /// Where its memory comes from.
    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// This rank's memory.
    pub fn extent(&self) -> Extent {
        self.targets[self.part.comm.rank().index()].extent
    }

    /// The memory of `rank`, or of the first rank that has any. It is empty unless this rank can load and store it.
    pub fn shared_query(&self, rank: Option<Rank>) -> Result<Extent> {
        if self.flavor == Flavor::Dynamic {
            bail!(RmaFlavor, "argument win: a dynamic window has no memory to query");
        }
        let first = || self.targets.iter().find(|target| target.extent.size > 0).unwrap_or(&self.targets[0]);
        let target = rank.map_or_else(|| Ok(first()), |rank| self.target(rank, "rank"))?;
        Ok(Extent { size: target.mapped, ..target.extent })
    }

    /// Adds memory to a dynamic window.
    ///
    /// # Safety
    /// The memory stays valid until it is detached or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        self.require_dynamic()?;
        lock(&self.part.attached).attach(self.part.node, self.seat, base.expose_provenance(), size)
    }

    /// Takes back the memory that was attached at `base`.
    pub fn detach(&self, base: *mut u8) -> Result<()> {
        self.require_dynamic()?;
        lock(&self.part.attached).detach(self.seat, base.addr())
    }

    fn require_dynamic(&self) -> Result<()> {
        if self.flavor != Flavor::Dynamic {
            bail!(RmaFlavor, "argument win: the window did not come from MPI_Win_create_dynamic");
        }
        Ok(())
    }

    /// Ends the window together with the other ranks. No epoch may be open.
    pub fn free(&self) -> Result<()> {
        self.prepare_to_end()?;
        self.part.comm.barrier()?;
        self.end()
    }

    /// Like [`Window::free`], without waiting; all ranks use the same of the two. `ended` runs in a later wait, once
    /// no rank can reach the memory.
    pub fn free_later(self: &Arc<Self>, ended: impl FnOnce() + Send + 'static) -> Result<()> {
        self.prepare_to_end()?;
        let (window, barrier) = (self.clone(), self.part.comm.start_collective(Call::Barrier)?.completion());
        let rest = async move { barrier.await.and_then(|_| window.end().map(|()| ended()).map(|()| 0)) };
        Request::spawn(&self.part.comm, Affinity::Program, rest)?.free()
    }

    fn prepare_to_end(&self) -> Result<()> {
        self.require_no_epoch()?;
        self.require_unexposed()?;
        self.attributes.clear(self.handle.id())?;
        self.await_messages(None, Depth::Remote)
    }

    fn end(&self) -> Result<()> {
        self.part.close();
        self.part.comm.free()?;
        self.handle.remove().map(drop)
    }

    /// The target that the argument called `argument` names.
    #[inline(always)]
    fn target(&self, rank: Rank, argument: &'static str) -> Result<&Target> {
        #[cold]
        fn missing(rank: Rank, argument: &str, size: usize) -> Error {
            error!(Rank, "argument {argument}: there is no rank {rank} in a window of {size} ranks")
        }
        self.targets.get(rank.index()).ok_or_else(|| missing(rank, argument, self.targets.len()))
    }

    /// Fails if an access epoch is open.
    fn require_no_epoch(&self) -> Result<()> {
        let (open, closer) = match self.epoch.get() {
            Epoch::CLOSED | Epoch::FENCED => return Ok(()),
            Epoch::ACTIVE => ("MPI_Win_fence", "MPI_Win_fence"),
            Epoch::STARTED => ("MPI_Win_start", "MPI_Win_complete"),
            Epoch::LOCKING => ("MPI_Win_lock", "MPI_Win_unlock"),
            _ => ("MPI_Win_lock_all", "MPI_Win_unlock_all"),
        };
        bail!(RmaSync, "the access epoch that {open} began is still open; call {closer} first")
    }

    fn require_unexposed(&self) -> Result<()> {
        if lock(&self.books).exposed {
            bail!(RmaSync, "the exposure epoch that MPI_Win_post began is still open; call MPI_Win_wait first");
        }
        Ok(())
    }

    /// Does for the other ranks what needs this one to be in MPI now and then.
    #[inline(always)]
    fn attend(&self) {
        let calls = self.calls.load(Relaxed).wrapping_add(1);
        self.calls.store(calls, Relaxed);
        if calls & self.quiet_calls == 0 {
            self.attend_now(calls);
        }
    }

    #[inline(never)]
    fn attend_now(&self, calls: u32) {
        service::run_errand(self.part.node);
        if self.seat.has_transfer() {
            let Extent { base, size, .. } = self.extent();
            lock(&self.private).count_transfer(self.seat, base, size);
        }
        if calls.is_multiple_of(CALLS_PER_POLL) {
            poll_once(self.part.comm.lane);
        }
    }
}
