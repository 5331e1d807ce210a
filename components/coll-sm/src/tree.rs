//! Who meets whom: ranks that share a cache first, then a NUMA node, then a socket.

use std::collections::BTreeMap;

use rmpi_boot::Locality;

/// One rank's place in a forest whose roots, the top, meet as equals.
#[derive(Debug)]
pub(crate) struct Tree {
    pub parent: Option<usize>,
    /// The nearest first.
    pub children: Vec<usize>,
    /// At least two ranks, in ascending order.
    pub top: Vec<usize>,
    ranks: usize,
}

impl Tree {
    /// The place of rank `me`, where no more than `radix` ranks meet at once.
    pub fn new(localities: &[Locality], radix: usize, me: usize) -> Self {
        let mut tree =
            Self { parent: None, children: Vec::new(), top: (0..localities.len()).collect(), ranks: localities.len() };
        for level in (0..=3).rev() {
            let mut domains = BTreeMap::<_, Vec<usize>>::new();
            for &rank in &tree.top {
                let Locality { package, numa, l3, .. } = localities[rank];
                domains.entry([package, numa, l3][..level].to_vec()).or_default().push(rank);
            }
            // The last domain standing keeps as many roots as may meet; any other shrinks to one.
            let keep = if domains.len() == 1 { radix } else { 1 };
            if tree.top.len() > radix {
                tree.top = domains.into_values().flat_map(|members| tree.merge(members, radix, keep, me)).collect();
                tree.top.sort_unstable();
            }
        }
        tree
    }

    /// Joins even groups of `members` under their first, until at most `keep` are left.
    fn merge(&mut self, mut members: Vec<usize>, radix: usize, keep: usize, me: usize) -> Vec<usize> {
        while members.len() > keep {
            let groups = members.chunks(members.len().div_ceil(members.len().div_ceil(radix)));
            for group in groups.clone().filter(|group| group.contains(&me)) {
                if group[0] == me { self.children.extend(&group[1..]) } else { self.parent = Some(group[0]) }
            }
            members = groups.map(|group| group[0]).collect();
        }
        members
    }

    /// Whether all ranks meet at once.
    pub fn is_flat(&self) -> bool {
        self.top.len() == self.ranks
    }

    /// The ranks that read what this one brings up.
    pub fn above(&self) -> &[usize] {
        self.parent.as_ref().map_or(&self.top, std::slice::from_ref)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ranks dealt round `caches` caches, of which each of two sockets has half.
    fn machine(ranks: u32, caches: u32) -> Vec<Locality> {
        let place = |l3| Locality {
            package: Some(2 * l3 / caches),
            numa: Some(2 * l3 / caches),
            l3: Some(l3),
            ..Locality::default()
        };
        (0..ranks).map(|rank| place(rank % caches)).collect()
    }

    #[test]
    fn every_rank_hangs_under_the_top_and_few_meet_at_once() {
        for (ranks, caches, radix) in
            (2..70).flat_map(|ranks| [(ranks, 1, 2), (ranks, 2, 8), (ranks, 6, 3), (ranks, 16, 4)])
        {
            let localities = machine(ranks, caches);
            let trees: Vec<_> = (0..localities.len()).map(|me| Tree::new(&localities, radix, me)).collect();
            for (me, tree) in trees.iter().enumerate() {
                assert!(tree.top == trees[0].top && (2..=radix).contains(&tree.top.len()), "{tree:?}");
                assert_eq!(tree.parent.is_none(), tree.top.contains(&me));
                assert!(tree.parent.is_none_or(|parent| parent < me && trees[parent].children.contains(&me)));
                assert!(tree.children.iter().all(|&child| trees[child].parent == Some(me)));
            }
        }
    }

    #[test]
    fn one_rank_speaks_for_each_cache_and_one_for_each_socket() {
        let localities = machine(128, 16);
        let leaves_cache = |me: usize| {
            Tree::new(&localities, 8, me).parent.is_none_or(|parent| localities[parent].l3 != localities[me].l3)
        };
        assert_eq!((0..128).filter(|&me| leaves_cache(me)).count(), 16);
        assert_eq!(Tree::new(&localities, 8, 0).top, [0, 8]);
    }
}
