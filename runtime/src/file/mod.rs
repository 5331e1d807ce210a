//! Parallel I/O: files that a group opens together, and the views through which its ranks see them.
//!
//! Invariants:
//! - Only bytes that a call names are written. Nothing is read, changed and written back.
//! - A collective call that changes the file succeeds on all ranks or fails on all, with one class.
//! - Collective calls on one file run one after another, in the order in which they were started.

mod access;
mod collective;
mod disk;
mod hints;
mod independent;
mod map;
mod mode;
mod representation;
mod shared;
mod together;
mod two_phase;
mod view;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use rmpi_base::{Result, bail};

pub use access::{At, Data, Direction, Whence};
pub(crate) use disk::{READ_CALLS, WRITE_CALLS};
pub use mode::Mode;
pub use representation::{Conversion, Converter, register};
pub use view::Outlook;

use crate::comm::Comm;
use crate::errors::{Errhandler, ErrhandlerSlot};
use crate::group::Group;
use crate::handle::Handle;
use crate::info::Info;
use crate::request::Status;
use crate::sync::lock;
use disk::Disk;
use hints::Hints;
use shared::SharedPointer;
use together::{Turns, agree_now};
use view::View;

/// An open file.
pub struct File {
    handle: Handle<File>,
    /// A communicator of its own.
    comm: Arc<Comm>,
    disk: Disk,
    mode: Mode,
    view: Mutex<Arc<View>>,
    /// The individual pointer, in etypes.
    position: AtomicUsize,
    shared: SharedPointer,
    atomic: AtomicBool,
    hints: Mutex<Hints>,
    turns: Turns,
    memory: Mutex<two_phase::Memory>,
    /// The outcome of the split collective that has begun.
    split: Mutex<Option<(Direction, Status)>>,
    /// What its errors do.
    pub errhandler: ErrhandlerSlot,
}

crate::object!(File, "file", File);

/// The handler of `MPI_FILE_NULL`, which new files inherit.
pub static DEFAULT_ERRHANDLER: ErrhandlerSlot = ErrhandlerSlot::new(Errhandler::RETURN);

/// The open files, by the ids of their communicators.
static OPEN: Mutex<BTreeMap<u32, Handle<File>>> = Mutex::new(BTreeMap::new());

impl File {
    /// Opens the file at `path` together with all ranks of `parent`.
    pub fn open(parent: &Comm, path: &Path, mode: Mode, info: Option<&Info>) -> Result<Arc<File>> {
        parent.require_intra()?;
        let errhandler = ErrhandlerSlot::new(Errhandler::RETURN);
        let comm = Comm::create(parent.next_context(), parent.group().clone(), None, errhandler)?;
        Self::open_on(&comm, path, mode, info).or_else(|failure| comm.free().and(Err(failure)))
    }

    fn open_on(comm: &Arc<Comm>, path: &Path, mode: Mode, info: Option<&Info>) -> Result<Arc<File>> {
        agree_now(comm, mode.check(), Some(("access mode", mode.bits())))?;
        let open = |first| Disk::open(path, mode, first, hints::permissions(info));
        let first = agree_now(comm, (comm.rank().0 == 0).then(|| open(true)).transpose(), None)?;
        let disk = first.map_or_else(|| open(false), Ok);
        let start = disk.as_ref().map_err(Clone::clone).and_then(|disk| if mode.append { disk.size() } else { Ok(0) });
        let prepared = agree_now(comm, start, None).and_then(|start| Ok((start, SharedPointer::new(comm, start)?)));
        if let (Err(_), Ok(disk)) = (&prepared, &disk) {
            disk.undo_creation();
        }
        let ((start, shared), disk, mut file) = (prepared?, disk?, None);
        let hints = Hints::new(comm, disk.block()).with(info);
        let handle = Handle::new_with(|handle| {
            let opened = Arc::new(File {
                handle,
                comm: comm.clone(),
                disk,
                mode,
                view: Mutex::new(Arc::new(View::of_bytes())),
                position: start.into(),
                shared,
                atomic: false.into(),
                hints: hints.into(),
                turns: Turns::default(),
                memory: Mutex::default(),
                split: Mutex::new(None),
                errhandler: DEFAULT_ERRHANDLER.clone(),
            });
            file.insert(opened).clone()
        })?;
        lock(&OPEN).insert(comm.handle().id(), handle);
        Ok(file.expect("a new handle has its object"))
    }

