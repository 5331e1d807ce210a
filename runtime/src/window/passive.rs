//! Synchronisation without the target: locks and flushes. A rank of `None` is `MPI_PROC_NULL`.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use rmpi_base::{Error, Rank, Result, bail, error};
use rmpi_osc::{Attempt, Host, Lock};
use rmpi_osc_rdma::{Depth, Origin};
use rmpi_osc_sm::Seat;

use super::{Epoch, Route, Target, Window};
use crate::engine::wait_at;
use crate::hang::Site;
use crate::sync::lock;

#[cold]
fn not_locked(rank: Rank) -> Error {
    error!(RmaSync, "rank {rank} is not locked; call MPI_Win_lock or MPI_Win_lock_all first")
}

impl Window {
    /// Begins an epoch of accesses to `rank`. `None` for `kind` promises that no conflicting lock is held or wanted.
    pub fn lock(&self, rank: Option<Rank>, kind: Option<Lock>) -> Result<()> {
        let Some(rank) = rank else { return Ok(()) };
        let (target, mut books) = (self.target(rank, "rank")?, lock(&self.books));
        if self.epoch.get() != Epoch::LOCKING {
            self.require_no_epoch()?;
        } else if target.epoch.get() != Epoch::CLOSED {
            bail!(RmaSync, "argument rank: this process has already locked rank {rank}");
        }
        books.locks += 1;
        self.epoch.set(Epoch::LOCKING);
        target.epoch.set(match kind {
            Some(Lock::Shared) => Epoch::SHARED,
            Some(Lock::Exclusive) => Epoch::EXCLUSIVE,
            None => Epoch::UNCHECKED,
        });
        drop(books);
        match (kind, target.near) {
            (Some(kind), Some((seat, _))) => self.acquire(rank, seat, kind),
            (Some(kind), None) => self.submit(Some(rank), |origin| origin.lock(rank, kind))?,
            (None, _) => {}
        }
        Ok(())
    }

    fn acquire(&self, rank: Rank, seat: Seat, kind: Lock) {
        let mut attempt = Attempt::new(kind);
        let site = Site::Window("the lock", &self.part.comm, Some(rank));
        wait_at(self.part.comm.lane, site, || attempt.poll(seat.control, || self.part.wake()).then_some(()));
    }

    /// Gives back the lock that `epoch` stands for, if this rank took it itself.
    fn release(&self, target: &Target, epoch: u8) {
        let kind = if epoch == Epoch::SHARED { Lock::Shared } else { Lock::Exclusive };
        match target.near {
            Some((seat, _)) if epoch != Epoch::UNCHECKED && seat.control.unlock(kind) => self.part.wake(),
            _ => {}
        }
    }

    /// Ends the epoch that [`Window::lock`] began, once its accesses are done at the target.
    pub fn unlock(&self, rank: Option<Rank>) -> Result<()> {
        let Some(rank) = rank else { return Ok(()) };
        let target = self.target(rank, "rank")?;
        let epoch = target.epoch.get();
        if epoch < Epoch::SHARED {
            bail!(RmaSync, "argument rank: this process has not called MPI_Win_lock for rank {rank}");
        }
        if target.near.is_none() {
            self.submit(Some(rank), |origin| origin.unlock(rank))?;
        }
        let finished = self.finish(Some(rank), Depth::Remote);
        if epoch == Epoch::UNCHECKED {
            fence(SeqCst);
        }
        self.release(target, epoch);
        let mut books = lock(&self.books);
        target.epoch.set(Epoch::CLOSED);
        books.locks -= 1;
        if books.locks == 0 {
            self.epoch.set(Epoch::CLOSED);
        }
        drop(books);
        self.attend();
        finished
    }

    /// Begins an epoch of accesses to all ranks, under shared locks if `checked`. A rank that is not near is asked for
    /// its lock with the first access.
    pub fn lock_all(&self, checked: bool) -> Result<()> {
        let books = lock(&self.books);
        self.require_no_epoch()?;
        self.epoch.set(if checked { Epoch::SHARED } else { Epoch::UNCHECKED });
        drop(books);
        if checked {
            let near = (0..).zip(&self.targets).filter_map(|(rank, target)| Some((Rank(rank), target.near?.0)));
            near.for_each(|(rank, seat)| self.acquire(rank, seat, Lock::Shared));
        }
        Ok(())
    }

    /// Ends the epoch that [`Window::lock_all`] began, once its accesses are done at their targets.
    pub fn unlock_all(&self) -> Result<()> {
        let epoch = self.epoch.get();
        if epoch < Epoch::SHARED {
            bail!(RmaSync, "there is no epoch to end; call MPI_Win_lock_all first");
        }
        if self.is_busy() {
            self.submit(None, Origin::unlock_all)?;
        }
        let finished = self.finish(None, Depth::Remote);
        fence(SeqCst);
        self.targets.iter().for_each(|target| self.release(target, epoch));
        self.epoch.set(Epoch::CLOSED);
        self.attend();
        finished
    }

    /// The target, if a passive epoch is open to it.
    #[inline(always)]
    pub(super) fn locked(&self, rank: Rank, argument: &'static str) -> Result<&Target> {
        let target = self.target(rank, argument)?;
        if self.epoch.get() >= Epoch::SHARED || target.epoch.get() >= Epoch::SHARED {
            Ok(target)
        } else {
            Err(not_locked(rank))
        }
    }

    /// Waits until the accesses to `rank` so far have come to `depth`.
    #[inline(always)]
    pub fn flush(&self, rank: Option<Rank>, depth: Depth) -> Result<()> {
        let Some(rank) = rank else { return Ok(()) };
        if !matches!(self.locked(rank, "rank")?.route, Route::Mapped) {
            self.finish(Some(rank), depth)?;
        }
        self.end_flush(depth);
        Ok(())
    }

    /// Waits until all accesses so far have come to `depth`.
    pub fn flush_all(&self, depth: Depth) -> Result<()> {
        if !matches!(self.epoch.get(), Epoch::LOCKING | Epoch::SHARED..) {
            bail!(RmaSync, "no rank is locked; call MPI_Win_lock or MPI_Win_lock_all first");
        }
        self.finish(None, depth)?;
        self.end_flush(depth);
        Ok(())
    }

    #[inline(always)]
    fn end_flush(&self, depth: Depth) {
        if depth == Depth::Remote {
            fence(SeqCst);
        }
        self.attend();
    }

    /// Orders this rank's own loads and stores of the window with the accesses of the others.
    #[inline]
    pub fn sync(&self) {
        self.end_flush(Depth::Remote);
    }
}
