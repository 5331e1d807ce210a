//! Which node each rank is on, in a form whose size does not grow with a regular job.

use std::iter::repeat_n;

use serde::{Deserialize, Serialize};

/// Consecutive ranks that are dealt to consecutive nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// The first node.
    pub first: u32,
    /// How many nodes take part.
    pub nodes: u32,
    /// The ranks that a node gets at a time.
    pub each: u32,
    /// How often the nodes are gone through.
    pub rounds: u32,
}

/// The node of each rank. It is collected from those nodes, in the order of the ranks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeMap(pub Vec<Block>);

impl NodeMap {
    /// The node of each rank.
    pub fn nodes(&self) -> impl Iterator<Item = u32> + Clone {
        let rounds = self.0.iter().flat_map(|block| repeat_n(block, block.rounds as usize));
        rounds.flat_map(|block| {
            (block.first..block.first + block.nodes).flat_map(|node| repeat_n(node, block.each as usize))
        })
    }

    /// How many nodes have ranks. They are the first ones.
    pub fn node_count(&self) -> u32 {
        self.0.iter().map(|block| block.first + block.nodes).max().unwrap_or(0)
    }
}

impl FromIterator<u32> for NodeMap {
    fn from_iter<I: IntoIterator<Item = u32>>(nodes: I) -> Self {
        let nodes: Vec<_> = nodes.into_iter().collect();
        let runs: Vec<_> = nodes.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).collect();
        let rounds = runs.chunk_by(|a, b| (a.0 + 1, a.1) == *b);
        let rounds: Vec<_> = rounds.map(|round| (round[0], round.len() as u32)).collect();
        let blocks = rounds.chunk_by(|a, b| a == b).map(|same| {
            let ((first, each), nodes) = same[0];
            Block { first, nodes, each, rounds: same.len() as u32 }
        });
        Self(blocks.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_map_survives_and_regular_ones_are_small() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let nodes: Vec<_> = (0..random.usize(..30)).map(|_| random.u32(..3)).collect();
            assert!(nodes.iter().copied().collect::<NodeMap>().nodes().eq(nodes));
        }
        for node in [|rank: u32| rank / 16, |rank: u32| rank % 10_000] {
            let map: NodeMap = (0..159_999).map(node).collect();
            assert_eq!((map.0.len(), map.node_count()), (2, 10_000));
        }
    }
}
