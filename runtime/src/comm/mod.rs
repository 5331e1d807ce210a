//! Communicators.

mod context;
mod hardware;
mod hints;
mod meeting;
mod scaffold;
mod subset;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::sync::{Arc, OnceLock};

use rmpi_base::{Error, Peer, Rank, Result, bail, error};

pub use context::{Channel, Context};
pub use hardware::{SplitType, hardware_info};
pub(crate) use hints::MEMORY_KINDS;
pub(crate) use scaffold::Scaffold;

use crate::attribute::Attributes;
use crate::dynamic::Ties;
use crate::engine::{Engine, Lane};
use crate::errors::ErrhandlerSlot;
use crate::group::{Comparison, Group};
use crate::handle::Handle;
use crate::name::Name;
use crate::session::Session;
use crate::topology::Topology;

/// A group of processes, or two, and a context in which they communicate.
pub struct Comm {
    pub(crate) context: Context,
    pub(crate) lane: &'static Lane,
    rank: Rank,
    handle: Handle<Comm>,
    /// Whom ranks name in point-to-point calls: the remote group of an intercommunicator, else its only group.
    targets: Group,
    /// The local group of an intercommunicator.
    local: Option<Group>,
    pub(crate) ties: Ties,
    /// How many contexts have been derived from this one by all members.
    children: AtomicU64,
    /// The hints that are true, a bit each.
    assertions: AtomicU8,
    pub(crate) topology: OnceLock<Arc<Topology>>,
    pub(crate) coll: crate::coll::State,
    pub(crate) p2p: crate::p2p::State,
    pub(crate) turns: crate::check::Turns,
    /// What its errors do.
    pub errhandler: ErrhandlerSlot,
    /// What the program has cached on it.
    pub attributes: Attributes,
    /// What the program calls it.
    pub name: Name,
}

crate::object!(Comm, "communicator", Comm);

impl Comm {
    /// All ranks of the job, between init and finalize.
    pub const WORLD: Handle<Comm> = Handle::predefined(1);
    /// This process alone, between init and finalize.
    pub const SELF: Handle<Comm> = Handle::predefined(2);

    pub(crate) fn define_predefined(engine: &'static Engine) -> Result<()> {
        let job = engine.job();
        for (handle, name, context, group) in [
            (Self::WORLD, "MPI_COMM_WORLD", Context::WORLD, Group::world(job.size() as u32)),
            (Self::SELF, "MPI_COMM_SELF", Context::SELF, Group::single(job.me)),
        ] {
            let comm = Self::prepare(context, group, None, ErrhandlerSlot::default())?(handle);
            comm.name.set(name);
            handle.define(comm);
        }
        Ok(())
    }

    /// A communicator over `group`, which holds this process. With `remote`, it is an intercommunicator. All members
    /// give the same `context`, and none needs to wait for the others.
    pub(crate) fn create(
        context: Context,
        group: Group,
        remote: Option<Group>,
        errhandler: ErrhandlerSlot,
    ) -> Result<Arc<Comm>> {
        let (build, mut comm) = (Self::prepare(context, group, remote, errhandler)?, None);
        Handle::new_with(|handle| comm.insert(build(handle)).clone())?;
        Ok(comm.expect("a new handle has its object"))
    }

    /// Does all that can fail, and returns what builds the communicator once it has a handle.
    fn prepare(
        context: Context,
        group: Group,
        remote: Option<Group>,
        errhandler: ErrhandlerSlot,
    ) -> Result<impl FnOnce(Handle<Comm>) -> Arc<Comm>> {
        let engine = Engine::get()?;
        let rank = group.rank_of(engine.job().me).ok_or_else(|| error!(Group, "this process is not in the group"))?;
        context.claim()?;
        let ties = Ties::new(remote.iter().chain([&group]).flat_map(Group::peers));
        // Jobs differ in their lanes, and all have the first.
        let lane = engine.lane(if ties.spans_jobs() { 0 } else { context.lane() });
        let (targets, local) = match remote {
            Some(remote) => (remote, Some(group)),
            None => (group, None),
        };
        Ok(move |handle| {
            Arc::new(Comm {
                context,
                lane,
                rank,
                handle,
                targets,
                local,
                ties,
                children: AtomicU64::new(0),
                assertions: AtomicU8::new(0),
                topology: OnceLock::new(),
                coll: Default::default(),
                p2p: crate::p2p::State::default(),
                turns: Default::default(),
                errhandler,
                attributes: Attributes::new(),
                name: Name::new(),
            })
        })
    }

