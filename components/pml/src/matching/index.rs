//! A hash table from patterns to first-in, first-out lists of ids.

use rmpi_pml::Pattern;

use super::NONE;

#[derive(Clone, Copy, Default)]
struct Node {
    pattern: Pattern,
    /// The ring of ids with this pattern.
    next: u32,
    previous: u32,
    /// In the first node of a ring: the first node of the bucket's next ring.
    chain: u32,
}

/// Where the id of a ring's first node is stored.
#[derive(Clone, Copy)]
struct Place {
    bucket: usize,
    /// The ring before it in the bucket, if any.
    before: u32,
}

/// Ids are small numbers, each in the index at most once. Nothing is allocated per entry.
pub(super) struct Index {
    buckets: Vec<u32>,
    nodes: Vec<Node>,
    rings: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self { buckets: vec![NONE; 256], nodes: Vec::new(), rings: 0 }
    }
}

impl Index {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.rings == 0
    }

    /// The oldest id filed under `pattern`.
    #[inline(always)]
    pub fn first(&self, pattern: Pattern) -> Option<u32> {
        Some(self.find(pattern).1).filter(|&first| first != NONE)
    }

    /// Files `id` behind all others with the same pattern.
    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, id: u32) {
        if id as usize >= self.nodes.len() || self.rings * 4 >= self.buckets.len() {
            self.grow(id);
        }
        let (place, first) = self.find(pattern);
        if first == NONE {
            let chain = std::mem::replace(&mut self.buckets[place.bucket], id);
            self.nodes[id as usize] = Node { pattern, next: id, previous: id, chain };
            self.rings += 1;
        } else {
            let last = std::mem::replace(&mut self.nodes[first as usize].previous, id);
            self.nodes[last as usize].next = id;
            self.nodes[id as usize] = Node { pattern, next: first, previous: last, chain: NONE };
        }
    }

    /// Removes and returns the oldest id filed under `pattern`.
    #[inline(always)]
    pub fn pop(&mut self, pattern: Pattern) -> Option<u32> {
        let (place, first) = self.find(pattern);
        (first != NONE).then(|| {
            self.unlink(place, first, first);
            first
        })
    }

    /// Removes `id`, which is in the index, and returns its pattern.
    #[inline(always)]
    pub fn remove(&mut self, id: u32) -> Pattern {
        let pattern = self.nodes[id as usize].pattern;
        let (place, first) = self.find(pattern);
        self.unlink(place, first, id);
        pattern
    }

    #[inline(always)]
    fn bucket(&self, pattern: Pattern) -> usize {
        // Fibonacci hashing spreads runs of tags and of ranks evenly.
        let [context, fields] = pattern.words();
        let hash = context.wrapping_add(fields).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash >> (self.buckets.len().leading_zeros() + 1)) as usize
    }

    #[inline(always)]
    fn find(&self, pattern: Pattern) -> (Place, u32) {
        let mut place = Place { bucket: self.bucket(pattern), before: NONE };
        let mut id = self.buckets[place.bucket];
        while let Some(node) = self.nodes.get(id as usize).filter(|node| node.pattern != pattern) {
            place.before = id;
            id = node.chain;
        }
        (place, id)
    }

    #[inline(always)]
    fn unlink(&mut self, place: Place, first: u32, id: u32) {
        let Node { next, previous, chain, .. } = self.nodes[id as usize];
        let heir = if next == id {
            self.rings -= 1;
            chain
        } else {
            self.nodes[previous as usize].next = next;
            self.nodes[next as usize].previous = previous;
            if id != first {
                return;
            }
            self.nodes[next as usize].chain = chain;
            next
        };
        match self.nodes.get_mut(place.before as usize) {
            Some(before) => before.chain = heir,
            None => self.buckets[place.bucket] = heir,
        }
    }

    #[cold]
    fn grow(&mut self, id: u32) {
        if id as usize >= self.nodes.len() {
            self.nodes.resize((id as usize + 1).next_power_of_two(), Node::default());
        }
        if self.rings * 4 >= self.buckets.len() {
            let larger = vec![NONE; self.buckets.len() * 2];
            for mut first in std::mem::replace(&mut self.buckets, larger) {
                while first != NONE {
                    let bucket = self.bucket(self.nodes[first as usize].pattern);
                    let chain = std::mem::replace(&mut self.buckets[bucket], first);
                    first = std::mem::replace(&mut self.nodes[first as usize].chain, chain);
                }
            }
        }
    }
}
