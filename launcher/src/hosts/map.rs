//! How many ranks each host gets, and which.

use std::fmt::Write;
use std::iter::repeat_n;

use rmpi_base::{Result, bail};
use rmpi_boot::NodeMap;

use super::{Host, JOB_LIMIT, RANK_LIMIT};

/// What the user asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mapping {
    /// Hosts take ranks in turn, instead of being filled one after another.
    pub by_node: bool,
    /// Whether ranks are numbered across the hosts in turn, if that is to differ from `by_node`.
    pub rank_by_node: Option<bool>,
    pub per_node: Option<usize>,
    /// Each host takes its capacity and no more.
    pub patterned: bool,
    pub oversubscribe: Option<bool>,
}

/// Goes round the nodes, leaving out those that have had their `room`.
fn deal(room: Vec<usize>) -> impl Iterator<Item = u32> {
    let mut open: Vec<_> = (0..).zip(room).collect();
    let rounds = (0..).map_while(move |round| {
        open.retain(|&(_, room)| room > round);
        (!open.is_empty()).then(|| open.iter().map(|&(node, _)| node).collect::<Vec<_>>())
    });
    rounds.flatten()
}

fn fill(room: Vec<usize>) -> impl Iterator<Item = u32> {
    (0..).zip(room).flat_map(|(node, room)| repeat_n(node, room))
}

impl Mapping {
    /// Whether the ranks of `host` depend on its hardware.
    pub fn needs_capacity(&self, host: &Host) -> bool {
        self.patterned || (host.slots.is_none() && (self.per_node.is_none() || self.oversubscribe == Some(false)))
    }

    /// The node of each of `size` ranks, or of as many as there are slots; and the slots. The nodes in use are the first
    /// ones. `capacities` are the ranks that fill each host's hardware.
    pub fn assign(&self, hosts: &[Host], capacities: &[usize], size: Option<usize>) -> Result<(Vec<u32>, usize)> {
        let rooms = hosts.iter().zip(capacities).map(|(host, &capacity)| {
            let own = host.slots.unwrap_or(capacity);
            let binding = self.oversubscribe.map_or(host.stated, |allowed| !allowed);
            let limits = [binding.then_some(own), self.patterned.then_some(capacity), host.most];
            let slots = if self.patterned { capacity } else { self.per_node.unwrap_or(own) };
            (slots, limits.into_iter().flatten().fold(RANK_LIMIT, usize::min))
        });
        let (slots, limits): (Vec<_>, Vec<_>) = rooms.unzip();
        let universe = slots.iter().sum();
        let (size, most) = (size.unwrap_or(universe), limits.iter().sum::<usize>().min(JOB_LIMIT));
        if size > most {
            let reason = match self.oversubscribe {
                _ if most == JOB_LIMIT || limits.iter().all(|&limit| limit == RANK_LIMIT) => "that is rmpirun's limit",
                None if hosts.iter().any(|host| host.stated) => "the hosts have no more slots; add --oversubscribe",
                Some(false) => "oversubscription is turned off",
                _ if self.patterned => "the mapping has room for no more",
                _ => "max_slots allows no more",
            };
            bail!(Arg, "cannot run {size} ranks, only {most}: {reason}");
        }
        let slots: Vec<_> = slots.iter().zip(&limits).map(|(&slots, &limit)| slots.min(limit)).collect();
        let extra = deal(limits.iter().zip(&slots).map(|(limit, slots)| limit - slots).collect());
        let order = |by_node, room| -> Box<dyn Iterator<Item = u32>> {
            if by_node { Box::new(deal(room)) } else { Box::new(fill(room)) }
        };
        let mut counts = vec![0; hosts.len()];
        order(self.by_node, slots).chain(extra).take(size).for_each(|node| counts[node as usize] += 1);
        Ok((order(self.rank_by_node.unwrap_or(self.by_node), counts).collect(), universe))
    }
}

/// A line for each host, as in `node1: 0-3,8`.
pub fn describe(hosts: &[Host], map: &NodeMap) -> String {
    let mut ranks = vec![Vec::new(); map.node_count() as usize];
    map.nodes().enumerate().for_each(|(rank, node)| ranks[node as usize].push(rank));
    let mut text = String::new();
    for (host, ranks) in hosts.iter().zip(ranks) {
        _ = writeln!(text, "{}: {}", host.address.name, rmpi_topology::ranges(&ranks));
    }
    text
}