    /// Closes the file together with the other ranks. Its handle ends even if this fails.
    pub fn close(&self) -> Result<()> {
        let _turn = self.await_turn();
        let mut outcome = agree_now(&self.comm, self.disk.flush(), None);
        if self.mode.delete_on_close {
            outcome = outcome.and(self.on_first_rank(|| self.disk.delete()));
        }
        self.abandon()?;
        outcome
    }

    /// Ends the handle without waiting for the other ranks, which must then make no collective call and leave
    /// the shared pointer alone.
    pub fn abandon(&self) -> Result<()> {
        self.shared.close(&self.comm)?;
        lock(&OPEN).remove(&self.comm.handle().id());
        self.handle.remove()?;
        self.comm.free()
    }

    /// Deletes the file at `path`.
    pub fn delete(path: &Path) -> Result<()> {
        disk::delete(path)
    }

    /// The file whose requests report `comm` as their communicator.
    pub fn owning(comm: Handle<Comm>) -> Option<Handle<File>> {
        lock(&OPEN).get(&comm.id()).copied()
    }

    /// The handle by which the program knows it.
    pub fn handle(&self) -> Handle<File> {
        self.handle
    }

    /// The ranks that opened it.
    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    /// How it was opened.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<usize> {
        self.disk.size()
    }

    /// Cuts or extends it to `size` bytes. Collective.
    pub fn set_size(&self, size: usize) -> Result<()> {
        self.resize(size, Disk::set_size)
    }

    /// Reserves storage for its first `size` bytes. Collective.
    pub fn preallocate(&self, size: usize) -> Result<()> {
        self.resize(size, Disk::reserve)
    }

    fn resize(&self, size: usize, change: fn(&Disk, usize) -> Result<()>) -> Result<()> {
        let _turn = self.await_turn();
        let allowed = self.mode.allow(Direction::Write).and_then(|()| self.mode.allow_seeking());
        agree_now(&self.comm, allowed, Some(("size", size)))?;
        self.on_first_rank(|| change(&self.disk, size))
    }

    /// Takes all ranks' writes to the storage device. Collective.
    pub fn sync(&self) -> Result<()> {
        let _turn = self.await_turn();
        let synced = self.require_no_split().and_then(|()| if self.mode.write { self.disk.sync() } else { Ok(()) });
        agree_now(&self.comm, synced, None)
    }

    /// Whether accesses are atomic.
    pub fn is_atomic(&self) -> bool {
        self.atomic.load(Relaxed)
    }

    /// Turns atomic mode on or off. Collective.
    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        let _turn = self.await_turn();
        agree_now(&self.comm, Ok(()), Some(("atomicity", atomic.into())))?;
        self.atomic.store(atomic, Relaxed);
        Ok(())
    }

    /// Takes over the hints that `info` has, and leaves the others as they are.
    pub fn set_info(&self, info: Option<&Info>) {
        let mut hints = lock(&self.hints);
        *hints = hints.with(info);
    }

    /// The hints in use.
    pub fn info(&self) -> Info {
        let info = lock(&self.hints).info();
        info.set("filename", self.disk.name().display());
        info
    }

    fn on_first_rank(&self, action: impl FnOnce() -> Result<()>) -> Result<()> {
        agree_now(&self.comm, if self.comm.rank().0 == 0 { action() } else { Ok(()) }, None)
    }

    fn require_no_split(&self) -> Result<()> {
        if lock(&self.split).is_some() {
            bail!(Io, "a split collective access has begun on the file and has not ended");
        }
        Ok(())
    }
}
