//! The job's fence and published values. This is the part that spans nodes, so it touches no socket.

use std::collections::BTreeMap;

#[derive(Debug)]
pub struct Exchange {
    visible: Vec<BTreeMap<String, Vec<u8>>>,
    staged: Vec<(u32, String, Vec<u8>)>,
    forgotten: Vec<u32>,
    arrived: Vec<bool>,
    waiting: usize,
    least: u32,
}

impl Exchange {
    pub fn new(size: usize) -> Self {
        let (visible, arrived) = (vec![BTreeMap::new(); size], vec![false; size]);
        Self { visible, staged: Vec::new(), forgotten: Vec::new(), arrived, waiting: 0, least: u32::MAX }
    }

    pub fn publish(&mut self, rank: u32, key: String, value: Vec<u8>) {
        self.staged.push((rank, key, value));
    }

    pub fn lookup(&self, rank: u32, key: &str) -> Option<Vec<u8>> {
        self.visible.get(rank as usize)?.get(key).cloned()
    }

    /// Drops what an earlier program of `rank` published, at the next fence: until then its peers may need it.
    pub fn forget(&mut self, rank: u32) {
        self.forgotten.push(rank);
    }

    /// Returns the least vote if `rank` is the last to arrive.
    pub fn arrive(&mut self, rank: u32, vote: u32) -> Option<u32> {
        self.waiting += usize::from(!std::mem::replace(&mut self.arrived[rank as usize], true));
        self.least = self.least.min(vote);
        if self.waiting < self.arrived.len() {
            return None;
        }
        self.forgotten.drain(..).for_each(|rank| self.visible[rank as usize].clear());
        for (rank, key, value) in self.staged.drain(..) {
            self.visible[rank as usize].insert(key, value);
        }
        self.arrived.fill(false);
        self.waiting = 0;
        Some(std::mem::replace(&mut self.least, u32::MAX))
    }

    /// A rank that waits in the fence.
    pub fn waiter(&self) -> Option<usize> {
        (self.waiting > 0).then(|| self.arrived.iter().position(|&arrived| arrived)).flatten()
    }
}
