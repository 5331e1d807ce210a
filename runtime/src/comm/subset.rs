//! The constructors that all members of a communicator call to get communicators of some of them.

use std::sync::Arc;

use rmpi_base::{Peer, Rank, Result, bail};

use super::{Comm, Context, Scaffold};
use crate::dynamic::global_number;
use crate::group::Group;

/// What a rank tells the others in a split: its colour, or a negative number for none, and its key.
type Choice = [i32; 2];

impl Comm {
    /// A communicator for each `color`, ordered by `key` and then by rank. On an intercommunicator, it joins the ranks
    /// of both sides that have the same colour.
    pub fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Arc<Comm>>> {
        let color = color.map_or(-1, |color| color as i32);
        let (context, own): (_, [Choice; 1]) = (self.next_context(), [[color, key]]);
        let partners = self.allgather_values(&own)?;
        let Some(remote) = self.remote_group() else {
            return self.part(context, chosen(self.group(), partners, color));
        };
        let local = Scaffold::new(self.next_context(), self.group())?.0.allgather_values(&own)?;
        let (local, remote) = (chosen(self.group(), local, color), chosen(remote, partners, color));
        self.inter_part(context.derive(color as u64), local, remote)
    }

    /// A communicator over `group`, or none outside it. Ranks may give different groups if these are disjoint. On an
    /// intercommunicator, each side gives a part of itself; an intracommunicator needs no communication.
    pub fn subset(&self, group: &Group) -> Result<Option<Arc<Comm>>> {
        self.require_subgroup(group)?;
        let rank = group.rank_of(self.own_peer());
        if self.remote_group().is_some() {
            return self.split(rank.map(|_| 0), rank.unwrap_or_default().0 as i32);
        }
        self.part(self.next_context(), rank.map_or(Group::empty(), |_| group.clone()))
    }

    /// This process's share of the disjoint communicators that are made under `context`, or none if `group` is empty.
    pub(crate) fn part(&self, context: Context, group: Group) -> Result<Option<Arc<Comm>>> {
        let first = (!group.is_empty()).then(|| group.peer(Rank(0)));
        first.map(|first| self.child(context.derive(global_number(first)), group, None)).transpose()
    }

    fn inter_part(&self, context: Context, local: Group, remote: Group) -> Result<Option<Arc<Comm>>> {
        (!local.is_empty() && !remote.is_empty()).then(|| self.child(context, local, Some(remote))).transpose()
    }

    pub(super) fn require_subgroup(&self, group: &Group) -> Result<()> {
        if group != self.group()
            && let Some(stranger) = group.peers().position(|peer| !self.group().contains(peer))
        {
            bail!(Group, "argument group: its rank {stranger} is not a member of the communicator");
        }
        Ok(())
    }

    pub(crate) fn own_peer(&self) -> Peer {
        self.group().peer(self.rank())
    }
}

/// The members of `group` that chose `color`, in the order of their keys.
fn chosen(group: &Group, mut choices: Vec<Choice>, color: i32) -> Group {
    // The colour of each that stays makes room for its rank.
    let mut ranks = 0..;
    choices.retain_mut(|choice| std::mem::replace(&mut choice[0], ranks.next().unwrap_or(0)) == color && color >= 0);
    choices.sort_unstable_by_key(|&[rank, key]| (key, rank));
    choices.iter().map(|&[rank, _]| group.peer(Rank(rank as u32))).collect()
}
