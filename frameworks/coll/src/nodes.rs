//! Which ranks share a node.

use std::collections::HashMap;
use std::hash::Hash;

/// How a group of ranks is spread over nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// All ranks share a node.
    SingleNode,
    /// No two ranks share a node.
    OnePerNode,
    /// There are several nodes, and some hold several ranks.
    Mixed,
}

/// The ranks of a group that spans several nodes. Nodes are numbered in the order of their lowest ranks.
#[derive(Debug)]
pub struct Nodes {
    /// Each rank's node, and its position there.
    places: Vec<(u32, u32)>,
    members: Vec<Vec<u32>>,
    leaders: Vec<u32>,
    consecutive: bool,
}

impl Nodes {
    /// From any name of each rank's node, in rank order. `None` if there is one node.
    pub fn new<N: Eq + Hash>(names: impl IntoIterator<Item = N>) -> Option<Self> {
        let mut numbers = HashMap::new();
        let mut nodes = Self { places: Vec::new(), members: Vec::new(), leaders: Vec::new(), consecutive: true };
        for (rank, name) in (0..).zip(names) {
            let node = *numbers.entry(name).or_insert_with(|| {
                nodes.leaders.push(rank);
                nodes.members.push(Vec::new());
                nodes.leaders.len() - 1
            });
            nodes.consecutive &= node + 1 == nodes.leaders.len();
            nodes.places.push((node as u32, nodes.members[node].len() as u32));
            nodes.members[node].push(rank);
        }
        (nodes.leaders.len() > 1).then_some(nodes)
    }

    /// The node of `rank`, and the position of `rank` among that node's members.
    pub fn place(&self, rank: usize) -> (usize, usize) {
        let (node, position) = self.places[rank];
        (node as usize, position as usize)
    }

    /// The ranks on `node`, ascending.
    pub fn members(&self, node: usize) -> &[u32] {
        &self.members[node]
    }

    /// The lowest rank of each node.
    pub fn leaders(&self) -> &[u32] {
        &self.leaders
    }

    /// Whether every node holds a run of consecutive ranks.
    pub fn consecutive(&self) -> bool {
        self.consecutive
    }

    /// Whether any node holds several ranks.
    pub fn layout(&self) -> Layout {
        if self.leaders.len() == self.places.len() { Layout::OnePerNode } else { Layout::Mixed }
    }
}
