//! Synchronisation in which the target takes part: fences, and post, start, complete and wait.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use rmpi_base::{Rank, Result, bail, error};
use rmpi_osc_rdma::{Depth, Origin};

use super::{Epoch, Window};
use crate::engine::{poll_once, wait_at};
use crate::group::Group;
use crate::hang::Site;
use crate::sync::lock;

impl Window {
    /// Ends all ranks' accesses since the last fence, and lets new ones begin unless this is the `last`.
    pub fn fence(&self, last: bool) -> Result<()> {
        if self.epoch.get() != Epoch::ACTIVE {
            self.require_no_epoch()?;
        }
        self.require_unexposed()?;
        let finished = self.finish(None, Depth::Remote);
        fence(SeqCst);
        self.part.comm.barrier()?;
        self.epoch.set(if last { Epoch::CLOSED } else { Epoch::FENCED });
        self.attend();
        finished
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<Rank>> {
        let outside = |member| error!(Group, "argument group: its rank {member} is not in the window");
        let rank = |(member, peer)| self.group().rank_of(peer).ok_or_else(|| outside(member));
        group.peers().enumerate().map(rank).collect()
    }

    /// Opens this rank's memory to `origins`.
    pub fn post(&self, origins: &Group) -> Result<()> {
        let origins = self.ranks_of(origins)?;
        self.require_unexposed()?;
        let mut books = lock(&self.books);
        books.exposed = true;
        books.expected += origins.len() as u64;
        drop(books);
        for origin in origins {
            match self.targets[origin.index()].near {
                Some((seat, doorbell)) => {
                    seat.control.post(self.part.comm.rank());
                    doorbell.ring();
                }
                None => Origin::post(self, origin)?.map_or(Ok(()), |request| request.free())?,
            }
        }
        Ok(())
    }

    /// Begins an epoch of accesses to `targets`. The first access to each waits for its post.
    pub fn start(&self, targets: &Group) -> Result<()> {
        let (targets, mut books) = (self.ranks_of(targets)?, lock(&self.books));
        self.require_no_epoch()?;
        targets.iter().for_each(|target| self.targets[target.index()].epoch.set(Epoch::STARTED));
        self.epoch.set(Epoch::STARTED);
        books.started = targets;
        Ok(())
    }

    pub(super) fn await_post(&self, target: Rank) {
        wait_at(self.part.comm.lane, Site::Post(&self.part.comm, target), || {
            self.seat.control.is_posted(target).then_some(())
        });
        self.targets[target.index()].epoch.set(Epoch::ACTIVE);
    }

    /// Ends the epoch that [`Window::start`] began.
    pub fn complete(&self) -> Result<()> {
        if self.epoch.get() != Epoch::STARTED {
            bail!(RmaSync, "there is no access epoch to end; call MPI_Win_start first");
        }
        let mut pending = std::mem::take(&mut lock(&self.books).started);
        // In any order: one target may post only after another has seen this rank complete.
        while !pending.is_empty() {
            let posted = || pending.iter().rposition(|&target| self.seat.control.is_posted(target));
            let site = match pending[..] {
                [target] => Site::Post(&self.part.comm, target),
                _ => Site::Window("MPI_Win_post at its targets", &self.part.comm, None),
            };
            let at = wait_at(self.part.comm.lane, site, posted);
            self.complete_at(pending.swap_remove(at))?;
        }
        self.epoch.set(Epoch::CLOSED);
        self.attend();
        // Only the target of a dynamic window can refuse an access, which is worth a round trip to learn.
        self.finish(None, if self.part.memory.is_some() { Depth::Local } else { Depth::Remote })
    }

    fn complete_at(&self, rank: Rank) -> Result<()> {
        let target = &self.targets[rank.index()];
        target.epoch.set(Epoch::CLOSED);
        self.seat.control.clear_post(rank);
        let Some((seat, doorbell)) = target.near else {
            self.submit(Some(rank), |origin| origin.complete(rank))?;
            return self.with_origin(|origin| origin.ship(self, Some(rank))).map(drop);
        };
        if self.is_busy() {
            self.await_messages(Some(rank), Depth::Remote)?;
        }
        seat.control.complete();
        doorbell.ring();
        Ok(())
    }

    /// Ends the epoch that [`Window::post`] began, once all its origins have completed. Returns whether they have,
    /// which with `wait` they always do.
    pub fn end_exposure(&self, wait: bool) -> Result<bool> {
        let Some(expected) = Some(lock(&self.books)).filter(|books| books.exposed).map(|books| books.expected) else {
            bail!(RmaSync, "there is no exposure epoch to end; call MPI_Win_post first");
        };
        let ended = || self.seat.control.completed() >= expected;
        if wait {
            let site = Site::Window("MPI_Win_complete at its origins", &self.part.comm, None);
            wait_at(self.part.comm.lane, site, || ended().then_some(()));
        } else if !ended() {
            poll_once(self.part.comm.lane);
        }
        let ended = ended();
        lock(&self.books).exposed = !ended;
        self.attend();
        Ok(ended)
    }
}
