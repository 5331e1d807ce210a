//! The constructors whose members have no communicator of their own to derive a context from.
//!
//! They meet under a context that is a hash of the call's arguments. There a leader hands out a context that it has
//! never given before, so equal calls give distinct communicators and nothing has to be remembered.

use std::cell::LazyCell;
use std::sync::Arc;

use rmpi_base::{Error, Peer, Rank, Result, Tag, bail, error};

use super::{Comm, Context, Scaffold};
use crate::dynamic::{acquaint, global_number};
use crate::engine::Engine;
use crate::errors::ErrhandlerSlot;
use crate::group::Group;

/// What the members of a meeting agree on besides their group.
#[derive(Clone, Copy)]
enum Occasion<'a> {
    Tagged(&'a Comm, Tag),
    Named(&'a [u8]),
}

/// Keeps apart the meetings of one occasion.
#[derive(Clone, Copy)]
enum Purpose {
    Group,
    Leaders,
}

impl Occasion<'_> {
    fn meet(self, purpose: Purpose, group: &Group) -> Result<Scaffold> {
        let occasion = match self {
            Self::Tagged(comm, tag) => Context::MEETINGS.derive(comm.context.0).derive(tag.0.into()),
            Self::Named(name) => Context::MEETINGS.derive(1).fold(name.iter().map(|&byte| byte.into())),
        };
        let members = group.peers().map(global_number);
        Scaffold::new(occasion.derive(u64::MAX - purpose as u64).fold(members), group)
    }

    /// A new context for `group`.
    fn agree(self, group: &Group) -> Result<Context> {
        let proposal = Context::unique(Engine::get()?.job().me).words();
        match self.meet(Purpose::Group, group)?.spread(Rank(0), proposal.into())?[..] {
            [low, high] => Ok(Context::from_words([low, high])),
            _ => Err(unlike()),
        }
    }

    /// A leader's way to the other one.
    fn bridge(self, local: &Group, other: Peer) -> Result<Bridge> {
        if local.contains(other) {
            bail!(Rank, "argument remote_leader: that process is in the local group, but the groups must be disjoint");
        }
        let mut leaders = vec![Engine::get()?.job().me, other];
        leaders.sort_by_key(|&leader| global_number(leader));
        Ok(Bridge(self.meet(Purpose::Leaders, &leaders.into())?))
    }
}

/// The two leaders of a future intercommunicator.
struct Bridge(Scaffold);

impl Bridge {
    fn talk(&self, words: &[u32]) -> Result<Vec<u32>> {
        let far = Some(Rank(1 - self.0.0.rank().0));
        self.0.pass(words, far, far)
    }

    /// Gives the intercommunicator's context, followed by the remote members if all belong to this job.
    fn negotiate(&self, local: &Group) -> Result<Vec<u32>> {
        let (leaders, job) = (&self.0.0, Engine::get()?.job());
        let is_one_job = !leaders.ties.spans_jobs() && local.peers().all(|peer| peer.index() < job.size());
        let members = local.peers().filter(|_| is_one_job).map(|peer| peer.0);
        let own: Vec<_> = Context::unique(job.me).words().into_iter().chain(members).collect();
        let mut terms = self.talk(&own)?;
        if leaders.rank() == Rank(0) {
            terms.splice(..2, own[..2].iter().copied());
        }
        terms.truncate(if is_one_job { usize::MAX } else { 2 });
        Ok(terms)
    }
}

fn unlike() -> Error {
    error!(Other, "the processes did not make the same calls in the same order")
}

/// Tells the local group what its leader has negotiated, or that it has failed, and makes the intercommunicator.
fn conclude(
    (scaffold, leader): (Scaffold, Rank),
    errhandler: ErrhandlerSlot,
    bridge: impl FnOnce() -> Result<Bridge>,
) -> Result<Arc<Comm>> {
    let (local, bridge) = (scaffold.0.group(), LazyCell::new(bridge));
    let bridge = || bridge.as_ref().map_err(Clone::clone);
    let own = if scaffold.0.rank() == leader { bridge().and_then(|it| it.negotiate(local)) } else { Ok(Vec::new()) };
    let terms = scaffold.spread(leader, own.clone().unwrap_or_default())?;
    own?;
    let Some((&context, remote)) = terms.split_first_chunk() else {
        bail!(Arg, "the local leader, rank {leader}, was given a wrong peer communicator, remote leader or tag");
    };
    if remote.is_empty() {
        return acquaint((&scaffold, leader), errhandler, |words| bridge()?.talk(words));
    }
    Comm::between(Context::from_words(context), local, remote.iter().map(|&peer| Peer(peer)).collect(), errhandler)
}

