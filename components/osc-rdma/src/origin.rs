//! The side that makes accesses.

use std::collections::hash_map::Entry;
use std::sync::LazyLock;

use rmpi_base::{Rank, Result};
use rmpi_datatype::Buffer;
use rmpi_osc::{Access, Lock, Place};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Port;
use crate::link::{Ledger, Link, Pending, Step};
use crate::wire::Signal;

/// With work under way to more targets than this, the origin holds back.
const MOST_LINKS: usize = 256;

/// How far accesses must have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The origin's buffers are free.
    Local,
    /// They are also done at the target.
    Remote,
}

/// Stands for all that was sent before some moment.
#[derive(Clone, Copy, Debug)]
pub struct Mark(u64);

/// One rank's accesses to the other ranks of one window. `T` is the ticket of its port.
///
/// A call that adds a step has only queued it. Once [`Origin::has_room`], it is covered by the next [`Origin::ship`].
pub struct Origin<T> {
    /// Only those with work under way.
    links: FxHashMap<Rank, Link<T>>,
    locked: FxHashSet<Rank>,
    ledger: Ledger,
}

impl<T> Default for Origin<T> {
    fn default() -> Self {
        Self { links: FxHashMap::default(), locked: FxHashSet::default(), ledger: Ledger::default() }
    }
}

impl<T> Origin<T> {
    fn push(&mut self, target: Rank, step: Step) {
        self.links.entry(target).or_insert_with(|| Link::new(target)).steps.push_back(step);
    }

    /// Adds the bytes of `access` from `done` on. The buffers stay valid until it has come to [`Depth::Local`].
    pub fn access(&mut self, target: Rank, access: Access, place: Place<'_>, done: usize) {
        self.push(target, Step::Access(Pending::new(access, place, done)));
    }

    /// Asks for a lock, unless that has been done. Later steps take effect once it is granted.
    pub fn lock(&mut self, target: Rank, lock: Lock) {
        if self.locked.insert(target) {
            self.push(target, Step::Signal(Signal::Lock(lock)));
        }
    }

    /// Gives the lock back after the steps so far, if one was asked for.
    pub fn unlock(&mut self, target: Rank) {
        if self.locked.remove(&target) {
            self.push(target, Step::Signal(Signal::Unlock));
        }
    }

    /// Gives all locks back.
    pub fn unlock_all(&mut self) {
        std::mem::take(&mut self.locked).into_iter().for_each(|target| self.push(target, Step::Signal(Signal::Unlock)));
    }

    /// Ends an access epoch of the active kind after the steps so far.
    pub fn complete(&mut self, target: Rank) {
        self.push(target, Step::Signal(Signal::Complete));
    }

    /// Tells `origin` that this rank has opened an exposure epoch. Nobody needs to wait for the ticket.
    pub fn post(port: &impl Port<Ticket = T>, origin: Rank) -> Result<T> {
        static POST: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let mut batch = Vec::new();
            Signal::Post.write(&mut batch);
            batch
        });
        // SAFETY: the bytes live for ever, and are only read.
        port.send(origin, &unsafe { Buffer::bytes(POST.as_ptr().cast_mut(), POST.len()) })
    }

    /// Whether anything is under way to `target`.
    pub fn is_busy_with(&self, target: Rank) -> bool {
        self.links.contains_key(&target)
    }

    /// Whether nothing is under way, held or to be reported.
    pub fn is_idle(&self) -> bool {
        self.links.is_empty() && self.locked.is_empty() && self.ledger.refusal.is_none()
    }

    /// Whether `test` holds for the link to `target`, or for all links. Links that fall idle end.
    fn all(
        &mut self,
        target: Option<Rank>,
        mut test: impl FnMut(&mut Link<T>, &mut Ledger) -> Result<bool>,
    ) -> Result<bool> {
        let mut holds = true;
        match target.map(|target| self.links.entry(target)) {
            Some(Entry::Vacant(_)) => {}
            Some(Entry::Occupied(mut link)) => {
                holds = test(link.get_mut(), &mut self.ledger)?;
                if link.get().is_idle() {
                    link.remove();
                }
            }
            None => {
                for link in self.links.values_mut() {
                    holds &= test(link, &mut self.ledger)?;
                }
                self.links.retain(|_, link| !link.is_idle());
            }
        }
        Ok(holds)
    }

    /// Moves the steps for `target`, or for all targets. Returns whether they have all been taken, and more may come.
    pub fn has_room(&mut self, port: &impl Port<Ticket = T>, target: Option<Rank>) -> Result<bool> {
        let crowded = self.links.len() > MOST_LINKS;
        let taken = self.all(target.filter(|_| !crowded), |link, ledger| {
            link.pump(port, ledger)?;
            if crowded {
                link.ship(port, ledger)?;
            }
            if crowded || !link.has_room() {
                link.advance(port, ledger)?;
            }
            Ok(link.has_room())
        })?;
        Ok(taken && self.links.len() <= MOST_LINKS)
    }

    /// Sends what has been gathered for `target`, or for all targets.
    pub fn ship(&mut self, port: &impl Port<Ticket = T>, target: Option<Rank>) -> Result<Mark> {
        self.all(target, |link, ledger| link.ship(port, ledger).map(|()| true))?;
        Ok(Mark(self.ledger.flights))
    }

    /// Whether all that went to `target`, or to any, before `mark` has come to `depth`.
    pub fn has_reached(
        &mut self,
        port: &impl Port<Ticket = T>,
        target: Option<Rank>,
        mark: Mark,
        depth: Depth,
    ) -> Result<bool> {
        self.all(target, |link, ledger| {
            link.advance(port, ledger).map(|()| !link.awaits(mark.0, depth == Depth::Local))
        })
    }

    /// Fails, once, if a target has refused an access.
    pub fn report(&mut self) -> Result<()> {
        self.ledger.refusal.take().map_or(Ok(()), Err)
    }
}
