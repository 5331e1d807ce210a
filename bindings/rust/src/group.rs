//! Ordered sets of processes.

use rmpi_base::{Rank, Result};
use rmpi_runtime::engine::Engine;
use rmpi_runtime::group::{Comparison, Group as Raw};

use crate::status;

/// An ordered set of processes, from [`Comm::group`](crate::Comm::group). Nothing here communicates. Groups are equal
/// if they have the same members in the same order.
#[derive(Clone, Debug)]
pub struct Group(pub(crate) Raw);

impl Group {
    /// The number of members.
    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank_of(Engine::get().ok()?.job().me).map(Rank::index)
    }

    /// The rank in `other` of this group's member `rank`, if both have that process.
    pub fn translate(&self, rank: usize, other: &Group) -> Option<usize> {
        let peer = (rank < self.size()).then(|| self.0.peer(Rank(rank as u32)))?;
        other.0.rank_of(peer).map(Rank::index)
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: &[usize]) -> Result<Group> {
        self.0.include(&status::ranks(ranks)?).map(Self)
    }

    /// The members without these ranks.
    pub fn exclude(&self, ranks: &[usize]) -> Result<Group> {
        self.0.exclude(&status::ranks(ranks)?).map(Self)
    }

    /// Its members, then those that only `other` has.
    pub fn union(&self, other: &Group) -> Group {
        Self(self.0.union(&other.0))
    }

    /// Its members that `other` has too.
    pub fn intersection(&self, other: &Group) -> Group {
        Self(self.0.intersection(&other.0))
    }

    /// Its members that `other` lacks.
    pub fn difference(&self, other: &Group) -> Group {
        Self(self.0.difference(&other.0))
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.0.compare(&other.0) == Comparison::Identical
    }
}

impl Eq for Group {}