fn leader_of(group: &Group, rank: i32, argument: &str) -> Result<Rank> {
    group.rank(rank.into()).map_err(|error| error.context(format_args!("argument {argument}")))
}

impl Comm {
    /// An intercommunicator on which both sides have agreed.
    pub(crate) fn between(
        context: Context,
        local: &Group,
        remote: Group,
        errhandler: ErrhandlerSlot,
    ) -> Result<Arc<Comm>> {
        if let Some(rank) = local.peers().position(|peer| remote.contains(peer)) {
            bail!(Group, "the groups must be disjoint, but local rank {rank} is in the remote group too");
        }
        Comm::create(context, local.clone(), Some(remote), errhandler)
    }

    /// A communicator over `group`, which only its members call for. Concurrent calls need different tags.
    pub fn create_group(&self, group: &Group, tag: Tag) -> Result<Option<Arc<Comm>>> {
        self.require_intra()?;
        self.require_subgroup(group)?;
        let create = || self.child(Occasion::Tagged(self, tag).agree(group)?, group.clone(), None);
        group.contains(self.own_peer()).then(create).transpose()
    }

    /// A communicator over `group` that has no parent, or none if the group is empty.
    pub fn from_group(group: &Group, name: &[u8], errhandler: ErrhandlerSlot) -> Result<Option<Arc<Comm>>> {
        let create = || Self::create(Occasion::Named(name).agree(group)?, group.clone(), None, errhandler);
        (!group.is_empty()).then(create).transpose()
    }

    /// An intercommunicator between this group and another. Only the `leader` runs `bridge`, which gives a
    /// communicator that reaches the other leader, that leader's rank in it, and a tag.
    pub fn join<'a>(&self, leader: i32, bridge: impl FnOnce() -> Result<(&'a Comm, i32, Tag)>) -> Result<Arc<Comm>> {
        self.require_intra()?;
        let leader = leader_of(self.group(), leader, "local_leader")?;
        conclude((Scaffold::new(self.next_context(), self.group())?, leader), self.errhandler.clone(), || {
            let (bridge, other, tag) = bridge()?;
            let other = bridge.targets.peer(leader_of(&bridge.targets, other, "remote_leader")?);
            Occasion::Tagged(bridge, tag).bridge(self.group(), other)
        })
    }

    /// An intercommunicator that has no parent, or none if `local` is empty. Only the `leader` runs `remote`, which
    /// gives the other group and its leader.
    pub fn from_groups<'a>(
        (local, leader): (&Group, i32),
        remote: impl FnOnce() -> Result<(&'a Group, i32)>,
        name: &[u8],
        errhandler: ErrhandlerSlot,
    ) -> Result<Option<Arc<Comm>>> {
        if local.is_empty() {
            return Ok(None);
        }
        let (occasion, leader) = (Occasion::Named(name), leader_of(local, leader, "local_leader")?);
        let bridge = || {
            let (remote, other) = remote()?;
            occasion.bridge(local, remote.peer(leader_of(remote, other, "remote_leader")?))
        };
        conclude((occasion.meet(Purpose::Group, local)?, leader), errhandler, bridge).map(Some)
    }

    /// An intracommunicator of both sides. The side that says `high` comes second.
    pub fn merge(&self, high: bool) -> Result<Arc<Comm>> {
        let (local, remote) = (self.group(), self.require_inter()?);
        let [remote_high] = self.allreduce_values([high.into()], rmpi_datatype::Operation::Max)?;
        let first_of = |group: &Group| global_number(group.peer(Rank(0)));
        let is_first = (high, first_of(local)) < (remote_high != 0, first_of(remote));
        let (first, second) = if is_first { (local, remote) } else { (remote, local) };
        self.child(self.next_context(), first.peers().chain(second.peers()).collect(), None)
    }
}