    /// The context of the next communicator that all members make from this one.
    pub(crate) fn next_context(&self) -> Context {
        self.context.derive(self.children.fetch_add(1, Relaxed))
    }

    /// A communicator that inherits this one's session and error handler.
    pub(crate) fn child(&self, context: Context, group: Group, remote: Option<Group>) -> Result<Arc<Comm>> {
        Self::create(context, group.in_session(self.session()), remote, self.errhandler.clone())
    }

    /// A communicator with the same groups and topology, and a new context. It takes no communication.
    pub fn duplicate(&self) -> Result<Arc<Comm>> {
        let copy = self.child(self.next_context(), self.group().clone(), self.remote_group().cloned())?;
        if let Some(topology) = self.topology.get() {
            copy.topology.get_or_init(|| topology.clone());
        }
        if let Err(failure) = self.attributes.copy_to(self.handle.id(), &copy.attributes) {
            // The callback's failure is the one to report.
            let _ = copy.attributes.clear(copy.handle.id());
            copy.handle.remove()?;
            return Err(failure);
        }
        Ok(copy)
    }

    /// Ends the handle. Operations in flight go on.
    pub fn free(&self) -> Result<()> {
        if self.handle.is_predefined() {
            bail!(Comm, "a predefined communicator cannot be freed");
        }
        self.attributes.clear(self.handle.id())?;
        self.outbox().close()?;
        self.handle.remove().map(drop)
    }

    /// Frees it once all members have come this far.
    pub fn disconnect(&self) -> Result<()> {
        if !self.handle.is_predefined() {
            self.barrier()?;
        }
        self.free()
    }

    /// Compares contexts, members and order.
    pub fn compare(&self, other: &Comm) -> Comparison {
        let remote = match (self.remote_group(), other.remote_group()) {
            _ if self.context == other.context => return Comparison::Identical,
            (Some(ours), Some(theirs)) => ours.compare(theirs),
            (None, None) => Comparison::Identical,
            _ => Comparison::Unequal,
        };
        self.group().compare(other.group()).max(remote).max(Comparison::Congruent)
    }

    /// The session that it stems from, or `None` in the world model.
    pub fn session(&self) -> Option<Handle<Session>> {
        self.group().session()
    }

    /// Fails on an intercommunicator.
    pub fn require_intra(&self) -> Result<()> {
        if self.local.is_some() {
            bail!(Comm, "the communicator is an intercommunicator, which this call does not take");
        }
        Ok(())
    }

    /// The remote group. Fails on an intracommunicator.
    pub fn require_inter(&self) -> Result<&Group> {
        self.remote_group().ok_or_else(|| error!(Comm, "the communicator is not an intercommunicator"))
    }

    /// The handle by which the program knows it.
    #[inline(always)]
    pub fn handle(&self) -> Handle<Comm> {
        self.handle
    }

    /// This process's rank in the local group.
    #[inline(always)]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> u32 {
        self.group().size()
    }

    /// The local group.
    #[inline]
    pub fn group(&self) -> &Group {
        self.local.as_ref().unwrap_or(&self.targets)
    }

    /// The remote group, if this is an intercommunicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.local.is_some().then_some(&self.targets)
    }

    /// The processes of both groups.
    pub(crate) fn members(&self) -> impl Iterator<Item = Peer> {
        self.local.iter().chain([&self.targets]).flat_map(Group::peers)
    }

    /// The process that `rank` names in a point-to-point call.
    #[inline(always)]
    pub(crate) fn peer(&self, rank: Rank) -> Result<Peer> {
        if rank.0 < self.targets.size() { Ok(self.targets.peer(rank)) } else { Err(self.no_such_rank(rank)) }
    }

    /// How many processes a collective has blocks for: the size of the remote group if there is one.
    #[inline]
    pub fn partners(&self) -> usize {
        self.targets.size() as usize
    }

    #[cold]
    fn no_such_rank(&self, rank: Rank) -> Error {
        let group = if self.local.is_some() { "remote group" } else { "communicator" };
        error!(Rank, "there is no rank {rank} in a {group} of size {}", self.targets.size())
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        self.context.release();
    }
}
