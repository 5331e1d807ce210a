//! The hints of a file. One whose value makes no sense is ignored.

use super::Direction;
use crate::comm::{Comm, MEMORY_KINDS};
use crate::info::Info;

const LARGEST_BUFFER: usize = 1 << 30;
const AGGREGATORS_PER_NODE: usize = 8;
/// For reading and for writing.
const POLICY_KEYS: [&str; 2] = ["romio_cb_read", "romio_cb_write"];
const POLICIES: [(&str, Policy); 3] =
    [("automatic", Policy::Automatic), ("enable", Policy::Always), ("disable", Policy::Never)];

/// When collective calls aggregate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Policy {
    Automatic,
    Always,
    Never,
}

#[derive(Clone, Copy)]
pub(super) struct Hints {
    /// The most bytes of the file that an aggregator holds at a time.
    pub window: usize,
    pub aggregators: usize,
    /// The most bytes that an independent read fetches to pick its pieces from.
    pub sieve: usize,
    policies: [Policy; 2],
    ranks: usize,
}

impl Hints {
    /// The defaults, on a file system that prefers transfers of `block` bytes.
    pub fn new(comm: &Comm, block: usize) -> Self {
        let (ranks, nodes) = (comm.size() as usize, comm.nodes().map_or(1, |nodes| nodes.leaders().len()));
        let aggregators = ranks.min(nodes * AGGREGATORS_PER_NODE);
        let (window, sieve) = (block.clamp(1 << 20, 16 << 20), block.clamp(256 << 10, 16 << 20));
        Self { window, aggregators, sieve, policies: [Policy::Automatic; 2], ranks }
    }

    pub fn with(mut self, info: Option<&Info>) -> Self {
        let Some(info) = info else { return self };
        let number = |key, most| Some(info.get(key)?.trim().parse::<usize>().ok().filter(|&n| n > 0)?.min(most));
        self.window = number("cb_buffer_size", LARGEST_BUFFER).unwrap_or(self.window);
        self.aggregators = number("cb_nodes", self.ranks).unwrap_or(self.aggregators);
        self.sieve = number("ind_rd_buffer_size", LARGEST_BUFFER).unwrap_or(self.sieve);
        if let Some(wanted) = info.flag("collective_buffering") {
            self.policies = [if wanted { Policy::Automatic } else { Policy::Never }; 2];
        }
        for (key, policy) in POLICY_KEYS.into_iter().zip(&mut self.policies) {
            let word = info.get(key).unwrap_or_default();
            *policy = POLICIES.iter().find(|it| it.0.eq_ignore_ascii_case(word.trim())).map_or(*policy, |it| it.1);
        }
        self
    }

    pub fn policy(&self, direction: Direction) -> Policy {
        self.policies[direction as usize]
    }

    pub fn info(&self) -> Info {
        let sizes =
            [("cb_buffer_size", self.window), ("cb_nodes", self.aggregators), ("ind_rd_buffer_size", self.sieve)];
        let info = Info::from_iter(sizes);
        info.set("collective_buffering", self.policies != [Policy::Never; 2]);
        POLICY_KEYS.into_iter().zip(self.policies).for_each(|(key, policy)| info.set(key, POLICIES[policy as usize].0));
        info.set(MEMORY_KINDS.0, MEMORY_KINDS.1);
        info
    }
}

/// The permissions of a new file, before the umask.
pub(super) fn permissions(info: Option<&Info>) -> u32 {
    let given = info.and_then(|info| u32::from_str_radix(info.get("file_perm")?.trim(), 8).ok());
    given.filter(|&bits| bits <= 0o777).unwrap_or(0o666)
}
